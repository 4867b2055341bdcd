"""This module simulates Claude Code, both headless and with a person at the prompt."""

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
from tower.paths import Paths

_MODEL = "claude-sonnet-5"
_WAIT_S = 12
_LOOK_FOR_REPLY_S = 0.4

ToolBody = Callable[[dict[str, Any], str], Awaitable[str]]
"""A ToolBody does a tool's work. It takes the tool's input and the call's id, and returns the output."""


class SimulatedClaude(SimulatedAgent):
    """A SimulatedClaude is an agent that writes Claude Code's transcripts and calls its hooks."""

    runtime = "claude"
    entrypoint = "sdk-cli"
    branch = "upgrades"

    def log_path(self) -> Path:
        session = self.home / ".claude" / "projects" / self.project.name / self.root.id
        return session / "subagents" / f"agent-{self.id}.jsonl" if self.parent else session.with_suffix(".jsonl")

    def _record(self, kind: str, /, **fields: Any) -> None:
        self.append(
            {"type": kind, "timestamp": timestamp(), "cwd": str(self.project), "gitBranch": self.branch, **fields}
        )

    async def hook(self, event: str, **fields: Any) -> dict[str, Any]:
        answer = await super().hook(event, transcript_path=str(self.root.log), cwd=str(self.project), **fields)
        if answer.get("continue") is False:
            raise StoppedByHook(answer["stopReason"])
        return answer

    async def run_turn(self, script: Script, task: str) -> None:
        try:
            if self.parent is None:
                self._announce_session()
                await self.hook("UserPromptSubmit")
            self._record("user", message={"content": task})
            if self.parent is None:
                self._record("ai-title", aiTitle=self.name)
            await self.finish(await script(self), self._answer)
        except StoppedByHook as stop:
            self._record("attachment", attachment={"type": "hook_stopped_continuation", "message": str(stop)})

    async def _answer(self, text: str) -> None:
        await self._reply([{"type": "text", "text": text}], "end_turn")

    def _announce_session(self) -> None:
        """Writes the file by which tower finds the session's process."""
        session = {"pid": os.getpid(), "sessionId": self.id, "entrypoint": self.entrypoint}
        path = self.home / ".claude" / "sessions" / f"{os.getpid()}.json"
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            path.write_text(json.dumps(session | {"startedAt": time.time() * 1000}))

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
        words = [{"type": "text", "text": text}] if (text := self.take_words()) else []
        await self._reply([*words, *uses], "tool_use")
        tools = (self._call_tool(use, work) for use, (_, work) in zip(uses, calls, strict=True))
        for outcome in await asyncio.gather(*tools, return_exceptions=True):
            if outcome:
                raise outcome
        await self.hook("PostToolBatch")

    async def _call_tool(self, use: dict[str, Any], work: ToolBody) -> None:
        about = {"tool_name": use["name"], "tool_input": use["input"], "tool_use_id": use["id"]}
        output = refusal = "refused by a hook"
        try:
            decision = (await self.hook("PreToolUse", **about)).get("hookSpecificOutput", {})
            if decision.get("permissionDecision") != "deny":
                output = await work(decision.get("updatedInput", use["input"]), use["id"])
                await self.hook("PostToolUse", **about)
        finally:
            is_error = output == refusal or output.startswith("Exit code")
            result = {"type": "tool_result", "tool_use_id": use["id"], "content": output, "is_error": is_error}
            self._record("user", message={"content": [result]})

    async def run(self, command: str) -> None:
        async def bash(given: dict[str, Any], call: str) -> str:
            code, output = await self.shell(f"eval {shlex.quote(given['command'])} && true")
            return f"Exit code {code}\n{output}" if code else output

        await self._call_tools("Bash", [({"command": command}, bash)])

    async def write(self, name: str, content: str) -> None:
        async def write(given: dict[str, Any], call: str) -> str:
            (self.project / name).write_text(content)
            return ""

        await self._call_tools("Write", [({"file_path": str(self.project / name), "content": content}, write)])

    async def extend(self, name: str, lines: str) -> None:
        path = self.project / name
        last_line = path.read_text().splitlines(keepends=True)[-1]

        async def edit(given: dict[str, Any], call: str) -> str:
            with path.open("a") as file:
                file.write(lines)
            return ""

        given = {"file_path": str(path), "old_string": last_line, "new_string": last_line + lines}
        await self._call_tools("Edit", [(given, edit)])

    async def delegate(self, tasks: dict[str, tuple[str, Script]]) -> None:
        children: list[asyncio.Task[None]] = []

        async def spawn(script: Script, given: dict[str, Any], call: str) -> str:
            child = SimulatedClaude(self.home, given["description"], self)
            await child.hook("SubagentStart")
            meta = {"description": child.name, "toolUseId": call, "parentAgentId": self.id if self.parent else None}
            child.log.with_suffix(".meta.json").write_text(json.dumps(meta))
            children.append(asyncio.create_task(child.run_turn(script, given["prompt"])))
            return ""

        async def wait(given: dict[str, Any], call: str) -> str:
            await asyncio.wait(children, timeout=_WAIT_S)
            return ""

        spawns = [
            ({"description": name, "prompt": task, "run_in_background": True}, partial(spawn, script))
            for name, (task, script) in tasks.items()
        ]
        await self._call_tools("Agent", list(spawns))
        while not all(child.done() for child in children):
            await self._call_tools("TaskOutput", [({"block": True}, wait)])


class InteractiveClaude(SimulatedClaude):
    """An InteractiveClaude is a session that stays open after its turn, and takes the operator's replies."""

    entrypoint = "cli"
    branch = "main"

    async def next_prompt(self) -> str:
        """Waits for a reply, in the way that tower's mod does inside a real session."""
        notice = Paths(os.environ).launcher(self.runtime).with_suffix(".notices") / f"{self.id}.json"
        while True:
            await asyncio.sleep(_LOOK_FOR_REPLY_S)
            if notice.exists() and (prompt := (await self.hook("TowerReply")).get("prompt")):
                return str(prompt)
