"""This module drives OpenCode 1 and 2, and oh-my-openagent."""

import json

from tests.live.agents.base import INSTALLED, KEY, Agent
from tests.live.model import USAGE, Fail, Raw, Read, Revive, Shell, Spawn, Write, marker
from tests.support.home import free_port

MODEL = "scripted/glm-scripted"


class OpenCode(Agent):
    """An OpenCode is version 1 of OpenCode, which speaks the Chat Completions protocol."""

    name = "opencode"
    path = "/v1/chat/completions"
    needs_join = False
    provider = "scripted"
    other_model = "small-scripted"
    settings = ".config/opencode/opencode.json"

    def options(self):
        return {"subagent_depth": 3}

    def configure(self, **more):
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{self.model.url}/v1", "apiKey": KEY},
            "models": {
                name: {"limit": {"context": 200_000, "output": 8000}} for name in ("glm-scripted", self.other_model)
            },
        }
        # It would add the schema by itself, and so edit the file.
        config = {"$schema": "https://opencode.ai/config.json"}
        config |= {"model": MODEL, "enabled_providers": ["scripted"], "provider": {"scripted": provider}}
        config |= {"autoupdate": False, "share": "disabled", "snapshot": False}
        config |= {"agent": {"general": {"permission": {"task": "allow"}}}}
        self.home.write(self.settings, json.dumps(config | self.options() | more))
        # It would otherwise try to install its plugin package from the registry, and wait long for that to fail.
        installed = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
        self.home.write(".config/opencode/package-lock.json", json.dumps(installed))
        (self.home.path / ".config/opencode/node_modules").mkdir(exist_ok=True)
        self.home.env |= {f"OPENCODE_DISABLE_{what}": "1" for what in ("MODELS_FETCH", "AUTOUPDATE", "LSP_DOWNLOAD")}
        self.home.env["PWD"] = str(self.home.project)

    def headless(self, prompt):
        return [self.program, "run", prompt]

    def interactive(self, prompt):
        return [self.program, "--prompt", prompt]

    def make_ask(self):
        self.configure(permission={"bash": "ask", "edit": "ask"})

    def identify(self, headers, body):
        assert not any("tower" in name.lower() for name in headers), "a header of tower's reached the provider"
        prompts = [message for message in body["messages"] if message["role"] == "user"]
        return headers["x-opencode-session-id"] if body.get("tools") else None, json.dumps(prompts)

    def call(self, action):
        match action:
            case Spawn(name):
                return "task", {"description": name, "prompt": marker(name), "subagent_type": "general"}
            case Revive(name):
                return "task", self.call(Spawn(name))[1] | {"task_id": self.model.ids[name]}
            case Shell(command):
                return "bash", {"command": command, "description": "Run it"}
            case Read(path):
                return "read", {"filePath": str(self.home.project / path)}
            case Write(path, content):
                return "write", {"filePath": str(self.home.project / path), "content": content + "\n"}
            case Raw(name, arguments):
                return name, arguments

    def reply(self, handler, model, body, reply, serial, finish):
        def send(delta, reason=None, **more):
            choices = [{"index": 0, "delta": delta, "finish_reason": reason}]
            chunk = {"id": f"c{serial}", "object": "chat.completion.chunk", "model": body["model"], "choices": choices}
            handler.wfile.write(f"data: {json.dumps(chunk | more)}\n\n".encode())

        if isinstance(reply, Fail):
            finish()
            handler.fail(reply)
            return
        handler.begin()
        send({"role": "assistant", "content": reply if isinstance(reply, str) else ""})
        for index, (name, given) in enumerate(() if isinstance(reply, str) else map(self.call, reply)):
            function = {"name": name, "arguments": json.dumps(given)}
            send(
                {
                    "tool_calls": [
                        {"index": index, "id": f"call_{serial}_{index}", "type": "function", "function": function}
                    ]
                }
            )
        finish()
        usage = {
            "prompt_tokens": USAGE["input"] + USAGE["cache_read"] + USAGE["cache_write"],
            "prompt_tokens_details": {"cached_tokens": USAGE["cache_read"]},
            "completion_tokens": USAGE["output"],
            "completion_tokens_details": {"reasoning_tokens": 20},
        }
        send({}, "stop" if isinstance(reply, str) else "tool_calls", usage=usage)
        handler.wfile.write(b"data: [DONE]\n\n")


class OpenCode2(OpenCode):
    """An OpenCode2 is version 2 of OpenCode, which has other tools and a background service."""

    folder = "opencode2/node_modules/.bin"
    logs_side_calls = True

    def options(self):
        return {"experimental": {"subagent_depth": 3}}

    def configure(self, **more):
        super().configure(**more)
        # By default its background service takes one fixed port, which another test or the contributor may be using.
        self.home.write(".config/opencode/service.json", json.dumps({"port": free_port()}))

    def headless(self, prompt):
        return [self.program, "run", "--standalone", prompt]

    def call(self, action):
        match action:
            case Spawn(name):
                return "subagent", {"description": name, "prompt": marker(name), "agent": "general"}
            case Revive(name):
                return "subagent", self.call(Spawn(name))[1] | {"sessionID": self.model.ids[name]}
            case Shell(command):
                return "shell", {"command": command}
            case Read(path):
                return "read", {"path": str(self.home.project / path)}
            case Write(path, content):
                return "write", {"path": str(self.home.project / path), "content": content + "\n"}
            case Raw(name, arguments):
                return name, arguments


class OhMyOpenAgent(OpenCode):
    """An OhMyOpenAgent is OpenCode 1 with the oh-my-openagent plugin, which adds background tasks."""

    def options(self):
        return {"plugin": [(INSTALLED / "node_modules/oh-my-opencode/dist/index.js").as_uri()]}

    def configure(self):
        super().configure()
        names = ["sisyphus", "sisyphus-junior", "oracle", "metis", "explore", "librarian"]
        settings = {
            "auto_update": False,
            "codegraph": {"enabled": False},
            "disabled_mcps": ["websearch", "context7", "grep_app", "lsp", "codegraph"],
            "disabled_hooks": [
                "auto-update-checker", "comment-checker", "session-notification", "ast-grep-sg-provision",
                "codegraph-bootstrap",
            ],
            "agents": {name: {"model": MODEL} for name in names},
            "background_task": {"defaultConcurrency": 2},
        }  # fmt: skip
        self.home.write(".config/opencode/oh-my-openagent.json", json.dumps(settings))
        self.home.env |= {"OMO_DISABLE_POSTHOG": "1", "OMO_SEND_ANONYMOUS_TELEMETRY": "0"}

    def call(self, action):
        if not isinstance(action, Spawn):
            return super().call(action)
        task = {"description": action.name, "prompt": marker(action.name), "subagent_type": "oracle", "load_skills": []}
        return "task", task | {"run_in_background": action.background}
