"""These types make up a view, which is all that the screen and `tower ls` ever see of a host."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import compress, filterfalse
from operator import is_not
from typing import Annotated

from msgspec import Struct

from tower.core.alerts.budget_usage import BudgetUsage
from tower.core.alerts.kinds import Alert
from tower.core.alerts.runaway import Disk
from tower.core.conflicts import Conflict
from tower.core.control import Control, HookStatus
from tower.core.events import PlanUsed, QuestionAsked, Tokens, ToolClass, Window
from tower.core.export_policy import Public, replaced_by
from tower.core.messages import AgentMessage
from tower.core.orders.types import Order
from tower.core.states import State
from tower.core.text import age
from tower.core.thread import Gauge
from tower.core.verdicts import Verdict
from tower.core.view.fanout import Fanout


class File(Struct, frozen=True, gc=False, array_like=True):
    """A File is a path that a thread wrote. It is inferred if a shell command is the only sign of the write."""

    path: str
    inferred: bool


class Row(Struct, frozen=True, gc=False, omit_defaults=True, array_like=True):
    """A Row is one thread. Its figures are its own, and whoever draws a subtree adds them up.

    It is encoded without the names of its fields, which would be over a third of a large view.
    """

    id: str
    parent: str | None
    spawn_call: str | None
    """This is the id that the row had while it was a queued spawn."""
    runtime: str
    label: str
    cwd: str
    model: str | None
    born: float
    state: State
    unread: bool
    """Nothing is known of it yet but its place in the tree, so its state is only a guess."""
    reason: str
    since: float
    control: Control
    control_reason: str
    tokens: Tokens
    burn: tuple[int, ...]
    cost: float | None
    """This is None unless all of its tokens have a known price."""
    context: int | None
    context_window: int | None
    files: tuple[File, ...]
    log_bytes: int
    skipped_lines: int
    pid: int | None
    frozen: bool
    log_growth: int
    """Its logs grew by this many bytes in the last minute."""
    verdicts: tuple[Verdict, ...]
    wave: int | None
    fanout: Fanout | None
    load: Gauge | None
    """This is the load of its own commands, once one has been seen."""
    host_load: Gauge | None
    """A root has the load of the process that runs the swarm, with every process below it."""
    host: str = ""
    """This is empty in a view of one host."""
    title: str = ""
    """This is the runtime's own name for the session, if it has given one."""
    branch: str = ""
    prompt: str = ""
    """This is the start of the latest prompt."""
    cost_doubt: str = ""
    """This says why its cost is only an estimate."""
    first_prompt: str = ""
    """A root has the start of its first prompt here, unless that is also the latest."""
    answer: str = ""
    """A root whose turn has ended has the start of its answer here, or of the error."""
    active_at: float = 0.0
    """This is when it last did something, which may be to end."""
    is_open: bool = False
    """It is a session that has ended its turn, and that a person can give another prompt."""
    is_your_turn: bool = False
    """It is open, and the operator has not dismissed its last turn."""
    client: int | None = None
    """This is the pid of the program in which a person has the session open."""
    waiting_messages: int = 0
    """This many messages have yet to reach it. A replay leaves it at 0."""

    @property
    def caption(self) -> str:
        """This is the label, to which a session adds its title or else the start of its latest prompt."""
        about = "" if self.parent else self.title or self.prompt
        return self.label if about[:40] in self.label else f"{self.label}: {about}"

    @property
    def state_word(self) -> str:
        """This is the state as people are shown it, which tells an open session from one that has exited."""
        if self.state == "done" and self.is_open:
            return "your turn" if self.is_your_turn else "idle"
        return self.state


class OrderStatus(Struct, frozen=True):
    """An OrderStatus is an order together with what it is doing at this moment."""

    order: Order
    target: Public
    """This is the scope as it would be typed now. A queued spawn gets another id when it starts."""
    reaches: int
    holds: int
    in_use: int | None
    limit: int | None
    """This is the current limit, which under `auto` is not in the order itself."""
    note: Annotated[str, replaced_by("reason not exported")]
    """This says why an automatic limit last moved, or that the order's hours have not come."""
    active: bool = True
    host: str = ""

    @classmethod
    def unenforced(cls, order: Order, target: str) -> "OrderStatus":
        """Returns the status of an order that is doing nothing, as when no daemon runs."""
        return cls(order, target, 0, 0, None, order.fixed_limit, "")


class HostLink(Struct, frozen=True):
    """A HostLink is the state of the connection to one host."""

    host: str
    trouble: str = ""
    is_up: bool = True
    heard_at: float | None = None
    """If the link was up and is down, this is when the host was last heard."""
    remedy: str = ""
    """This says what the key that reconnects would do, if the link will not come back by itself."""

    @property
    def is_connecting(self) -> bool:
        return not (self.is_up or self.trouble)


class SubscriptionUsage(Struct, frozen=True):
    """A SubscriptionUsage says how much of a provider's subscription has been used."""

    provider: str
    windows: tuple[Window, ...]
    runs_out_at: float | None = None
    """At the present pace, it is used up or reaches the user's limit at this time, which is before its reset."""

    @classmethod
    def current(cls, reports: Mapping[str, PlanUsed], now: float) -> Iterator["SubscriptionUsage"]:
        """Takes each provider's last report. A window that has been reset since it was logged is left out."""
        for provider, usage in reports.items():
            if current := tuple(window for window in usage.windows if usage.end_of(window) > now):
                yield cls(provider, current)

    def describe(self, now: float) -> str:
        fullest = max(self.windows, key=lambda window: window.percent)
        shares = []
        for window in self.windows:
            period = f" of {age(60 * window.minutes)}" if window.minutes else ""
            shares.append(f"{window.percent:.0f}%{period}")
        resets = f", resets in {age(fullest.resets_at - now)}" if fullest.resets_at else ""
        runs_out = f", runs out in {age(max(self.runs_out_at - now, 60))}" if self.runs_out_at else ""
        return f"{self.provider} plan {', '.join(shares)}{runs_out}{resets}"


class Overview(Struct, frozen=True):
    """An Overview is all of a view but its rows."""

    conflicts: tuple[Conflict, ...] = ()
    alerts: tuple[Alert, ...] = ()
    orders: tuple[OrderStatus, ...] = ()
    budgets: tuple[BudgetUsage, ...] = ()
    subscriptions: tuple[SubscriptionUsage, ...] = ()
    disks: tuple[Disk, ...] = ()
    hooks: tuple[HookStatus, ...] = ()
    folders: tuple[str, ...] = ()
    """Logs were looked for in these folders."""
    older: int = 0
    """This many swarms are left out because they ended too long ago."""
    unread: int = 0
    """This many logs are still to be read. Until then, totals are lower bounds."""
    progress: float | None = None
    """This says how far that reading has come, from 0 to 1, if it is long enough to show."""
    hosts: tuple[HostLink, ...] = ()
    """This is empty in a view of one host."""


class Rows(dict[str, Row]):
    """Rows are a view's rows by id. They know which ids differ from the rows before, so none need be compared."""

    __slots__ = ("_before", "_changed", "_token")

    def __init__(self, rows: Mapping[str, Row], before: Mapping[str, Row] | None = None, changed: Iterable[str] = ()):
        super().__init__(rows)
        self._token: object = object()
        self._before = before._token if isinstance(before, Rows) else None
        self._changed = list(changed)


def differing(old: Mapping[str, Row], new: Mapping[str, Row]) -> list[str]:
    """Returns the ids that have come, gone or got another row object."""
    if isinstance(old, Rows) and isinstance(new, Rows) and new._before is old._token:
        return [name for name in new._changed if old.get(name) is not new.get(name)]
    # These are iterators of the standard library because a loop over thousands of rows would delay a key.
    is_replaced = map(is_not, map(old.get, new), new.values())
    gone = filterfalse(new.__contains__, old)
    return [*compress(new, is_replaced), *gone]


class View(Struct, frozen=True):
    """A View is one or more hosts at one moment, ready to be drawn."""

    at: float
    rows: dict[str, Row]
    overview: Overview


class CallView(Struct, frozen=True):
    """A CallView is one tool call as the page of its thread lists it."""

    summary: str
    started: float
    ended: float | None
    result: str
    tool_class: ToolClass | None


class Detail(Struct, frozen=True):
    """A Detail holds the longer texts of one thread. It is fetched only when the thread is selected."""

    thread: str
    task: str
    calls: tuple[CallView, ...]
    answer: str
    error: str
    question: QuestionAsked | None
    """This is a question that tower can answer."""
    logs: tuple[str, ...]
    commands: tuple[str, ...]
    startup: str
    """This says what it costs to start its children."""
    prompt: str = ""
    """This is the latest prompt, if there has been another since the task."""
    messages: tuple[AgentMessage, ...] = ()
