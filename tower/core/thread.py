"""This module defines what is known about one thread. `thread_writer.py` fills it in from events."""

from math import inf
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from tower.core import events as ev
from tower.core.burn import Burn
from tower.core.export_policy import WITHHELD
from tower.core.recent_spend import RecentSpend
from tower.core.repeats import Streak
from tower.core.text import line

_MAKESHIFT_NAME_CHARS = 40
_LONG_COMMAND_S = 100.0
"""A runtime may have moved a command that took longer than this to the background."""


class Call(Struct):
    """A Call is one tool call of a thread, running or ended."""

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
        """Says whether it is certain that no process of this call is still running."""
        if self.ended is None or self.lasting:
            return False
        return not self.command or self.ended - self.started <= _LONG_COMMAND_S


class Life(Struct):
    """A Life is the time from a thread's start to its next end. A thread that is revived has several."""

    start: float
    end: float = inf


class Startup(NamedTuple):
    """A Startup is what a thread's first request took."""

    tokens: int
    cost: float | None


class Gauge(Struct, frozen=True):
    """A Gauge is the current load of some processes, with the highest that has been seen."""

    now: ev.Load
    peak: ev.Load


class Thread(Struct, eq=False):
    """A Thread is one agent, as far as its events have described it. Only the host's model changes one."""

    id: str
    born: float
    runtime: str = ""
    parent: str | None = None
    label: str = ""
    alias: str = ""
    hold_cost: str = ""
    task: str = ""
    likely_task: str = ""
    """This is the task of the spawn call that it was matched to. Among several at once, it may be a sibling's."""
    prompt: str = ""
    """This is the latest prompt."""
    title: str = ""
    cwd: str = ""
    branch: str = ""
    provider: str | None = None
    provider_is_named: bool = False
    default_provider: str | None = None
    model: str | None = None
    woken_by_children: bool = False
    is_stand_in: bool = False
    """A stand-in is the row of a child that has been asked for and has no id yet."""
    is_implied: bool = False
    """It is known only as the parent that other threads name, because its own log is missing."""
    is_session: bool = False
    """It has a parent, but is a session with a process of its own."""
    is_program: bool = False
    """The user's own code drives it. So it may take several steps at once, and may wait for anything between them."""
    spawn_call: str | None = None
    planned_wave: int | None = None

    lives: list[Life] = field(default_factory=list)
    logged_ending: ev.TurnEnded | None = None
    report: ev.EndReported | None = None
    active_at: float = 0.0
    requested_at: float | None = None
    replies: tuple[float, float] = (0.0, 0.0)
    """These are the times at which the last two model replies ended."""
    retry: ev.RequestRetried | None = None
    question: ev.QuestionAsked | None = None
    answered_at: float = 0.0
    """This is when its last question ended."""
    calls: dict[str, Call] = field(default_factory=dict)
    calls_ended: int = 0
    streak: Streak = field(default_factory=Streak)

    tokens: ev.Tokens = field(default_factory=ev.Tokens)
    startup: Startup | None = None
    spent_at: float = 0.0
    cost: float = 0.0
    recent_spend: RecentSpend = field(default_factory=RecentSpend)
    unpriced: bool = False
    cost_doubt: str = ""
    """This says why its cost is only an estimate."""
    context: int | None = None
    context_window: int | None = None
    listed_window: int | None = None
    burn: Burn = field(default_factory=Burn)
    files: dict[str, bool] = field(default_factory=dict)
    """This maps each written path to whether a shell command is the only sign of the write."""
    edited_at: float = 0.0
    refused_writes: tuple[ev.WriteRefused, ...] = ()
    """`protect` refused these writes, and the thread has not written those files since."""
    check: ev.CheckRan | None = None
    inspection: ev.WorkInspected | None = None
    logs: dict[str, ev.LogRead] = field(default_factory=dict)
    growth: Burn = field(default_factory=Burn)
    """This counts the bytes that were added to its logs."""

    process: ev.Process | None = None
    frozen: bool = False
    direct: bool = False
    lost_at: float | None = None
    hooked_at: float | None = None
    client: int | None = None
    """While a person has this session open, this is the pid of the program that shows it."""
    awaited_turn: float | None = None
    """This is the end of the last turn after which the session was left to its user."""
    dismissed_turn: float | None = None
    commands: tuple[str, ...] = ()
    commands_seen_at: float = 0.0
    load: Gauge | None = None
    host_load: Gauge | None = None

    @property
    def name(self) -> str:
        return self.alias or self.label or self._makeshift_name() or self.id[-8:]

    def _makeshift_name(self) -> str:
        """Where the runtime gives no name, a root goes by its folder and a child by the start of its task."""
        if self.parent is None or self.is_implied:
            return line(self.cwd.rpartition("/")[2], 80)
        return "" if self.task == WITHHELD else line(self.task, _MAKESHIFT_NAME_CHARS)

    @property
    def ending(self) -> ev.TurnEnded | None:
        """Returns how its last turn ended: by its own log, or else by a report that is newer than the log."""
        report = self.report
        if self.logged_ending or report is None or report.outcome is None or report.at < self.active_at:
            return self.logged_ending
        if report.if_gone and self.lost_at is None:
            return None
        return ev.TurnEnded(self.id, report.at, report.outcome)

    @property
    def in_turn(self) -> bool:
        """Says whether a turn is open, or the first one is still to come."""
        return self.ending is None and self.lost_at is None and not self.is_implied

    @property
    def is_awaiting_user(self) -> bool:
        """Says whether it has become clear that the session will not go on by itself after its last turn."""
        return self.ending is not None and self.awaited_turn == self.ending.at

    @property
    def is_dismissed(self) -> bool:
        return self.ending is not None and self.dismissed_turn == self.ending.at

    @property
    def is_planned(self) -> bool:
        """Says whether this is a plan or one of its tasks, rather than an agent."""
        return self.planned_wave is not None

    @property
    def heard_at(self) -> float:
        return max(self.active_at, self.hooked_at or 0, self.born)

    @property
    def log_bytes(self) -> int:
        return sum(log.size for log in self.logs.values())

    def copy(self) -> "Thread":
        """Returns a copy whose calls are safe to read off the event loop."""
        return replace(self, calls=dict(self.calls))

    def open_calls(self) -> list[Call]:
        return [call for call in self.calls.values() if call.ended is None] if self.in_turn else []

    @property
    def last_alive_at(self) -> float:
        """Returns the latest time at which it can have been alive, apart from the ends that its log gives."""
        return inf if self.logged_ending or self.in_turn else self.active_at

    @property
    def lifespan(self) -> tuple[int, float, float]:
        """Returns a value that changes whenever `alive_at` may give another answer."""
        return len(self.lives), self.lives[-1].end if self.lives else 0.0, self.last_alive_at

    def alive_at(self, moment: float) -> bool:
        last = self.last_alive_at
        return any(life.start <= moment <= min(life.end, last) for life in self.lives)


# These are tests for `Tree.select`, which knows each test by its identity.


def is_in_turn(thread: Thread) -> bool:
    return thread.in_turn


def is_hosted(thread: Thread) -> bool:
    return thread.process is not None


def has_commands(thread: Thread) -> bool:
    return bool(thread.commands)


def is_planned(thread: Thread) -> bool:
    return thread.is_planned
