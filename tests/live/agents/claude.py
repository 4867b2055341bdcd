"""This module drives Claude Code."""

import json

from tests.live.agents.base import KEY, Agent
from tests.live.model import USAGE, Fail, Raw, Read, Revive, Shell, Spawn, Write, marker


class Claude(Agent):
    """A Claude is Claude Code, which speaks the Messages protocol."""

    name = "claude"
    path = "/v1/messages"
    settings = ".claude/settings.json"
    needs_join = False
    provider = "anthropic"
    other_model = "haiku"
    mode = "acceptEdits"
    allowed = "Bash,Read,Write,Edit,Agent,Workflow,SendMessage"

    def configure(self):
        self.home.env |= {
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CODE_TMPDIR": self.home.env["TMPDIR"],
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
        }
        self.home.write(".claude/settings.json", "{}\n")
        onboarded = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [KEY[-20:]]},
            "projects": {str(self.home.project): {"hasTrustDialogAccepted": True}},
        }
        self.home.write(".claude.json", json.dumps(onboarded))

    def headless(self, prompt):
        return [*self.interactive(prompt), "-p"]

    def interactive(self, prompt):
        return [self.program, prompt, "--permission-mode", self.mode, "--allowedTools", self.allowed]

    def make_ask(self):
        self.mode = "default"
        self.allowed = "Agent,Read"

    def identify(self, headers, body):
        last = json.dumps(body["messages"][-1])
        if not body.get("tools") or "SUGGESTION MODE" in last or "present tense" in last:
            return None, ""
        thread = headers.get("x-claude-code-agent-id") or headers["x-claude-code-session-id"]
        return thread, json.dumps(body["messages"])

    def call(self, action):
        match action:
            case Spawn(name, background):
                fields = {"description": name, "prompt": marker(name), "subagent_type": "general-purpose"}
                return "Agent", fields | {"run_in_background": background}
            case Revive(name):
                return "SendMessage", {"to": self.model.ids[name], "summary": "Go on", "message": "Go on."}
            case Shell(command):
                return "Bash", {"command": command, "description": "Run it", "run_in_background": action.background}
            case Read(path):
                return "Read", {"file_path": str(self.home.project / path)}
            case Write(path, content):
                return "Write", {"file_path": str(self.home.project / path), "content": content + "\n"}
            case Raw(name, arguments):
                return name, arguments

    def reply(self, handler, model, body, reply, serial, finish):
        if isinstance(reply, Fail):
            finish()
            handler.fail(reply)
            return
        usage = {
            "input_tokens": USAGE["input"],
            "cache_read_input_tokens": USAGE["cache_read"],
            "cache_creation_input_tokens": USAGE["cache_write"],
            "output_tokens": 1,
        }
        opening = {"id": f"msg_{serial}", "type": "message", "role": "assistant", "model": body["model"], "content": []}
        if isinstance(reply, str):
            blocks = [({"type": "text", "text": ""}, {"type": "text_delta", "text": reply})]
        else:
            blocks = [
                (
                    {"type": "tool_use", "id": f"toolu_{serial}_{index}", "name": name, "input": {}},
                    {"type": "input_json_delta", "partial_json": json.dumps(given)},
                )
                for index, (name, given) in enumerate(map(self.call, reply))
            ]
        handler.begin()
        handler.event("message_start", message=opening | {"stop_reason": None, "usage": usage})
        # The tools go out first and the reply ends later, since an agent starts them while it still streams.
        for index, (start, delta) in enumerate(blocks):
            handler.event("content_block_start", index=index, content_block=start)
            handler.event("content_block_delta", index=index, delta=delta)
            handler.event("content_block_stop", index=index)
        finish()
        stop = "end_turn" if isinstance(reply, str) else "tool_use"
        handler.event("message_delta", delta={"stop_reason": stop}, usage={"output_tokens": USAGE["output"]})
        handler.event("message_stop")
