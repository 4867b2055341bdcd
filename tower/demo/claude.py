"""This module simulates `claude -p`."""

import asyncio
import json
import os
import shlex
import time
import uuid
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

from tower.demo.agent import Script, SimulatedAgent, StoppedByHook, timestamp

_MODEL = "claude-sonnet-5"

ToolBody = Callable[[dict[str, Any], str], Awaitable[str]]
"""A ToolBody does a tool's work. It takes the tool's input and the call's id, and returns an error or no text."""


class SimulatedClaude(SimulatedAgent):
    """A SimulatedClaude is an agent that writes Claude Code's transcripts and calls its hooks."""

    runtime = "claude"

    def log_path(self) -> Path:
        session = self.home / ".claude" / "projects" / "shop" / self.root.id
        return session / "subagents" / f"agent-{self.id}.jsonl" if self.parent else session.with_suffix(".jsonl")

    def _record(self, kind: str, /, **fields: Any) -> None:
        self.append({"type": kind, "timestamp": timestamp(), "cwd": str(self.project), **fields})

    async def hook(self, event: str, **fields: Any) -> dict[str, Any]:
        answer = await super().hook(event, transcript_path=str(self.root.log), **fields)
        if answer.get("continue") is False:
            raise StoppedByHook(answer["stopReason"])
        return answer

    async def run_turn(self, script: Script, task: str = "Audit the dependencies before the release.") -> None:
        if self.parent is None:
            (self.home / ".claude" / "sessions").mkdir()
            session = {
                "pid": os.getpid(),
                "sessionId": self.id,
                "entrypoint": "sdk-cli",
                "startedAt": time.time() * 1000,
            }
            (self.home / ".claude" / "sessions" / f"{os.getpid()}.json").write_text(json.dumps(session))
            await self.hook("UserPromptSubmit")
        self._record("user", message={"content": task})
        if self.parent is None:
            self._record("ai-title", aiTitle="audit")
        try:
            await self._reply([{"type": "text", "text": await script(self)}], "end_turn")
            await self.hook("SubagentStop" if self.parent else "Stop")
        except StoppedByHook as stop:
            self._record("attachment", attachment={"type": "hook_stopped_continuation", "message": str(stop)})

    async def _reply(self, blocks: list[dict[str, Any]], stop: str) -> None:
        self._record("api-request")
        spent = await self.simulate_request()
        usage = {
            "input_tokens": spent.input,
            "cache_read_input_tokens": spent.cache_read,
            "output_tokens": spent.output,
        }
        reply = {"id": str(uuid.uuid4()), "model": _MODEL, "content": blocks, "stop_reason": stop, "usage": usage}
        self._record("assistant", message=reply)

    async def _call_tools(self, name: str, calls: list[tuple[dict[str, Any], ToolBody]]) -> None:
        """Logs one reply that makes all these calls of one tool, and runs them at the same time."""
        uses = [
            {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": name, "input": given} for given, _ in calls
        ]
        await self._reply(uses, "tool_use")
        tools = (self._call_tool(use, work) for use, (_, work) in zip(uses, calls, strict=True))
        for outcome in await asyncio.gather(*tools, return_exceptions=True):
            if outcome:
                raise outcome
        await self.hook("PostToolBatch")

    async def _call_tool(self, use: dict[str, Any], work: ToolBody) -> None:
        about = {"tool_name": use["name"], "tool_input": use["input"], "tool_use_id": use["id"]}
        output = "refused by a hook"
        try:
            decision = (await self.hook("PreToolUse", **about)).get("hookSpecificOutput", {})
            if decision.get("permissionDecision") != "deny":
                output = await work(decision.get("updatedInput", use["input"]), use["id"])
                await self.hook("PostToolUse", **about)
        finally:
            result = {"type": "tool_result", "tool_use_id": use["id"], "content": output, "is_error": bool(output)}
            self._record("user", message={"content": [result]})

    async def run(self, command: str) -> None:
        async def bash(given: dict[str, Any], call: str) -> str:
            code = await self.shell(f"eval {shlex.quote(given['command'])} && true")
            return f"Exit code {abs(code)}" if code else ""

        await self._call_tools("Bash", [({"command": command}, bash)])

    async def write(self, name: str, content: str) -> None:
        async def write(given: dict[str, Any], call: str) -> str:
            (self.project / name).write_text(content)
            return ""

        await self._call_tools("Write", [({"file_path": str(self.project / name), "content": content}, write)])

    async def delegate(self, tasks: dict[str, tuple[str, Script]]) -> None:
        async def agent(script: Script, given: dict[str, Any], call: str) -> str:
            child = SimulatedClaude(self.home, given["description"], self)
            await child.hook("SubagentStart")
            meta = {"description": child.name, "toolUseId": call, "parentAgentId": self.id if self.parent else None}
            child.log.with_suffix(".meta.json").write_text(json.dumps(meta))
            await child.run_turn(script, given["prompt"])
            return ""

        spawns = [
            ({"description": name, "prompt": task}, partial(agent, script)) for name, (task, script) in tasks.items()
        ]
        await self._call_tools("Agent", list(spawns))
