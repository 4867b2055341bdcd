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


class SimulatedCodex(SimulatedAgent):
    """A SimulatedCodex is an agent that writes Codex's rollouts and calls its hooks."""

    runtime = "codex"

    def log_path(self) -> Path:
        return self.home / ".codex" / "sessions" / "demo" / f"rollout-{self.id}.jsonl"

    def _record(self, kind: str, /, **payload: Any) -> None:
        self.append({"timestamp": timestamp(), "type": kind, "payload": payload})

    async def hook(self, event: str, **fields: Any) -> dict[str, Any]:
        return await super().hook(event, transcript_path=str(self.log), model=_MODEL, **fields)

    async def run_turn(self, script: Script, task: str = "Move the shop's API to version 2.") -> None:
        locks = self.home / ".codex" / "thread-writer-locks"
        locks.mkdir(exist_ok=True)
        # Tower finds a thread's process by this open file.
        self._lock = (locks / f"{self.id}.lock").open("w")
        link = {"parent_thread_id": self.parent.id, "agent_path": f"/root/{self.name}"} if self.parent else {}
        self._record("session_meta", id=self.id, cwd=str(self.project), model_provider="openai", **link)
        self._record("event_msg", type="task_started", turn_id=str(uuid.uuid4()), model_context_window=258_400)
        self._record("turn_context", model=_MODEL)
        self._record("event_msg", type="user_message", message=task)
        answer = await script(self)
        await self._request()
        self._record("event_msg", type="task_complete", last_agent_message=answer)

    async def _request(self) -> None:
        await self.hook("PreModelRequest")
        spent = await self.simulate_request()
        await self.hook("PostModelRequest")
        usage = {
            "input_tokens": spent.input + spent.cache_read,
            "cached_input_tokens": spent.cache_read,
            "output_tokens": spent.output,
        }
        self._record("token_usage_record", response_id=str(uuid.uuid4()), model=_MODEL, usage=usage)

    async def _call_tool(self, name: str, given: dict[str, Any], work: Callable[[], Awaitable[object]]) -> None:
        call = str(uuid.uuid4())
        about = {"tool_name": name, "tool_input": given, "tool_use_id": call}
        arguments = given["command"] if name == "apply_patch" else json.dumps(given)
        self._record("response_item", type="function_call", name=name, call_id=call, arguments=arguments)
        output = "blocked by a hook"
        if not await self.hook("PreToolUse", **about):
            output = str(await work())
            await self.hook("PostToolUse", **about)
        self._record("response_item", type="function_call_output", call_id=call, output=output)

    async def _command(self, command: str) -> str:
        return f"Process exited with code {abs(await self.shell(command, CODEX_THREAD_ID=self.id))}"

    async def run(self, command: str) -> None:
        await self._request()
        await self._call_tool("exec_command", {"cmd": command}, lambda: self._command(command))

    async def run_after_approval(self, command: str, seconds: float) -> None:
        """Takes one step whose command waits for approval. A simulated person gives it after `seconds`."""

        async def once_approved() -> str:
            await self.hook("PermissionRequest", tool_name="Bash", tool_input={"command": command})
            return await self._command(f"sleep {seconds} && {command}")

        await self._request()
        await self._call_tool("exec_command", {"cmd": command}, once_approved)

    async def hit_rate_limit(self, attempts: int) -> None:
        for _ in range(attempts):
            await self.hook("PreModelRequest")
            await self.hook("PostModelRequest", status="failed", error="429 Too Many Requests: rate limit reached")
            await asyncio.sleep(8)

    async def write(self, name: str, content: str) -> None:
        async def patch() -> None:
            (self.project / name).write_text(content)
            changes = {str(self.project / name): {"type": "add", "content": content}}
            self._record("event_msg", type="patch_apply_end", success=True, changes=changes)

        await self._request()
        await self._call_tool("apply_patch", {"command": f"*** Begin Patch\n*** Add File: {name}\n+{content}"}, patch)

    async def delegate(self, tasks: dict[str, tuple[str, Script]]) -> None:
        children: list[asyncio.Task[None]] = []

        async def spawn(name: str, task: str, script: Script) -> None:
            children.append(asyncio.create_task(SimulatedCodex(self.home, name, self).run_turn(script, task)))

        await self._request()
        for name, (task, script) in tasks.items():
            await self._call_tool("spawn_agent", {"task_name": name}, partial(spawn, name, task, script))
        while not all(child.done() for child in children):
            await self._request()
            await self._call_tool("wait_agent", {}, lambda: asyncio.wait(children, timeout=120))
