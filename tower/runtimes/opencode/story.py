"""One session's messages and parts as events.

Rows change in place and are read again whenever they do, so each remembers how far it has been told.
"""

import re
from typing import Any

from tower.core import events as ev
from tower.core.events import CUT_OFF
from tower.core.text import line, prose
from tower.runtimes.common.records import text_at
from tower.runtimes.common.trouble import classify
from tower.runtimes.opencode import tools
from tower.runtimes.opencode.records import Message, Part, Times

_DECLINED = re.compile(r"user (rejected permission|dismissed this question)", re.IGNORECASE)
_GOES_ON = (None, "tool-calls", "unknown")


class Story:
    def __init__(self, thread: str, cwd: str) -> None:
        self._thread, self._cwd = thread, cwd
        self._stage: dict[str, int] = {}
        """1 once a message or a call has begun, 2 once it has ended."""
        self._counted: dict[str, tuple[ev.Tokens, float]] = {}
        self._verdicts: dict[str, str] = {}
        """By message, what its calls mean for the turn: `continues`, or `declined`."""
        self._said: tuple[str, str] = "", ""
        self._prompted: float | None = None
        self._ended = 0.0
        self.compacts_itself = False

    def _reach(self, key: str, stage: int) -> bool:
        """True the first time."""
        is_new = self._stage.get(key, 0) < stage
        self._stage[key] = max(stage, self._stage.get(key, 0))
        return is_new

    def prompt(self, message: str, at: float) -> None:
        """The turn starts with the reply, since a prompt can also be a note that asks for none."""
        if self._reach(message, 2):
            self._prompted = self._prompted or at

    def task(self, text: str, at: float) -> list[ev.Event]:
        return [ev.ThreadDescribed(self._thread, at, task=prose(text))] if text and self._reach("task", 1) else []

    def part(self, message: str, part: Part, at: float) -> list[ev.Event]:
        """A part of a reply. It must be told before its message is."""
        if part.type == "text" and part.text:
            self._said = message, prose(part.text)
        state, call, tool = part.state, part.callID or part.id, part.tool or part.name or ""
        if part.type != "tool" or state is None or not call or state.status in ("pending", "streaming"):
            return []
        times = state.time or part.time or Times()
        began, ended = (
            (times.start or times.created or at * 1000) / 1000,
            (times.end or times.completed or at * 1000) / 1000,
        )
        events: list[ev.Event] = []
        # Some providers number their calls anew in each reply.
        if self._reach(f"{message}/{call}", 1):
            self._verdicts.setdefault(message, "continues")
            events.append(tools.describe(tool, state.input).started(self._thread, began, call))
        if state.status in ("completed", "error") and self._reach(f"{message}/{call}", 2):
            if state.error and _DECLINED.search(str(state.error)):
                self._verdicts[message] = "declined"
            events.append(ev.ToolEnded(self._thread, ended, call, tools.result(tool, state)))
            events += tools.file_events(self._thread, ended, tool, state, self._cwd)
        return events

    def reply(self, id: str, message: Message, created: float) -> list[ev.Event]:
        model = message.modelID or (message.model and message.model.id)
        provider = message.providerID or (message.model and message.model.providerID)
        side = message.agent == "compaction"
        events: list[ev.Event] = []
        if self._reach(id, 1):
            began, self._prompted = max(self._prompted or created, self._ended), None
            events += [
                ev.ThreadDescribed(
                    self._thread, created, provider=provider or None, model=None if side else model or None
                ),
                ev.TurnStarted(self._thread, began),
            ]
        at = message.time.completed / 1000 if message.time.completed else created
        if message.tokens:
            whole, (tokens, cost) = message.tokens.tokens(), self._counted.get(id, (ev.Tokens(), 0.0))
            if (more := whole.beyond(tokens)).total:
                # A cost of nothing means that OpenCode knows no price.
                price = max(0.0, message.cost - cost) if message.cost else None
                self._counted[id] = tokens + more, cost + (price or 0)
                prompt = whole.total - whole.output
                events.append(ev.TokensSpent(self._thread, at, more, model or None, prompt, side, cost=price))
        if message.time.completed and self._reach(id, 2):
            events += [ev.RequestEnded(self._thread, at), *self._ending(id, message, at, side)]
        return events

    def _ending(self, id: str, message: Message, at: float, compaction: bool) -> list[ev.Event]:
        verdict = self._verdicts.pop(id, None)
        if message.error:
            return [self.end(at, "failed", message.error)]
        if verdict == "declined":
            return [self.end(at, "killed", None, "a request of its was declined")]
        if verdict or message.finish in _GOES_ON or (compaction and self.compacts_itself):
            return []
        if message.finish == "length":
            return [self.end(at, "failed", None, CUT_OFF)]
        self._said = self._said if self._said[0] == id else (id, "")
        return [self.end(at, "done")]

    def end(self, at: float, outcome: ev.Outcome, error: Any = None, reason: str = "") -> ev.Event:
        self._ended = at
        if text_at(error, "name", "type") in ("MessageAbortedError", "aborted"):
            return ev.TurnEnded(self._thread, at, "killed", "aborted")
        data = error.get("data", error) if isinstance(error, dict) else None
        words = prose(text_at(data, "message") or text_at(error, "name", "type"))
        signs = (
            [data.get(key) for key in ("statusCode", "status", "responseBody", "response")]
            if isinstance(data, dict)
            else []
        )
        answer, trouble = self._said[1] if outcome == "done" else "", classify(words, text_at(error, "type"), *signs)
        return ev.TurnEnded(self._thread, at, outcome, reason or line(words), answer, words, trouble)
