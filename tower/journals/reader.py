"""This module turns the lines of a journal into events."""

import os
from zlib import crc32

from tower.core import events as ev
from tower.core.text import line, listing, prose
from tower.core.tickets import KILLED, Touch
from tower.journals.journal import ENTRY_DECODER, JournalEntry
from tower.runtimes.base import UnknownRecord
from tower.runtimes.common import checks
from tower.runtimes.common.provider_errors import classify
from tower.runtimes.common.records import decode
from tower.runtimes.common.tool_call import ToolCall, file_call

_COMMAND_RUNS_ON = "a task's shell command cannot be held, and runs on to its end"
_TOOL_RESULTS = {"failed": "failed", "killed": "failed", "skipped": "refused"}


class JournalReader:
    """A JournalReader reads one journal. `owner` is the plan or the thread that its first line names."""

    def __init__(self, owner: str, runtime: str) -> None:
        self._owner = owner
        self._runtime = runtime
        self.version: str | None = None
        self._cwd = ""
        self._answer = ""
        self._last_model = "", ""
        self._open_requests: set[str] = set()
        self._open_tools: dict[str, JournalEntry] = {}

    def read(self, data: bytes) -> list[ev.Event]:
        entry = decode(ENTRY_DECODER, data)
        thread, at = entry.thread, entry.at
        match entry.type:
            case "plan":
                self.version = str(entry.version)
                return [ev.TurnStarted(thread, at), ev.ToolStarted(thread, at, "tasks", "run the tasks", "wait")]
            case "task":
                return [self._task(entry)]
            case "thread":
                self.version = str(entry.version)
                self._cwd = entry.cwd
                return [thread_described(entry, self._runtime)]
            case "start":
                moved = [ev.ThreadDescribed(thread, at, cwd=entry.cwd)] if entry.cwd else []
                return [*moved, ev.TurnStarted(thread, at)]
            case "step":
                role: ev.Role = "wait" if entry.waits else "work"
                return [ev.ToolStarted(thread, at, entry.call, line(entry.text), role, entry.text)]
            case "step_end":
                result = "failed" if entry.exit_code is None else f"exit {entry.exit_code}"
                return [ev.ToolEnded(thread, at, entry.call, result)]
            case "request":
                return self._request(entry)
            case "usage":
                return _spent(entry)
            case "retry":
                return [retried(entry, at)]
            case "request_end":
                return self._request_end(entry)
            case "tool":
                self._open_tools[entry.call] = entry
                return [tool_call_of(entry).started(thread, at, entry.call)]
            case "tool_end":
                return [tool_ended(entry, at), *self._files_used(entry)]
            case "text":
                return self._text(entry)
            case "check":
                return [ev.CheckRan(thread, at, line(entry.text), entry.exit_code)]
            case "agent":
                return [ev.AgentLaunched(thread, at, entry.agent)]
            case "idle":
                return [ev.EndReported(thread, at, "", "done", if_gone=True)]
            case "end":
                return [self._end(entry)]
        raise UnknownRecord(entry.type)

    def _task(self, entry: JournalEntry) -> ev.Event:
        return ev.ThreadDescribed(
            entry.thread,
            entry.at,
            self._runtime,
            parent=self._owner,
            label=line(entry.label, 80),
            task=prose(entry.text),
            cwd=entry.cwd,
            planned_wave=entry.wave,
            hold_cost=_COMMAND_RUNS_ON if entry.is_command else None,
        )

    def _request(self, entry: JournalEntry) -> list[ev.Event]:
        self._open_requests.add(entry.call)
        started = ev.RequestStarted(entry.thread, entry.at)
        if (entry.provider, entry.model) == self._last_model:
            return [started]
        self._last_model = entry.provider, entry.model
        return [model_described(entry, entry.at), started]

    def _request_end(self, entry: JournalEntry) -> list[ev.Event]:
        self._open_requests.discard(entry.call)
        if entry.outcome == "failed":
            return [ev.RequestReturned(entry.thread, entry.at, entry.call)]
        ended = ev.RequestEnded(entry.thread, entry.at)
        # A thread has one state, and is still waiting for its model if another of its requests is open.
        return [ended, ev.RequestStarted(entry.thread, entry.at)] if self._open_requests else [ended]

    def _files_used(self, ended: JournalEntry) -> list[ev.Event]:
        called = self._open_tools.pop(ended.call, None)
        if called is None or ended.outcome == "skipped":
            return []
        thread, at = ended.thread, ended.at
        cwd = called.cwd or self._cwd
        exit_code = 1 if ended.exit_code is None and ended.outcome != "done" else ended.exit_code
        events = checks.events(thread, at, called.text, cwd, exit_code) if called.text else []
        for path, touch in _touches(called) if ended.outcome == "done" else ():
            if touch == "read":
                # The file may have changed while the call ran, so only its start is sure.
                events.append(ev.FileRead(thread, called.at, os.path.join(cwd, path)))
            else:
                events.append(ev.FileWritten(thread, at, os.path.join(cwd, path), whole=touch == "replace"))
        return events

    def _text(self, entry: JournalEntry) -> list[ev.Event]:
        if entry.kind in ("", "said"):
            self._answer = prose(entry.text)
        return [ev.ThreadDescribed(entry.thread, entry.at, task=prose(entry.text))] if entry.kind == "prompt" else []

    def _end(self, entry: JournalEntry) -> ev.Event:
        error = prose(f"{entry.text}\n{entry.printed}", 8000) if entry.outcome == "failed" else ""
        answer = self._answer if entry.outcome == "done" else ""
        # What follows the words on a kill is meant for the parent.
        reason = KILLED if entry.text.startswith(KILLED) else line(entry.text.removeprefix("skipped: "))
        return ev.TurnEnded(entry.thread, entry.at, entry.true_outcome, reason, answer, error)


# The gate's messages are lines of a journal too, so these functions also serve to translate those.


def thread_described(entry: JournalEntry, runtime: str) -> ev.ThreadDescribed:
    return ev.ThreadDescribed(
        entry.thread,
        entry.at,
        runtime,
        entry.parent or None,
        line(entry.label, 80),
        prose(entry.text) or None,
        entry.cwd,
        is_program=True,
    )


def model_described(entry: JournalEntry, at: float) -> ev.ThreadDescribed:
    return ev.ThreadDescribed(entry.thread, at, provider=line(entry.provider) or None, model=line(entry.model) or None)


def retried(entry: JournalEntry, at: float) -> ev.RequestRetried:
    """Only the words of a request's failure are the provider's own, and can tell a spent quota from a rate limit."""
    if not entry.call:
        return ev.RequestRetried(entry.thread, at, prose(entry.text))
    words = prose(entry.text) or "the model request failed"
    return ev.RequestRetried(entry.thread, at, words, classify(words) or entry.trouble)


def tool_call_of(entry: JournalEntry) -> ToolCall:
    files = _touches(entry)
    tool = line(entry.tool, 80) or "tool"
    if entry.text:
        described = ToolCall(line(entry.text), command=entry.text, files=files)
    elif files:
        described = file_call(f"{tool} {listing([os.path.basename(path) for path, _ in files])}", files)
    else:
        described = ToolCall(line(f"{tool} {entry.arguments}"))
    # A call of which only the name is known cannot be told from the one before, and so is never part of a loop.
    identity = entry.text or entry.arguments
    fingerprint = crc32(f"{tool} {identity}".encode(errors="replace")) if identity else 0
    return described._replace(tool=tool, fingerprint=fingerprint)


def tool_ended(entry: JournalEntry, at: float) -> ev.ToolEnded:
    result = _TOOL_RESULTS.get(entry.outcome, "") if entry.exit_code is None else f"exit {entry.exit_code}"
    return ev.ToolEnded(entry.thread, at, entry.call, result)


def _touches(entry: JournalEntry) -> tuple[tuple[str, Touch], ...]:
    touches: list[tuple[str, Touch]] = [(path, "read") for path in entry.reads]
    touches += [(path, "edit" if path in entry.reads else "replace") for path in entry.writes]
    return tuple((path, touch) for path, touch in touches if path and "\0" not in path)


def _spent(entry: JournalEntry) -> list[ev.Event]:
    tokens = entry.tokens.counted() if entry.tokens else ev.Tokens()
    if not tokens.total:
        return []
    prompt = tokens.total - tokens.output
    model = line(entry.model) or None
    return [ev.TokensSpent(entry.thread, entry.at, tokens, model, prompt, provider=line(entry.provider) or None)]
