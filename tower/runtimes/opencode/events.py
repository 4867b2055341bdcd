"""This module turns one session's messages and their parts into events."""

import re
from typing import Any, Literal

from tower.core import events as ev
from tower.core.events import CUT_OFF
from tower.core.text import line, prose
from tower.runtimes.common.provider_errors import classify
from tower.runtimes.common.records import text_at
from tower.runtimes.opencode import tools
from tower.runtimes.opencode.records import Message, Part, Times, ToolState

_DECLINED_BY_USER = re.compile(r"user (rejected permission|dismissed this question)", re.IGNORECASE)
_TURN_GOES_ON = (None, "tool-calls", "unknown")
"""A reply that finishes for one of these reasons does not end its turn."""
_BEGUN = 1
_ENDED = 2


class SessionEvents:
    """A SessionEvents makes the events of one session.

    Rows change in place and are read again whenever they do, so it remembers which events each row has given.
    """

    def __init__(self, thread: str, cwd: str) -> None:
        self._thread = thread
        self._cwd = cwd
        self._stages: dict[str, int] = {}
        """This says of each message and call whether its beginning or also its end has been reported."""
        self._counted: dict[str, tuple[ev.Tokens, float]] = {}
        """This holds the tokens and the cost that have been reported for each reply."""
        self._steps: dict[str, dict[str, tuple[ev.Tokens, float | None]]] = {}
        """This holds the tokens and the cost of each request of the replies that have not ended."""
        self._call_outcomes: dict[str, Literal["continues", "declined"]] = {}
        """This says of each unfinished reply with tool calls what those mean for the turn."""
        self._last_text = ""
        self._last_text_message = ""
        self._ends_in_words = False
        """No call has begun since the last text. The oldest versions put all steps of a turn into one reply."""
        self._prompted_at: float | None = None
        self._turn_ended_at = 0.0
        self.compaction_is_automatic = False

    def prompt(self, message: str, at: float) -> None:
        """Notes a prompt. The turn starts only with the reply, since a prompt can be a note that asks for none."""
        if self._reach_stage(message, _ENDED):
            self._prompted_at = self._prompted_at or at

    def task(self, message: str, text: str, at: float) -> list[ev.Event]:
        """Reports the first text of a prompt."""
        if text and self._reach_stage(f"{message}/text", _BEGUN):
            return [ev.ThreadDescribed(self._thread, at, task=prose(text))]
        return []

    def part(self, message: str, part: Part, at: float) -> list[ev.Event]:
        """Returns the new events of a part of a reply. The parts must be given before the reply itself."""
        if part.type == "text" and part.text:
            self._last_text = prose(part.text)
            self._last_text_message = message
            self._ends_in_words = True
        state = part.state
        call = part.callID or part.id
        if part.type != "tool" or state is None or not call or state.status in ("pending", "streaming"):
            return []
        tool = part.tool or part.name or ""
        times = state.time or part.time or Times()
        # Some providers number their calls anew in each reply.
        key = f"{message}/{call}"
        events: list[ev.Event] = []
        if self._reach_stage(key, _BEGUN):
            self._call_outcomes.setdefault(message, "continues")
            self._ends_in_words = False
            began = (times.start or times.created or at * 1000) / 1000
            events.append(tools.describe(tool, state.input).started(self._thread, began, call))
        if state.status in ("completed", "error") and self._reach_stage(key, _ENDED):
            if _was_declined(state):
                self._call_outcomes[message] = "declined"
            ended = (times.end or times.completed or at * 1000) / 1000
            events.append(ev.ToolEnded(self._thread, ended, call, tools.result(tool, state)))
            events += tools.file_events(self._thread, ended, tool, state, self._cwd)
        return events

    def step(self, message: str, id: str, part: Part) -> None:
        """Notes the end of one request. A reply that took several keeps only the last one's tokens."""
        if part.tokens and self._stages.get(message) != _ENDED:
            self._steps.setdefault(message, {})[id] = part.tokens.tokens(), part.cost

    def reply(self, id: str, message: Message, created: float) -> list[ev.Event]:
        """Returns the new events of a reply of the model."""
        model = message.modelID or (message.model and message.model.id) or None
        is_compaction = message.agent == "compaction"
        events: list[ev.Event] = []
        if self._reach_stage(id, _BEGUN):
            own_model = None if is_compaction else model
            events.append(ev.ThreadDescribed(self._thread, created, provider=message.provider, model=own_model))
            events.append(ev.TurnStarted(self._thread, max(self._prompted_at or created, self._turn_ended_at)))
            self._prompted_at = None
        at = message.time.completed / 1000 if message.time.completed else created
        events += self._new_spend(id, message, at, model, is_compaction)
        if message.time.completed and self._reach_stage(id, _ENDED):
            self._steps.pop(id, None)
            events.append(ev.RequestEnded(self._thread, at))
            events += self._end_of_turn(id, message, at, is_compaction)
        return events

    def turn_ended(self, at: float, outcome: ev.Outcome, error: Any = None, reason: str = "") -> ev.Event:
        self._turn_ended_at = at
        if text_at(error, "name", "type") in ("MessageAbortedError", "aborted"):
            return ev.TurnEnded(self._thread, at, "killed", "aborted")
        data = error.get("data", error) if isinstance(error, dict) else None
        message = prose(text_at(data, "message") or text_at(error, "name", "type"))
        details = []
        if isinstance(data, dict):
            details = [data.get(key) for key in ("statusCode", "status", "responseBody", "response")]
        answer = self._last_text if outcome == "done" else ""
        trouble = classify(message, text_at(error, "type"), *details)
        return ev.TurnEnded(self._thread, at, outcome, reason or line(message), answer, message, trouble)

    def _reach_stage(self, key: str, stage: int) -> bool:
        """Notes that a message or call has come this far. Returns True only the first time."""
        if self._stages.get(key, 0) >= stage:
            return False
        self._stages[key] = stage
        return True

    def _new_spend(self, id: str, message: Message, at: float, model: str | None, side: bool) -> list[ev.Event]:
        steps = list(self._steps.get(id, {}).values())
        if len(steps) < 2:
            steps = [(message.tokens.tokens(), message.cost)] if message.tokens else []
        events: list[ev.Event] = []
        whole, whole_cost = ev.Tokens(), 0.0
        for tokens, step_cost in steps:
            whole += tokens
            whole_cost += step_cost or 0
            counted, counted_cost = self._counted.get(id, (ev.Tokens(), 0.0))
            more = whole.beyond(counted)
            if more.total:
                # A cost of nothing means that OpenCode knows no price.
                cost = max(0.0, whole_cost - counted_cost) if step_cost else None
                self._counted[id] = counted + more, counted_cost + (cost or 0)
                prompt = tokens.total - tokens.output
                spent = ev.TokensSpent(
                    self._thread, at, more, model, prompt, side, cost=cost, provider=message.provider
                )
                events.append(spent)
        return events

    def _end_of_turn(self, id: str, message: Message, at: float, is_compaction: bool) -> list[ev.Event]:
        """Returns the end of the turn, if this finished reply is its last."""
        calls = self._call_outcomes.pop(id, None)
        if message.error:
            return [self.turn_ended(at, "failed", message.error)]
        if calls == "declined":
            return [self.turn_ended(at, "killed", None, "a request of its was declined")]
        is_shell_escape = calls and message.finish is None and not self._counted.get(id)
        if is_shell_escape or (message.finish in (None, "unknown") and (not calls or self._ends_in_words)):
            # Older versions and some providers give no reason. Nor has a command that the user ran with `!`.
            return [ev.EndReported(self._thread, at, "", "done", if_gone=True)]
        if calls or message.finish in _TURN_GOES_ON or (is_compaction and self.compaction_is_automatic):
            return []
        if message.finish == "length":
            return [self.turn_ended(at, "failed", None, CUT_OFF)]
        if self._last_text_message != id:
            # The text of an earlier reply is not the answer.
            self._last_text = ""
        return [self.turn_ended(at, "done")]


def _was_declined(state: ToolState) -> bool:
    return bool(state.error and _DECLINED_BY_USER.search(str(state.error)))
