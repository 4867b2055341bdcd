"""Frozen pictures of a host: all that the screen and `tower ls` ever see."""

from msgspec import Struct

from tower.core.alerts import Alert
from tower.core.conflicts import Conflict
from tower.core.control import Control, Reach
from tower.core.events import QuestionAsked, Tokens
from tower.core.orders import Order
from tower.core.states import State


class File(Struct, frozen=True):
    path: str
    inferred: bool


class Row(Struct, frozen=True):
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


class Standing(Struct, frozen=True):
    """An order, and what it is doing at this moment."""

    order: Order
    target: str
    """The scope as it would be typed now: a queued spawn gets another id when it starts."""
    reaches: int
    holds: int
    in_use: int | None


class Overview(Struct, frozen=True):
    """All of a view but its rows."""

    conflicts: tuple[Conflict, ...] = ()
    alerts: tuple[Alert, ...] = ()
    orders: tuple[Standing, ...] = ()
    reaches: tuple[Reach, ...] = ()
    folders: tuple[str, ...] = ()
    """Where logs were looked for."""
    older: int = 0
    """Swarms left out because they ended too long ago."""
    unread: int = 0
    """Logs still to be read. Until then, totals are lower bounds."""


class View(Struct, frozen=True):
    at: float
    rows: dict[str, Row]
    overview: Overview


class CallView(Struct, frozen=True):
    summary: str
    started: float
    ended: float | None
    result: str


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
