"""Sets up and starts each real agent CLI, and speaks its provider's protocol for the scripted model."""

import json
from pathlib import Path

from tests.live.model import USAGE, Fail, Join, Model, Raw, Revive, Shell, Spawn, Write, marker
from tests.support.home import missing, until

INSTALLED = Path(__file__).with_name("clis") / "node_modules" / ".bin"
KEY = "dummy-key-for-the-scripted-model"


class Agent:
    def __init__(self, home):
        self.home, self.program = home, INSTALLED / self.name
        if not self.program.exists():
            missing(f"{self.name} is not installed: see docs/development.md")
        self.model = Model(self)
        # Anything that is not for the model goes to it as a proxy, and is refused there.
        home.env |= {"HTTPS_PROXY": self.model.url, "HTTP_PROXY": self.model.url, "NO_PROXY": "127.0.0.1,localhost"}
        home.git("init", "-q")
        self.configure()

    def launch(self, root="root"):
        return self.home.start(*self.headless(marker(root)))

    def id(self, name):
        return until(lambda: self.model.ids.get(name), f"{name} to reach the model")


class Codex(Agent):
    name = "codex"
    path = "/v1/responses"
    needs_join = True
    model_name = "gpt-6.2-sol"

    def configure(self, approval="never", sandbox="danger-full-access"):
        self.home.env["SCRIPTED_KEY"] = KEY
        self.home.write(
            ".codex/config.toml",
            f"""\
model = "{self.model_name}"
model_provider = "scripted"
approval_policy = "{approval}"
sandbox_mode = "{sandbox}"
check_for_update_on_startup = false
analytics.enabled = false
features = {{ plugins = false, apps = false, daemon_updates = false }}
agents = {{ max_concurrent_threads_per_session = 16, max_depth = 4 }}

[model_providers.scripted]
name = "scripted"
base_url = "{self.model.url}/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"

[projects."{self.home.project}"]
trust_level = "trusted"
""",
        )

    def headless(self, prompt):
        return [self.program, "exec", prompt]

    def interactive(self, prompt):
        return [self.program, prompt]

    def identify(self, headers, body):
        source = json.loads(headers.get("x-codex-turn-metadata", "{}")).get("thread_source")
        return headers["thread-id"] if source in (None, "user", "subagent") else None, json.dumps(body["input"])

    def item(self, action):
        def agent_tool(name, **arguments):
            return {
                "type": "function_call",
                "namespace": "collaboration",
                "name": name,
                "arguments": json.dumps(arguments),
            }

        def script(tool, argument):
            return {
                "type": "custom_tool_call",
                "name": "exec",
                "input": f"text(await tools.{tool}({json.dumps(argument)}));",
            }

        match action:
            case Spawn(name):
                return agent_tool("spawn_agent", task_name=name, message=marker(name), fork_turns="none")
            case Join():
                return agent_tool("wait_agent", timeout_ms=10_000)
            case Revive(name):
                return agent_tool("followup_task", target=name, message="Go on.")
            case Shell(command, escalate):
                asks = {"sandbox_permissions": "require_escalated", "justification": "It must."} if escalate else {}
                return script("exec_command", {"cmd": command, "yield_time_ms": 30_000, **asks})
            case Write(path, content):
                return script("apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+{content}\n*** End Patch")

    def reply(self, handler, model, body, reply, serial, finish):
        if isinstance(reply, Fail):
            finish()
            handler.fail(reply)
            return
        if isinstance(reply, str):
            said = [{"type": "output_text", "text": reply}]
            items = [{"type": "message", "role": "assistant", "phase": "final_answer", "content": said}]
        else:
            items = [self.item(action) | {"call_id": f"call_{serial}_{n}"} for n, action in enumerate(reply)]
        handler.begin()
        handler.event("response.created", response={"id": f"resp_{serial}"})
        for index, item in enumerate(items):
            handler.event("response.output_item.done", output_index=index, item=item)
        finish()
        usage = {
            "input_tokens": USAGE["input"] + USAGE["cache_read"] + USAGE["cache_write"],
            "input_tokens_details": {"cached_tokens": USAGE["cache_read"], "cache_write_tokens": USAGE["cache_write"]},
            "output_tokens": USAGE["output"],
            "total_tokens": sum(USAGE.values()),
        }
        handler.event("response.completed", response={"id": f"resp_{serial}", "usage": usage})


class CodexV1(Codex):
    """The model picks the version of the multi-agent tools. This one has no code mode either."""

    model_name = "gpt-5.5"

    def item(self, action):
        def call(name, namespace="multi_agent_v1", **arguments):
            spaced = {"namespace": namespace} if namespace else {}
            return {"type": "function_call", "name": name, "arguments": json.dumps(arguments), **spaced}

        match action:
            case Spawn(name):
                return call("spawn_agent", message=marker(name))
            case Join(names):
                waited = set(names) - self.model.finished - self.model.abandoned
                return call("wait_agent", targets=[self.spawned(name) for name in waited], timeout_ms=10_000)
            case Shell(command):
                return call("exec_command", None, cmd=command, yield_time_ms=30_000)

    def spawned(self, name):
        """A held child has not reached the model, so its id is taken from its rollout."""

        def found():
            for path in self.home.path.glob(".codex/sessions/*/*/*/*.jsonl"):
                if f'"text":"{marker(name)}"' in path.read_text():
                    return path.stem[-36:]
            return None

        return until(found)


class CodexInServer(Codex):
    """Threads live in the shared app-server, as they do under a plain `codex`."""

    def launch(self, root="root"):
        socket = self.home.path / ".codex/app-server-control/app-server-control.sock"
        if not socket.exists():
            self.home.start(self.program, "app-server", "--listen", "unix://")
            until(socket.exists, "the app-server")
        return self.home.start(self.program, "exec", "--remote", "unix://", marker(root))


class Claude(Agent):
    name = "claude"
    path = "/v1/messages"
    needs_join = False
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
        return [self.program, prompt, "--permission-mode", "acceptEdits", "--allowedTools", self.allowed]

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
                return "Bash", {"command": command, "description": "Run it"}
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
