"""This module drives Codex."""

import json

from tests.live.agents.base import KEY, Agent
from tests.live.model import USAGE, Fail, Join, Raw, Read, Revive, Shell, Spawn, Write, marker
from tests.support.home import until


class Codex(Agent):
    """A Codex is the Codex CLI, which speaks the Responses protocol."""

    name = "codex"
    path = "/v1/responses"
    settings = ".codex/config.toml"
    needs_join = True
    provider = "scripted"
    model_name = "gpt-6.2-sol"
    other_model = "gpt-5.6-terra"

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
features = {{ plugins = false, apps = false, daemon_updates = false, default_mode_request_user_input = true }}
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

    def make_ask(self):
        self.configure("on-request", "read-only")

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
                return script(
                    "exec_command", {"cmd": command, "yield_time_ms": 250 if action.background else 30_000, **asks}
                )
            case Read(path):
                return self.item(Shell(f"cat {path}"))
            case Write(path, content):
                added = content.replace("\n", "\n+")
                return script("apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+{added}\n*** End Patch")
            case Raw(name, arguments):
                return {"type": "function_call", "name": name, "arguments": json.dumps(arguments)}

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
    """A CodexV1 is Codex with an older model, which gets version 1 of the multi-agent tools and no code mode."""

    model_name = "gpt-5.5"
    other_model = "gpt-5.6-luna"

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


class CodexAlone(Codex):
    """A CodexAlone is an interactive Codex that runs its threads by itself, and not in the shared app-server."""

    def interactive(self, prompt):
        return [self.program, "--no-daemon", prompt]


class CodexInServer(Codex):
    """A CodexInServer is Codex with its threads in the shared app-server, as they are under a plain `codex`."""

    def launch(self, root="root"):
        socket = self.home.path / ".codex/app-server-control/app-server-control.sock"
        if not socket.exists():
            self.home.start(self.program, "app-server", "--listen", "unix://")
            until(socket.exists, "the app-server")
        return self.home.start(self.program, "exec", "--remote", "unix://", marker(root))
