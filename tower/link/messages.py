"""What clients ask of the daemon and what it answers: one JSON object a line.

A connection opens with a line of plain text. `hook ...`, `status` and `stop` mean the same in every release, so that
hooks and those commands reach a daemon of any version. `tower N` is followed by one request of protocol N.
"""

from typing import Literal, NoReturn, Self

import msgspec
from msgspec import Struct

from tower.core.errors import TowerError
from tower.core.orders.resolve import Intent
from tower.core.orders.targets import UnknownTarget
from tower.core.replay.summaries import Summary
from tower.core.text import harmless
from tower.core.view.review import Review
from tower.core.view.types import Detail, OrderStatus, Overview, Row, Rows, View, differing

PROTOCOL = 4
GREETING = b"tower %d\n" % PROTOCOL
STOP, STATUS = b"stop\n", b"status\n"

Action = Literal["kill", "freeze", "thaw", "end", "attach", "detach", "accept", "revert", "recover"]


class Message(Struct, frozen=True, tag=True):
    def or_raise(self) -> Self:
        return self


class Hello(Message, frozen=True):
    pass


class Watch(Message, frozen=True):
    """Answered with updates until the client hangs up."""

    history: bool = False


class Look(Message, frozen=True):
    """Answered with one update, once the logs that it covers have been read. With `at`, it is of that time."""

    history: bool = False
    at: float | None = None


class Locate(Message, frozen=True):
    """Fails unless this host has the thread."""

    target: str


class Describe(Message, frozen=True):
    thread: str


class Examine(Message, frozen=True):
    """`alone` leaves out the descendants."""

    target: str
    alone: bool = False


class ListOrders(Message, frozen=True):
    pass


class Give(Message, frozen=True):
    intent: Intent


class Answer(Message, frozen=True):
    thread: str
    answers: list[str]
    ref: str | None = None


class Undo(Message, frozen=True):
    change_id: str = ""


class Preview(Message, frozen=True):
    """What an action would hit, for the operator to confirm."""

    action: Action
    target: str = ""


class Perform(Message, frozen=True):
    action: Action
    target: str = ""
    seconds: float | None = None


class Rehook(Message, frozen=True):
    """Hooks were installed or removed by another process."""


class Flush(Message, frozen=True):
    """Answered once the recordings hold all that has happened."""


# A daemon takes none of the next six. They are for a host as a whole.


class Visit(Message, frozen=True):
    """Go to the terminal of this process. `host` is the name of a remote one, which can only say where that is."""

    thread: str
    pid: int
    folder: str
    host: str = ""


class ListSwarms(Message, frozen=True):
    """Answered with a list each time that more of its figures are known."""


class Recall(Message, frozen=True):
    target: str


class Ping(Message, frozen=True):
    pass


class Run(Message, frozen=True):
    """A command line of tower's. `host` is the name by which it is to call its machine."""

    host: str
    words: list[str]


class Typed(Message, frozen=True):
    """For the command that is running. With no text, its input has ended."""

    text: str


class Welcome(Message, frozen=True):
    pid: int
    folders: tuple[str, ...]
    warning: str
    protocol: int | None = None
    """This is the daemon's own protocol, which may be newer than the client's. Daemons before protocol 4 omit it."""


class Update(Message, frozen=True):
    """What differs from the view before. The first holds everything."""

    at: float
    rows: list[Row]
    gone: list[str]
    overview: Overview | None

    @classmethod
    def between(cls, old: View | None, new: View) -> "Update":
        before = old.rows if old else {}
        names = differing(before, new.rows)
        return cls(
            new.at,
            [new.rows[name] for name in names if name in new.rows and before.get(name) != new.rows[name]],
            [name for name in names if name not in new.rows],
            None if old and old.overview == new.overview else new.overview,
        )

    def onto(self, old: View | None) -> View:
        if old and not (self.rows or self.gone):
            return View(self.at, old.rows, self.overview or old.overview)
        before, changed = old.rows if old else {}, {row.id: row for row in self.rows}
        rows = Rows(before, before, [*changed, *self.gone])
        rows.update(changed)
        for thread in self.gone:
            del rows[thread]
        return View(self.at, rows, self.overview or (old.overview if old else Overview()))


class Described(Message, frozen=True):
    detail: Detail


class Reviewed(Message, frozen=True):
    review: Review
    missed: list[str] = []
    """Why each host that is not in it is not."""


class Orders(Message, frozen=True):
    standing: list[OrderStatus]
    enforced: bool = True
    missed: list[str] = []


class Said(Message, frozen=True):
    """Prose for the operator. If it is `grave`, it must not be missed."""

    lines: list[str]
    grave: bool = False
    diff: str = ""
    change_id: str = ""
    """This names the undoable change that the host recorded. It is empty if the request recorded none."""


class Visited(Message, frozen=True):
    words: str
    is_covered: bool = False
    """Tower is in a popup, and so in the way."""


class Listed(Message, frozen=True):
    swarms: list[Summary]


class Recorded(Message, frozen=True):
    data: bytes
    """As in an export."""


class Pong(Message, frozen=True):
    at: float


class Printed(Message, frozen=True):
    text: str
    is_error: bool


class Exited(Message, frozen=True):
    status: int


class Failed(Message, frozen=True):
    reason: str
    is_report: bool = False
    is_unknown_target: bool = False

    @classmethod
    def of(cls, error: TowerError) -> "Failed":
        return cls(harmless(str(error)), error.is_report, isinstance(error, UnknownTarget))

    def or_raise(self) -> NoReturn:
        raise (UnknownTarget if self.is_unknown_target else TowerError)(self.reason, self.is_report)


Request = (
    Hello | Watch | Look | Locate | Describe | Examine | ListOrders | Give | Answer | Undo | Preview | Perform | Rehook
    | Flush | Visit | ListSwarms | Recall | Ping | Run | Typed
)  # fmt: skip
Reply = (
    Welcome | Update | Described | Reviewed | Orders | Said | Visited | Listed | Recorded | Pong | Printed | Exited
    | Failed
)  # fmt: skip

REQUEST: msgspec.json.Decoder[Request] = msgspec.json.Decoder(Request)
REPLY: msgspec.json.Decoder[Reply] = msgspec.json.Decoder(Reply)


def encode(message: Message) -> bytes:
    return msgspec.json.encode(message) + b"\n"


def is_control(request: Request) -> bool:
    return isinstance(request, Give | Answer | Undo | Perform)


def is_undoable(request: Request) -> bool:
    return isinstance(request, Give) or (
        isinstance(request, Perform) and request.action in ("kill", "accept", "revert", "recover")
    )
