"""This module drives GitHub Copilot CLI."""

import json
import os
import re
import time

from tests.live.agents.base import INSTALLED, KEY
from tests.live.agents.claude import Claude
from tests.live.model import Join, Raw, Read, Revive, Shell, Spawn, Write, marker
from tests.support.home import until


class Copilot(Claude):
    """A Copilot is Copilot CLI with no login, which calls a provider of the user's own by the Messages protocol."""

    name = "copilot"
    settings = ".copilot/settings.json"
    needs_join = True
    other_model = "claude-haiku-4.5"
    permissions = ("--allow-all",)

    def configure(self):
        # It unpacks itself on its first run, which is slow, so the tests that one worker runs in turn share the result.
        cache = INSTALLED / "node_modules/.cache/copilot" / os.environ.get("PYTEST_XDIST_WORKER", "gw0")
        cache.mkdir(parents=True, exist_ok=True)
        self.home.env |= {
            "COPILOT_PKG_CACHE_HOME": str(cache),
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
            "COPILOT_PROVIDER_TYPE": "anthropic",
            "COPILOT_PROVIDER_BASE_URL": self.model.url,
            "COPILOT_PROVIDER_API_KEY": KEY,
            "COPILOT_MODEL": "claude-sonnet-4.5",
        }
        self.home.write(self.settings, "{}\n")
        self.home.write(".copilot/config.json", json.dumps({"trustedFolders": [str(self.home.project)]}))

    def headless(self, prompt):
        return [self.program, *self.permissions, "-p", prompt]

    def interactive(self, prompt):
        return [self.program, *self.permissions, "-i", prompt]

    def make_ask(self):
        self.permissions = ()

    def list_models(self):
        provider = {"name": "own", "type": "anthropic", "baseUrl": self.model.url, "apiKey": KEY}
        usual = self.home.env["COPILOT_MODEL"]
        models = [{"id": name, "provider": "own"} for name in (usual, self.other_model)]
        self.home.write(".copilot/providers.json", json.dumps({"providers": [provider], "models": models}))
        for name in ("TYPE", "BASE_URL", "API_KEY"):
            del self.home.env[f"COPILOT_PROVIDER_{name}"]
        self.home.env["COPILOT_MODEL"] = f"own/{usual}"

    def interrupt(self, pane):
        """It takes two presses in quick succession. Two that come at the same instant read as one other key."""
        pane.press("Escape")
        time.sleep(0.15)
        pane.press("Escape")

    def identify(self, headers, body):
        """A request does not name its thread, so that is looked up in the log, by the marker in its first prompt."""
        if not body.get("tools"):
            return None, ""
        first = re.search(r"<<[\w-]+>>", json.dumps(body["messages"]))[0]
        return self.model.ids.get(first.strip("<>")) or until(lambda: self._prompted_with(first), first), first

    def _prompted_with(self, words):
        for log in self.home.top.glob("**/session-state/*/events.jsonl"):
            for line in log.read_text().splitlines(keepends=True):
                if words in line and line.endswith("\n") and (record := json.loads(line))["type"] == "user.message":
                    return record.get("agentId", log.parent.name)
        return None

    def reply(self, handler, model, body, reply, serial, finish):
        # A parent waits for background children by ending its turn. Each one that ends wakes it.
        waits = isinstance(reply, list) and isinstance(reply[0], Join)
        super().reply(handler, model, body, "Waiting." if waits else reply, serial, finish)

    def call(self, action):
        match action:
            case Spawn(name, background):
                fields = {"name": name, "description": name, "prompt": marker(name), "agent_type": "general-purpose"}
                return "task", fields | {"mode": "background" if background else "sync"}
            case Revive(name):
                return "write_agent", {"agent_id": self.model.ids[name], "message": "Go on."}
            case Shell(command):
                mode = {"mode": "async"} if action.background else {"initial_wait": 600}
                return "bash", {"command": command, "description": "Run it", **mode}
            case Read(path):
                return "view", {"path": str(self.home.project / path)}
            case Write(path, content):
                file = self.home.project / path
                if file.exists():
                    return "edit", {"path": str(file), "old_str": file.read_text(), "new_str": content + "\n"}
                return "create", {"path": str(file), "file_text": content + "\n"}
            case Raw(name, arguments):
                return name, arguments
