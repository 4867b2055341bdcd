"""This module turns the lines of one session log into events."""

import os
import re
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Raw

from tower.core import events as ev
from tower.core.events import CUT_OFF
from tower.core.text import line, prose
from tower.runtimes.base import Log, UnknownRecord
from tower.runtimes.common import checks
from tower.runtimes.common.provider_errors import classify
from tower.runtimes.common.records import decode, loose, text_at
from tower.runtimes.dsh import tools
from tower.runtimes.dsh.records import ATTEMPT, FIELDS, MESSAGE, META, RECORD, REPLY, Block, Meta, Usage

_KNOWN_TYPE_PREFIXES = frozenset(
    {
        "agent", "agent-preset", "approval", "assistant", "command", "compact", "compaction", "deliverables",
        "developer", "feedback", "goal", "hook", "image", "job", "llm", "mode", "model", "permission", "plan",
        "request", "sandbox", "schedule", "session", "session-log-deepseek", "steering", "step", "subagent", "system",
        "team", "todo", "tool", "tool-workflow", "turn", "user", "web", "working-directory", "workspace",
    }
)  # fmt: skip
_OUTCOMES: dict[str, tuple[ev.Outcome, str]] = {
    "completed": ("done", ""),
    "aborted": ("killed", "aborted"),
    "blocked": ("killed", "its step was refused"),
    "interrupted": ("lost", ""),
    "max-tokens": ("failed", CUT_OFF),
}
_EXIT_CODE = re.compile(r"exit code: (\d{1,9})")


class SessionLogReader:
    """A SessionLogReader reads one thread's log. It skips the seed, which is the history that a fork has copied."""

    def __init__(self, log: Log) -> None:
        self._about = log.about
        self._thread = log.about.thread
        self._at = log.about.at
        self._previous_at = log.about.at
        self._cwd = log.about.cwd or ""
        self.version: str | None = None
        self._seq = -1
        self._in_copied_history = False
        self._model: str | None = None
        self._provider: str | None = None
        self._answer = ""
        self._calls: dict[str, tuple[str, Any]] = {}
        self._spawns_made = 0
        self._exit_codes: dict[str, int] = {}
        self._handlers: dict[str, Callable[[dict[str, Any]], list[ev.Event]]] = {
            "subagent/descriptor": self._descriptor,
            "session/title": self._title,
            "request/context": self._context,
            "turn/start": self._turn_start,
            "turn/end": self._turn_end,
            "llm/retry": self._retry,
            "tool/call": self._call,
            "tool/ptc-dispatch": self._scripted_call,
            "tool/code-dispatch": self._scripted_call,
            "job/settled": self._job_settled,
            "approval/asked": self._approval,
            "approval/decided": self._decision,
            "working-directory/change": self._directory_changed,
            "tool-workflow/agent-start": self._workflow_child,
        }

    def read(self, line: bytes) -> list[ev.Event]:
        record = decode(RECORD, line)
        if record.type == "session":
            if self.version is None:
                self.version = str(record.version or 0)
                self._seq = (record.seedLength or 0) - 1
                self._in_copied_history = bool(record.isSeeded)
            return []
        if record.seq is not None:
            if record.seq <= self._seq:
                return []
            self._seq = record.seq
        self._previous_at = self._at
        if record.time:
            self._at = record.time / 1000
        if record.type == "session/end-seed":
            return self._end_seed(record.data)
        return [] if self._in_copied_history else self._dispatch(record.type, record.data)

    def _end_seed(self, data: Raw) -> list[ev.Event]:
        if not decode(FIELDS, data).get("inherited"):
            # A bare marker only says that the session was resumed.
            return []
        if self._in_copied_history:
            self._in_copied_history = False
            return []
        # A fork of a fork has two markers, and what came between them was copied too.
        return [ev.HistoryInherited(self._thread, self._at, spend_too=True)]

    def _dispatch(self, kind: str, data: Raw) -> list[ev.Event]:
        match kind:
            case "assistant/message":
                reply = decode(REPLY, data)
                self._answer = reply.message.text
                self._model = text_at(reply.message.source, "model") or self._model
                spent = self._spent(reply.usage, self._model, side=False)
                return [*spent, ev.RequestEnded(self._thread, self._at), *self._spawns(reply.message.content)]
            case "compaction/summary" | "compact/summary":
                reply = decode(REPLY, data)
                return self._spent(reply.usage, reply.model or self._model, side=True)
            case "assistant/attempt":
                # A request that failed half-way has still been paid for.
                counts = [(entry.chunk or entry).usage for entry in decode(ATTEMPT, data).stream]
                return self._spent(next(filter(None, reversed(counts)), None), self._model, side=True)
            case "user/message":
                message = decode(MESSAGE, data)
                if text_at(message.source, "kind") != "user" or not message.content:
                    return []
                return [ev.ThreadDescribed(self._thread, self._at, task=prose(message.content[0].text))]
            case "tool/result":
                return self._result(data)
            case _ if kind in self._handlers:
                return self._handlers[kind](decode(FIELDS, data))
            case _ if kind.partition("/")[0] in _KNOWN_TYPE_PREFIXES or kind.endswith("-chunks"):
                return []
        raise UnknownRecord(kind)

    def _spent(self, usage: Usage | None, model: str | None, side: bool) -> list[ev.Event]:
        tokens = usage.tokens() if usage else ev.Tokens()
        if not tokens.total:
            return []
        prompt = tokens.total - tokens.output
        return [ev.TokensSpent(self._thread, self._at, tokens, model, prompt, side, provider=self._provider)]

    def _spawns(self, blocks: list[Block]) -> list[ev.Event]:
        """Reports a reply's spawn calls. Those queued behind a held one have no record of their own yet."""
        events: list[ev.Event] = []
        for block in blocks:
            if block.type == "tool-call" and block.name in tools.SPAWNS:
                use = tools.describe(block.name, loose(str(block.arguments)))
                events.append(use.started(self._thread, self._at, block.id, self._spawns_made))
                self._spawns_made += 1
        return events

    def _descriptor(self, data: dict[str, Any]) -> list[ev.Event]:
        label = line(text_at(data, "label"), 80)
        model = text_at(data, "agentModel")
        return [ev.ThreadDescribed(self._thread, self._at, label=label, model=model)]

    def _title(self, data: dict[str, Any]) -> list[ev.Event]:
        title = line(text_at(data, "title"))
        if self._about.parent or not title:
            return []
        label = line(f"{self._about.label}: {title}" if self._about.label else title, 80)
        return [ev.ThreadDescribed(self._thread, self._at, label=label, title=title)]

    def _context(self, data: dict[str, Any]) -> list[ev.Event]:
        self._model = text_at(data, "model") or self._model
        window = data.get("contextWindow")
        size = window if isinstance(window, int) and 0 < window < 2**53 else None
        provider = self._provider = text_at(data, "provider") or self._provider
        return [ev.ThreadDescribed(self._thread, self._at, provider=provider, model=self._model, context_window=size)]

    def _turn_start(self, data: dict[str, Any]) -> list[ev.Event]:
        return [ev.TurnStarted(self._thread, self._at)]

    def _turn_end(self, data: dict[str, Any]) -> list[ev.Event]:
        reason = data.get("reason")
        kind = text_at(reason, "kind")
        error = reason.get("error") if isinstance(reason, dict) else None
        message = prose(text_at(error, "message"))
        outcome, why = _OUTCOMES.get(kind, ("failed", line(message or kind)))
        answer = prose(self._answer) if outcome == "done" else ""
        self._answer = ""
        # A turn that a crash left open is closed only when the session is resumed.
        at = self._previous_at if outcome == "lost" else self._at
        return [ev.TurnEnded(self._thread, at, outcome, why, answer, message, classify(error))]

    def _retry(self, data: dict[str, Any]) -> list[ev.Event]:
        failure = data.get("failure")
        return [
            ev.RequestRetried(self._thread, self._at, prose(text_at(failure, "message", "code")), classify(failure))
        ]

    def _call(self, data: dict[str, Any]) -> list[ev.Event]:
        call = text_at(data, "callId")
        tool = text_at(data, "name")
        given = loose(text_at(data, "arguments"))
        self._calls[call] = tool, given
        return [tools.describe(tool, given).started(self._thread, self._at, call)]

    def _job_settled(self, data: dict[str, Any]) -> list[ev.Event]:
        call = text_at(data.get("toolCall"), "callId")
        code = _EXIT_CODE.search(text_at(data, "detail"))
        if code and call in self._calls:
            self._exit_codes[call] = int(code.group(1))
        return []

    def _result(self, data: Raw) -> list[ev.Event]:
        reply = decode(REPLY, data)
        inner = reply.message.content[0] if reply.message.content else Block()
        call = reply.message.toolCallId or inner.toolCallId or ""
        if call not in self._calls:
            return []
        tool, given = self._calls.pop(call)
        code = self._exit_codes.pop(call, None)
        if reply.message.isError or inner.isError:
            return [ev.ToolEnded(self._thread, self._at, call, "failed")]
        ended = ev.ToolEnded(self._thread, self._at, call, "" if code is None else f"exit {code}")
        return [ended, *self._file_events(tool, given, reply.meta or Meta(), code)]

    def _scripted_call(self, data: dict[str, Any]) -> list[ev.Event]:
        """Reports the files of a call that a `run_code` script has made."""
        given = data.get("arguments")
        meta = decode(META, msgspec.json.encode(data.get("meta") or {}))
        fields = loose(given) if isinstance(given, str) else given
        return [] if data.get("isError") else self._file_events(text_at(data, "name"), fields, meta, None)

    def _file_events(self, tool: str, given: Any, meta: Meta, exit_code: int | None) -> list[ev.Event]:
        use = tools.describe(tool, given)
        if use.command:
            folder = meta.cwd or os.path.join(self._cwd, use.workdir)
            return checks.events(self._thread, self._at, use.command, folder, exit_code)
        return tools.file_events(self._thread, self._at, tool, given, meta, self._cwd)

    def _approval(self, data: dict[str, Any]) -> list[ev.Event]:
        call = text_at(data, "callId")
        what = tools.describe(*self._calls[call]).summary if call in self._calls else line(text_at(data, "toolName"))
        return [ev.QuestionAsked(self._thread, self._at, f"approve `{what}`?", call or None)]

    def _decision(self, data: dict[str, Any]) -> list[ev.Event]:
        return [ev.QuestionAnswered(self._thread, self._at)]

    def _directory_changed(self, data: dict[str, Any]) -> list[ev.Event]:
        self._cwd = text_at(data, "cwd") or self._cwd
        return []

    def _workflow_child(self, data: dict[str, Any]) -> list[ev.Event]:
        """Reports the label that a workflow gave its child. The child's own log has only a generic one."""
        child = text_at(data, "childId")
        alias = line(text_at(data, "label"), 80)
        return [ev.ThreadDescribed(child, self._at, self._about.runtime, self._thread, alias=alias)] if child else []
