"""What is known about one thread, folded from its events."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from tower.core import events as ev
from tower.core.burn import Burn
from tower.core.repeats import Repeat, Streak

RECENT_CALLS = 20
_MOST_CALLS = 1000
"""Even of those that may still be running."""
_LONG = 100.0


@dataclass(slots=True)
class Call:
    id: str
    summary: str
    role: ev.Role
    command: str | None
    tagged: bool
    lasting: bool
    started: float
    tool: str
    tool_class: ev.ToolClass | None
    fingerprint: int
    spawn: ev.Spawn | None
    ended: float | None = None
    result: str = ""

    @property
    def is_over(self) -> bool:
        """Nothing of it can still be running. A command that took long may have been moved to the background."""
        return self.ended is not None and not self.lasting and not (self.command and self.ended - self.started > _LONG)


@dataclass(slots=True)
class Life:
    """From a start to the next end."""

    start: float
    end: float = inf


class Startup(NamedTuple):
    """What a thread's first request took."""

    tokens: int
    cost: float | None


class Gauge(Struct, frozen=True):
    now: ev.Load
    peak: ev.Load


_WORK = frozenset(
    {
        ev.TokensSpent, ev.ToolStarted, ev.ToolEnded, ev.ToolsSettled, ev.RequestStarted, ev.RequestEnded,
        ev.StepsFolded, ev.FileRead, ev.FileWritten, ev.FileUsed, ev.TurnStarted, ev.TurnEnded,
    }
)  # fmt: skip
"""Nearly all events, which are spared the tests for the other kinds."""


def _gauge(before: Gauge | None, load: ev.Load) -> Gauge:
    return Gauge(load, before.peak.peak(load) if before else load)


@dataclass(slots=True, eq=False)
class Thread:
    id: str
    born: float
    runtime: str = ""
    parent: str | None = None
    label: str = ""
    alias: str = ""
    hold_cost: str = ""
    task: str = ""
    likely_task: str = ""
    """From the spawn call that it was matched to, which among several at once may be a sibling's."""
    cwd: str = ""
    provider: str | None = None
    model: str | None = None
    woken_by_children: bool = False
    is_stand_in: bool = False
    """It stands in for a child whose spawn call has not been answered yet."""
    spawn_call: str | None = None
    planned_wave: int | None = None

    lives: list[Life] = field(default_factory=list)
    logged_ending: ev.TurnEnded | None = None
    report: ev.EndReported | None = None
    active_at: float = 0.0
    requested_at: float | None = None
    replies: tuple[float, float] = (0.0, 0.0)
    """When the last two model replies ended."""
    retry: ev.RequestRetried | None = None
    question: ev.QuestionAsked | None = None
    calls: dict[str, Call] = field(default_factory=dict)
    calls_ended: int = 0
    streak: Streak = field(default_factory=Streak)

    tokens: ev.Tokens = field(default_factory=ev.Tokens)
    startup: Startup | None = None
    spent_at: float = 0.0
    cost: float = 0.0
    unpriced: bool = False
    context: int | None = None
    context_window: int | None = None
    listed_window: int | None = None
    burn: Burn = field(default_factory=Burn)
    files: dict[str, bool] = field(default_factory=dict)
    """Each path written, and whether a shell command is the only sign of it."""
    edited_at: float = 0.0
    check: ev.CheckRan | None = None
    inspection: ev.WorkInspected | None = None
    logs: dict[str, ev.LogRead] = field(default_factory=dict)
    growth: Burn = field(default_factory=Burn)
    """Of its logs, in bytes."""

    process: ev.Process | None = None
    frozen: bool = False
    direct: bool = False
    lost_at: float | None = None
    hooked_at: float | None = None
    commands: tuple[str, ...] = ()
    load: Gauge | None = None
    host_load: Gauge | None = None

    @property
    def name(self) -> str:
        return self.alias or self.label or self.id[-8:]

    @property
    def ending(self) -> ev.TurnEnded | None:
        """How its last turn ended: by its own log, or else by a report, if that is the later news."""
        report = self.report
        if self.logged_ending or report is None or report.outcome is None or report.at < self.active_at:
            return self.logged_ending
        return None if report.if_gone and self.lost_at is None else ev.TurnEnded(self.id, report.at, report.outcome)

    @property
    def in_turn(self) -> bool:
        """A turn is open, or the first one is still to come."""
        return self.ending is None and self.lost_at is None

    @property
    def is_planned(self) -> bool:
        """It is a plan or one of its tasks, and no agent."""
        return self.planned_wave is not None

    @property
    def heard_at(self) -> float:
        return max(self.active_at, self.hooked_at or 0, self.born)

    @property
    def log_bytes(self) -> int:
        return sum(log.size for log in self.logs.values())

    def copy(self) -> "Thread":
        return dataclasses.replace(self, calls=dict(self.calls))

    def open_calls(self) -> list[Call]:
        return [call for call in self.calls.values() if call.ended is None] if self.in_turn else []

    @property
    def lifespan(self) -> tuple[int, float, float]:
        """Changes whenever `alive_at` may give another answer. The last is the latest that it can have been alive."""
        last = inf if self.logged_ending or self.in_turn else self.active_at
        return len(self.lives), self.lives[-1].end if self.lives else 0.0, last

    def alive_at(self, moment: float) -> bool:
        last = self.lifespan[-1]
        return any(life.start <= moment <= min(life.end, last) for life in self.lives)

    def apply(self, event: ev.Event) -> None:
        if type(event) in _WORK:
            self._work(event)
            return
        match event:
            case ev.ThreadDescribed():
                self._describe(event)
            case ev.LogRead():
                self._grow(event)
            case ev.CommandsSampled():
                self.commands = event.commands
                self.load = _gauge(self.load, event.load) if self.load or event.commands else None
            case ev.HostSampled():
                self.host_load = _gauge(self.host_load, event.load)
            case ev.WorkInspected():
                self.inspection = event
            case ev.PlanUsed() | ev.AgentLaunched():
                pass
            case ev.ProcessFound():
                self.process, self.frozen, self.direct, self.lost_at = event.process, event.frozen, event.direct, None
            case ev.ProcessLost():
                self.process, self.frozen, self.direct, self.lost_at = None, False, False, event.at
            case ev.HookCalled():
                self.hooked_at, self.lost_at = event.at, None
            case ev.QuestionAsked():
                self.question = event
            case ev.QuestionAnswered() | ev.TurnYielded():
                self.question = None
            case ev.EndReported():
                self.label = self.label or event.label
                self.report = event if event.outcome and event.at >= (self.report or event).at else self.report
            case ev.HistoryInherited():
                self.lives, self.logged_ending, self.task, self.calls, self.files = [], None, "", {}, {}
                self.calls_ended, self.streak, self.check = 0, Streak(), None
                if event.spend_too:
                    self.startup = None
                    self.tokens, self.cost, self.unpriced, self.burn = ev.Tokens(), 0.0, False, Burn()
            case _:
                self._work(event)

    def _describe(self, event: ev.ThreadDescribed) -> None:
        self.born = min(self.born, event.at)
        self.runtime = event.runtime or self.runtime
        self.label, self.alias = event.label or self.label, event.alias or self.alias
        # The first prompt is the task; later ones only steer it.
        self.task = self.task or event.task or ""
        self.cwd, self.hold_cost = event.cwd or self.cwd, event.hold_cost or self.hold_cost
        self.provider = event.provider or self.provider
        self.model = event.model or self.model
        self.context_window = event.context_window or self.context_window
        self.spawn_call = event.spawn_call or self.spawn_call
        self.planned_wave = self.planned_wave if event.planned_wave is None else event.planned_wave
        if event.woken_by_children is not None:
            self.woken_by_children = event.woken_by_children

    def _grow(self, event: ev.LogRead) -> None:
        if before := self.logs.get(event.key):
            self.growth.add(event.written_at, max(0, event.size - before.size))
        else:
            # Of a log that is new to tower only the average is known.
            self.growth.add(event.written_at, int(event.size * 60 / max(60, event.written_at - event.at)))
        self.logs[event.key] = event

    def _work(self, event: ev.Event) -> None:
        """Events that show the thread itself doing something."""
        self.active_at = max(self.active_at, event.at)
        if self.lost_at is not None and event.at > self.lost_at:
            self.lost_at = None
        # A table, since a `match` tries its classes one by one, and this runs for every line of a log.
        if step := _STEPS.get(type(event)):
            step(self, event)

    def _burn(self, event: ev.TokensSpent) -> None:
        self._spend(event)
        self.burn.add(event.at, event.tokens.total)

    def _start_request(self, event: ev.RequestStarted) -> None:
        self.requested_at = event.at
        self._settle_question(event.at)

    def _end_request(self, event: ev.RequestEnded) -> None:
        self.requested_at = self.retry = None
        self.replies = self.replies[1], event.at

    def _write(self, event: ev.FileWritten | ev.FileUsed) -> None:
        if isinstance(event, ev.FileWritten) or event.writes:
            at = event.at if isinstance(event, ev.FileWritten) else event.written_at
            self.files[event.path] = event.inferred and self.files.get(event.path, True)
            self.edited_at = max(self.edited_at, at)

    def _note_check(self, event: ev.CheckRan) -> None:
        self.check = event

    def _start_turn(self, event: ev.TurnStarted) -> None:
        if self.logged_ending or not self.lives:
            self.lives.append(Life(event.at))
        self.logged_ending = self.inspection = None

    def _spend(self, event: ev.TokensSpent) -> None:
        self.tokens += event.tokens
        self.spent_at = max(self.spent_at, event.at)
        if event.cost is None:
            self.unpriced = True
        else:
            self.cost += event.cost
        if not event.side:
            self.context = event.prompt + event.tokens.output
            self.startup = self.startup or Startup(event.tokens.total, event.cost)
            self.model, self.listed_window = event.model or self.model, event.listed_window

    def _unfold(self, event: ev.StepsFolded) -> None:
        for spent in event.spent:
            self._spend(spent)
        self.context = self.context if event.context is None else event.context
        self.burn.merge(event.burn)
        self.replies = self.replies if event.replied_at is None else (self.replies[1], event.replied_at)
        self.calls_ended += event.calls

    def recall(self, reread: "Thread") -> None:
        """Takes the single calls, which a skim leaves out, from a full reading of the same lines."""
        since = {name: call for name, call in self.calls.items() if call.started > reread.active_at or call.tagged}
        self.calls, self.streak = reread.calls | since, reread.streak

    def _retry(self, event: ev.RequestRetried) -> None:
        # An attempt that gives no cause keeps the cause of the one before.
        self.retry = replace(self.retry, at=event.at) if self.retry and not event.error else event

    def _start_call(self, event: ev.ToolStarted) -> None:
        if self.retry and self.retry.at < event.at:
            self.retry = None
        # A hook and the log both report a call, in either order.
        if known := self.calls.get(event.call):
            known.tagged = known.tagged or event.tagged
            known.spawn = event.spawn if event.spawn and event.spawn.place is not None else known.spawn
            return
        self.calls[event.call] = Call(
            event.call, event.summary, event.role, event.command, event.tagged, event.lasting, event.at,
            event.tool, event.tool_class, event.fingerprint, event.spawn,
        )  # fmt: skip
        if event.fingerprint:
            self.streak.call(event.fingerprint, event.summary, Repeat(event.at, self.tokens.total))
        if len(self.calls) > RECENT_CALLS:
            for call in self.calls.values():
                if call.is_over or len(self.calls) > _MOST_CALLS:
                    del self.calls[call.id]
                    break

    def _end_call(self, event: ev.ToolEnded) -> None:
        if call := self.calls.get(event.call):
            self.calls_ended += call.ended is None
            if event.result:
                self.streak.result(call.fingerprint, event.result)
            call.ended = call.ended or event.at
            call.result = event.result or call.result
        if self.question and self.question.call in (None, event.call):
            self._settle_question(event.at)

    def _settle_question(self, at: float) -> None:
        # Logs lag behind hooks, so only what happened after the question can be its answer.
        if self.question and at >= self.question.at:
            self.question = None

    def _end_turn(self, event: ev.TurnEnded) -> None:
        if self.lives and self.logged_ending is None:
            self.lives[-1].end = event.at
        self.logged_ending = event
        self.requested_at = self.retry = None
        self._settle_question(event.at)
        for call in self.calls.values():
            if call.ended is None and call.started <= event.at:
                call.ended, call.result = event.at, "cut short"


_STEPS: dict[type[ev.Event], Callable[[Thread, Any], None]] = {
    ev.TokensSpent: Thread._burn,
    ev.StepsFolded: Thread._unfold,
    ev.ToolStarted: Thread._start_call,
    ev.ToolEnded: Thread._end_call,
    ev.RequestStarted: Thread._start_request,
    ev.RequestRetried: Thread._retry,
    ev.RequestEnded: Thread._end_request,
    ev.FileWritten: Thread._write,
    ev.FileUsed: Thread._write,
    ev.CheckRan: Thread._note_check,
    ev.TurnStarted: Thread._start_turn,
    ev.TurnEnded: Thread._end_turn,
}


# Tests for `Tree.select`, which knows each by its identity.


def is_in_turn(thread: Thread) -> bool:
    return thread.in_turn


def is_hosted(thread: Thread) -> bool:
    return thread.process is not None


def has_commands(thread: Thread) -> bool:
    return bool(thread.commands)
