"""This module drives DeepSeek Harness."""

import json
import os

from tests.live.agents.base import INSTALLED, KEY
from tests.live.agents.claude import Claude
from tests.live.model import Join, Raw, Read, Revive, Shell, Spawn, Write, marker


class Dsh(Claude):
    """A Dsh is DeepSeek Harness, which speaks the same protocol as Claude Code."""

    name = "dsh"
    folder = "dsh/bin"
    needs_join = True
    provider = "deepseek-official"
    other_model = "deepseek-v4-pro"
    settings = ".dsh/cordis.patch.yml"

    def configure(self, rows=""):
        # It unpacks itself on its first run, which is slow, so the tests that one worker runs in turn share the result.
        cache = INSTALLED / "dsh/cache" / os.environ.get("PYTEST_XDIST_WORKER", "gw0")
        cache.mkdir(parents=True, exist_ok=True)
        if not (self.home.path / ".cache").exists():
            (self.home.path / ".cache").symlink_to(cache)
        self.home.env |= {
            "DSH_HOME": str(self.home.path / ".dsh"),
            "DEEPSEEK_API_KEY": KEY,
            "DEEPSEEK_BASE_URL": self.model.url,
            "DSH_TELEMETRY_DISABLED": "1",
            "DSH_PERMISSION_MODE": "danger-full-access",
            "NODE_COMPILE_CACHE": str(cache / "node"),
        }
        self.home.write(self.settings, "- id: subagent\n  config: {maxDepth: 3, maxActiveSubagents: 16}\n" + rows)

    def headless(self, prompt):
        return [self.program, "--profile", "headless", prompt]

    def interactive(self, prompt):
        """It has no interface for a terminal, so the nearest thing is a headless run in one."""
        return self.headless(prompt)

    def make_ask(self):
        self.home.env["DSH_PERMISSION_MODE"] = "read-only"

    def identify(self, headers, body):
        return headers["x-deepseek-harness-session-id"] if body.get("tools") else None, json.dumps(body["messages"])

    def reply(self, handler, model, body, reply, serial, finish):
        # A parent waits by ending its turn. Each child that settles wakes it.
        waits = isinstance(reply, list) and isinstance(reply[0], Join)
        super().reply(handler, model, body, "Waiting." if waits else reply, serial, finish)

    def call(self, action):
        match action:
            case Spawn(name):
                return "subagent", {"description": name, "prompt": marker(name)}
            case Revive(name):
                return "send_message", {"agent_id": self.model.ids[name], "message": "Go on."}
            case Shell(command, escalate):
                asks = {"sandbox_permissions": "danger-full-access", "justification": "It must."} if escalate else {}
                return "bash", {
                    "command": command,
                    "description": "Run it",
                    "run_in_background": action.background,
                    **asks,
                }
            case Read(path):
                return "read", {"file_path": path}
            case Write(path, content):
                is_read_only = self.home.env["DSH_PERMISSION_MODE"] == "read-only"
                asks = {"sandbox_permissions": "workspace-write", "justification": "It must."} if is_read_only else {}
                return "write", {"file_path": path, "content": content + "\n", **asks}
            case Raw(name, arguments):
                return name, arguments
