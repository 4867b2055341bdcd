"""Each class here starts one of the programs in `programs/`, and speaks its protocol for the scripted model."""

import json
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from tests.live.agents.base import KEY
from tests.live.model import USAGE, Fail, Model, Raw, Shell, Spawn, marker
from tests.support.home import missing, until

PROGRAMS = Path(__file__).parent / "programs"
PROMPT_TOKENS = USAGE["input"] + USAGE["cache_read"] + USAGE["cache_write"]
CACHED = {"cached_tokens": USAGE["cache_read"], "cache_write_tokens": USAGE["cache_write"]}


def require(module):
    if find_spec(module) is None:
        missing(f"{module} is not installed: run `uv sync --group frameworks`")


def send_json(handler, document):
    handler.send_response(200)
    handler.send_header("content-type", "application/json")
    handler.end_headers()
    handler.wfile.write(json.dumps(document).encode())


class Swarm:
    """A Swarm is a program on a framework that is set up in a scratch home, and speaks Chat Completions."""

    path = "/v1/chat/completions"
    needs_join = False
    switches = ()
    """These variables are set for the program."""

    def __init__(self, home):
        require(self.module)
        self.home = home
        self.model = Model(self)
        home.env |= {"OPENAI_BASE_URL": f"{self.model.url}/v1", "OPENAI_API_KEY": KEY}
        home.env |= dict.fromkeys(self.switches, "1")
        # No framework is to send traces or look for updates. If one tries, the model is its proxy, and refuses.
        home.env |= {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false", "DO_NOT_TRACK": "1"}
        home.env |= {"HTTPS_PROXY": self.model.url, "HTTP_PROXY": self.model.url, "NO_PROXY": "127.0.0.1"}

    def launch(self, mode, root="root"):
        """Starts the program. Its root follows the script of this name, and its answer can be read from `stdout`."""
        return self.home.start(sys.executable, PROGRAMS / self.program, mode, marker(root), stdout=subprocess.PIPE)

    def threads(self):
        """Returns the entries of `tower ls` by the name of the script that each thread follows."""
        listed = {thread["id"]: thread for thread in self.home.ls()["threads"]}
        # A listing lacks the prompt, but the first line of each journal has it.
        lines = [path.read_text().partition("\n") for path in self.home.state.glob("sdk/*/*.jsonl")]
        headers = [json.loads(first) for first, newline, _ in lines if newline]
        return {
            header.get("text", "").strip("<>"): listed[header["thread"]]
            for header in headers
            if header["thread"] in listed
        }

    def ids(self, *names):
        """Returns the ids of these threads, once tower lists them all."""
        until(lambda: set(names) <= set(self.model.ids), f"{names} to reach the model")
        threads = until(lambda: (found := self.threads()).keys() >= set(names) and found, f"tower to list {names}")
        return {name: threads[name]["id"] for name in names}

    def identify(self, headers, body):
        messages = body.get("messages") or body["input"]
        prompt = json.dumps(next(message for message in messages if message.get("role") == "user"))
        return re.search("<<.+>>", prompt)[0], prompt

    def call(self, action):
        match action:
            case Spawn(name):
                return "delegate", {"input": marker(name)}
            case Shell(command):
                return "shell", {"command": command}
            case Raw(name, arguments):
                return name, arguments

    def reply(self, handler, model, body, reply, serial, finish):
        if isinstance(reply, Fail):
            finish()
            handler.fail(reply)
            return
        text = reply if isinstance(reply, str) else None
        calls = [
            (f"call_{serial}_{index}", name, json.dumps(arguments))
            for index, (name, arguments) in enumerate(map(self.call, [] if text else reply))
        ]
        self.answer(handler, body, serial, text, calls, finish)

    def answer(self, handler, body, serial, text, calls, finish):
        message = {"role": "assistant", "content": text}
        if calls:
            message["tool_calls"] = [
                {"index": index, "id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
                for index, (id, name, arguments) in enumerate(calls)
            ]
        ending = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
        usage = {
            "prompt_tokens": PROMPT_TOKENS,
            "prompt_tokens_details": CACHED,
            "completion_tokens": USAGE["output"],
            "total_tokens": PROMPT_TOKENS + USAGE["output"],
        }
        head = {"id": f"c{serial}", "created": 1, "model": body["model"], "object": "chat.completion"}
        if not body.get("stream"):
            finish()
            send_json(handler, head | {"choices": [ending | {"message": message}], "usage": usage})
            return

        def send(**fields):
            handler.wfile.write(f"data: {json.dumps(head | {'object': 'chat.completion.chunk'} | fields)}\n\n".encode())

        # The reply begins at once and ends later, so a slot that is given up at the first chunk shows in the ledger.
        handler.begin()
        send(choices=[{"index": 0, "delta": message}])
        finish()
        send(choices=[ending | {"delta": {}}], usage=usage)
        handler.wfile.write(b"data: [DONE]\n\n")


class PydanticAI(Swarm):
    """A PydanticAI is a swarm on Pydantic AI."""

    module = "pydantic_ai"
    program = "with_pydantic_ai.py"


class OpenAIAgentsChat(Swarm):
    """An OpenAIAgentsChat is a swarm on the OpenAI Agents SDK whose agents have a model object."""

    module = "agents"
    program = "with_openai_agents.py"
    switches = ("CHAT_MODEL",)


class OpenAIAgents(OpenAIAgentsChat):
    """An OpenAIAgents is a swarm on the OpenAI Agents SDK that names its model, and so speaks Responses."""

    path = "/v1/responses"
    switches = ()

    def answer(self, handler, body, serial, text, calls, finish):
        items = [
            {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name, "arguments": arguments}
            for id, name, arguments in calls
        ]
        if text:
            content = [{"type": "output_text", "text": text, "annotations": []}]
            items.append({"type": "message", "id": f"msg_{serial}", "role": "assistant", "content": content})
        usage = {
            "input_tokens": PROMPT_TOKENS,
            "input_tokens_details": CACHED,
            "output_tokens": USAGE["output"],
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": PROMPT_TOKENS + USAGE["output"],
        }
        head = {"id": f"resp_{serial}", "object": "response", "model": body["model"], "output": []}
        output = [item | {"status": "completed"} for item in items]
        response = head | {"status": "completed", "output": output, "usage": usage}
        if not body.get("stream"):
            finish()
            send_json(handler, response)
            return
        handler.begin()
        handler.event("response.created", response=head)
        finish()
        handler.event("response.completed", response=response)


class HandBuiltGraph(Swarm):
    """A HandBuiltGraph is a swarm on LangGraph alone, with nodes of its own."""

    module = "langgraph"
    program = "with_langgraph.py"
    switches = ("HAND_BUILT",)


class DeepAgents(HandBuiltGraph):
    """A DeepAgents is a swarm on deepagents, in which only the root and the child named `lead` can delegate."""

    module = "deepagents"
    switches = ()

    def call(self, action):
        if not isinstance(action, Spawn):
            return super().call(action)
        kind = "lead" if action.name == "lead" else "general-purpose"
        return "task", {"description": marker(action.name), "subagent_type": kind}
