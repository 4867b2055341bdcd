"""This module simulates `codex exec`."""

import asyncio
import json
import uuid
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

from tower.demo.agent import Script, SimulatedAgent, timestamp

_MODEL = "gpt-5.5"
_WAIT_S = 12


class SimulatedCodex(SimulatedAgent):
    """A SimulatedCodex is an agent that writes Codex's rollouts and calls its hooks."""

    runtime = "codex"

    def log_path(self) -> Path:
        return self.home / ".codex" / "sessions" / "demo" / f"rollout-{self.id}.jsonl"

    def _record(self, kind: str, /, **payload: Any) -> None:
        self.append({"timestamp": timestamp(), "type": kind, "payload": payload})

    async def hook(self, event: str, **fields: Any) -> dict[str, Any]:
        return await super().hook(event, transcript_path=str(self.log), model=_MODEL, cwd=str(self.project), **fields)

    async def run_turn(self, script: Script, task: str) -> None:
        locks = self.home / ".codex" / "thread-writer-locks"
        locks.mkdir(exist_ok=True)
        # Tower finds a thread's process by this open file.
        self._lock = (locks / f"{self.id}.lock").open("w")
        link = {"parent_thread_id": self.parent.id, "agent_path": f"/root/{self.name}"} if self.parent else {}
        git = {"branch": "main"}
        self._record("session_meta", id=self.id, cwd=str(self.project), model_provider="openai", git=git, **link)
        if self.parent is None:
            title = json.dumps({"id": self.id, "thread_name": self.name})
            (self.home / ".codex" / "session_index.jsonl").write_text(title + "\n")
        self._record("event_msg", type="task_started", turn_id=str(uuid.uuid4()), model_context_window=258_400)
        self._record("turn_context", model=_MODEL)
        self._record("event_msg", type="user_message", message=task)
        answer = await self.finish(await script(self), self._request)
        self._record("event_msg", type="task_complete", last_agent_message=answer)

    async def _request(self, words: str = "") -> None:
        await self.hook("PreModelRequest")
        spent = await self.simulate_request()
        await self.hook("PostModelRequest")
        usage = {
            "input_tokens": spent.input + spent.cache_read,
            "cached_input_tokens": spent.cache_read,
            "output_tokens": spent.output,
        }
        if words := words or self.take_words():
            self._record("event_msg", type="agent_message", message=words)
        self._record("token_usage_record", response_id=str(uuid.uuid4()), model=_MODEL, usage=usage)

    async def _call_tool(self, name: str, given: dict[str, Any], work: Callable[[], Awaitable[str]]) -> None:
        call = str(uuid.uuid4())
        about = {"tool_name": name, "tool_input": given, "tool_use_id": call}
        arguments = given["command"] if name == "apply_patch" else json.dumps(given)
        self._record("response_item", type="function_call", name=name, call_id=call, arguments=arguments)
        output = "blocked by a hook"
        decision = (await self.hook("PreToolUse", **about)).get("hookSpecificOutput", {})
        if decision.get("permissionDecision") != "deny":
            output = await work()
            await self.hook("PostToolUse", **about)
        self._record("response_item", type="function_call_output", call_id=call, output=output)

    async def _command(self, command: str) -> str:
        code, output = await self.shell(command, CODEX_THREAD_ID=self.id)
        return f"Process exited with code {code}\nOutput:\n{output}"

    async def run(self, command: str) -> None:
        await self._request()
        await self._call_tool("exec_command", {"cmd": command}, lambda: self._command(command))

    async def run_if_approved(self, command: str) -> bool:
        """Takes one step whose command waits for the operator's approval, and says whether that was given."""
        decision: dict[str, str] = {}

        async def ask_and_run() -> str:
            # An empty answer sends a real Codex to its own dialog. This one has none, and so asks again.
            while not decision:
                answer = await self.hook("PermissionRequest", tool_name="exec_command", tool_input={"cmd": command})
                decision.update(answer.get("hookSpecificOutput", {}).get("decision", {}))
                await asyncio.sleep(0 if decision else 1)
            if decision["behavior"] == "allow":
                return await self._command(command)
            return f"rejected: {decision['message']}"

        await self._request()
        await self._call_tool("exec_command", {"cmd": command}, ask_and_run)
        return decision.get("behavior") == "allow"

    async def hit_rate_limit(self, attempts: int) -> None:
        for _ in range(attempts):
            await self.hook("PreModelRequest")
            await self.hook("PostModelRequest", status="failed", error="429 Too Many Requests: rate limit reached")
            await asyncio.sleep(8)

    async def write(self, name: str, content: str) -> None:
        change = {"type": "add", "content": content}
        await self._patch(name, f"*** Add File: {name}\n{_as_added(content)}", change, content, "w")

    async def extend(self, name: str, lines: str) -> None:
        last_line = (self.project / name).read_text().splitlines()[-1]
        hunk = f"@@\n {last_line}\n{_as_added(lines)}"
        change = {"type": "update", "unified_diff": hunk}
        await self._patch(name, f"*** Update File: {name}\n{hunk}", change, lines, "a")

    async def _patch(self, name: str, body: str, change: dict[str, str], text: str, mode: str) -> None:
        async def apply() -> str:
            with (self.project / name).open(mode) as file:
                file.write(text)
            self._record("event_msg", type="patch_apply_end", success=True, changes={str(self.project / name): change})
            return ""

        await self._request()
        await self._call_tool("apply_patch", {"command": f"*** Begin Patch\n{body}*** End Patch"}, apply)

    async def delegate(self, tasks: dict[str, tuple[str, Script]]) -> None:
        children: list[asyncio.Task[None]] = []

        async def spawn(name: str, task: str, script: Script) -> str:
            children.append(asyncio.create_task(SimulatedCodex(self.home, name, self).run_turn(script, task)))
            return ""

        async def wait() -> str:
            await asyncio.wait(children, timeout=_WAIT_S)
            return ""

        await self._request()
        for name, (task, script) in tasks.items():
            given = {"task_name": name, "message": task}
            await self._call_tool("spawn_agent", given, partial(spawn, name, task, script))
        while not all(child.done() for child in children):
            await self._request()
            await self._call_tool("wait_agent", {"timeout_ms": 1000 * _WAIT_S}, wait)


def _as_added(text: str) -> str:
    return "".join(f"+{line}\n" for line in text.splitlines())
