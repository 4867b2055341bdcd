"""Frozen pictures of a host: all that the screen and `tower ls` ever see."""

from collections.abc import Iterable, Mapping
from itertools import compress, filterfalse
from operator import is_not
from typing import Annotated

from msgspec import Struct

from tower.core.alerts.budget_usage import BudgetUsage
from tower.core.alerts.kinds import Alert
from tower.core.alerts.runaway import Disk
from tower.core.conflicts import Conflict
from tower.core.control import Control, HookStatus
from tower.core.events import QuestionAsked, Tokens, ToolClass, Window
from tower.core.export_policy import Public, replaced_by
from tower.core.orders.types import Order
from tower.core.states import State
from tower.core.text import age
from tower.core.thread import Gauge
from tower.core.verdicts import Verdict
from tower.core.view.fanout import Fanout


class File(Struct, frozen=True, gc=False):
    path: str
    inferred: bool


class Row(Struct, frozen=True, gc=False):
    """One thread. Figures are its own; a subtree's are summed by whoever draws it."""

    id: str
    parent: str | None
    spawn_call: str | None
    """The id that its row had while it was a queued spawn."""
    runtime: str
    label: str
    cwd: str
    model: str | None
    born: float
    state: State
    unread: bool
    """Nothing is known of it yet but its place in the tree, so its state is only a stopgap."""
    reason: str
    since: float
    control: Control
    control_reason: str
    tokens: Tokens
    burn: tuple[int, ...]
    cost: float | None
    """None unless all of its spend has a known price."""
    context: int | None
    context_window: int | None
    files: tuple[File, ...]
    log_bytes: int
    skipped_lines: int
    pid: int | None
    frozen: bool
    log_growth: int
    """Bytes in the last minute."""
    verdicts: tuple[Verdict, ...]
    wave: int | None
    fanout: Fanout | None
    load: Gauge | None
    """Of its own commands, once one has been seen."""
    host_load: Gauge | None
    """On a root: of the process that hosts the swarm, with everything below it."""
    host: str = ""
    """Empty in a view of one host."""


class OrderStatus(Struct, frozen=True):
    """An order, and what it is doing at this moment."""

    order: Order
    target: Public
    """The scope as it would be typed now: a queued spawn gets another id when it starts."""
    reaches: int
    holds: int
    in_use: int | None
    limit: int | None
    """As it is now, which under `auto` is not the order's own."""
    note: Annotated[str, replaced_by("reason not exported")]
    """Why an automatic limit last moved, or that the order's hours have not come."""
    active: bool = True
    host: str = ""


class HostLink(Struct, frozen=True):
    host: str
    trouble: str = ""
    is_up: bool = True
    heard_at: float | None = None
    """Of a link that was up and is down."""
    remedy: str = ""
    """What the key that reconnects would do, if the link will not come back by itself."""

    @property
    def is_connecting(self) -> bool:
        return not (self.is_up or self.trouble)


class PlanUse(Struct, frozen=True):
    provider: str
    windows: tuple[Window, ...]

    def describe(self, now: float) -> str:
        fullest = max(self.windows, key=lambda window: window.percent)
        shares = (f"{w.percent:.0f}%{f' of {age(60 * w.minutes)}' if w.minutes else ''}" for w in self.windows)
        resets = f", resets in {age(fullest.resets_at - now)}" if fullest.resets_at else ""
        return f"{self.provider} plan {', '.join(shares)}{resets}"


class Overview(Struct, frozen=True):
    """All of a view but its rows."""

    conflicts: tuple[Conflict, ...] = ()
    alerts: tuple[Alert, ...] = ()
    orders: tuple[OrderStatus, ...] = ()
    allowances: tuple[BudgetUsage, ...] = ()
    plans: tuple[PlanUse, ...] = ()
    disks: tuple[Disk, ...] = ()
    reaches: tuple[HookStatus, ...] = ()
    folders: tuple[str, ...] = ()
    """Where logs were looked for."""
    older: int = 0
    """Swarms left out because they ended too long ago."""
    unread: int = 0
    """Logs still to be read. Until then, totals are lower bounds."""
    progress: float | None = None
    """Of that reading, from 0 to 1, where it is long enough to show."""
    hosts: tuple[HostLink, ...] = ()
    """Empty in a view of one host."""


class Rows(dict[str, Row]):
    """Rows that know in which ids they differ from the ones before, which saves comparing thousands."""

    __slots__ = ("_before", "_changed", "_token")

    def __init__(self, rows: Mapping[str, Row], before: Mapping[str, Row] | None = None, changed: Iterable[str] = ()):
        super().__init__(rows)
        self._token: object = object()
        self._before, self._changed = before._token if isinstance(before, Rows) else None, list(changed)


def differing(old: Mapping[str, Row], new: Mapping[str, Row]) -> list[str]:
    """The ids that have come, gone or got another row object."""
    if isinstance(old, Rows) and isinstance(new, Rows) and new._before is old._token:
        return [name for name in new._changed if old.get(name) is not new.get(name)]
    return [*compress(new, map(is_not, map(old.get, new), new.values())), *filterfalse(new.__contains__, old)]


class View(Struct, frozen=True):
    at: float
    rows: dict[str, Row]
    overview: Overview


class CallView(Struct, frozen=True):
    summary: str
    started: float
    ended: float | None
    result: str
    tool_class: ToolClass | None


class Detail(Struct, frozen=True):
    """The longer texts of one thread, fetched only when it is selected."""

    thread: str
    task: str
    calls: tuple[CallView, ...]
    answer: str
    error: str
    question: QuestionAsked | None
    """One that tower can answer."""
    logs: tuple[str, ...]
    commands: tuple[str, ...]
    startup: str
    """What it costs to start its children."""
