"""What clients ask of the daemon and what it answers: one JSON object a line.

A connection opens with a line of plain text. `hook ...` and `stop` mean the same in every release, so that installed
hooks and `tower daemon stop` reach a daemon of any version. `tower N` is followed by one request of protocol N.
"""

from typing import Literal

import msgspec
from msgspec import Struct

from tower.core.intents import Intent
from tower.core.reviews import Review
from tower.core.views import Detail, Overview, Row, Standing, View

PROTOCOL = 3
GREETING = b"tower %d\n" % PROTOCOL
STOP = b"stop\n"

Action = Literal["kill", "freeze", "thaw", "end", "attach", "detach", "accept", "revert", "recover"]


class Message(Struct, frozen=True, tag=True):
    pass


class Hello(Message, frozen=True):
    pass


class Watch(Message, frozen=True):
    """Answered with updates until the client hangs up."""

    history: bool = False


class Look(Message, frozen=True):
    """Answered with one update, once the logs that it covers have been read."""

    history: bool = False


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
    pass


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


class Welcome(Message, frozen=True):
    pid: int
    folders: tuple[str, ...]
    warning: str


class Update(Message, frozen=True):
    """What differs from the view before. The first holds everything."""

    at: float
    rows: list[Row]
    gone: list[str]
    overview: Overview | None

    @classmethod
    def between(cls, old: View | None, new: View) -> "Update":
        before = old.rows if old else {}
        return cls(
            new.at,
            [row for row in new.rows.values() if before.get(row.id) != row],
            [thread for thread in before if thread not in new.rows],
            None if old and old.overview == new.overview else new.overview,
        )

    def onto(self, old: View | None) -> View:
        rows = (old.rows if old else {}) | {row.id: row for row in self.rows}
        for thread in self.gone:
            del rows[thread]
        return View(self.at, rows, self.overview or (old.overview if old else Overview()))


class Described(Message, frozen=True):
    detail: Detail


class Reviewed(Message, frozen=True):
    review: Review


class Orders(Message, frozen=True):
    standing: list[Standing]


class Said(Message, frozen=True):
    """Prose for the operator. If it is `grave`, it must not be missed."""

    lines: list[str]
    grave: bool = False
    diff: str = ""


class Failed(Message, frozen=True):
    reason: str
    is_report: bool = False


Request = (
    Hello | Watch | Look | Describe | Examine | ListOrders | Give | Answer | Undo | Preview | Perform | Rehook | Flush
)
Reply = Welcome | Update | Described | Reviewed | Orders | Said | Failed

REQUEST: msgspec.json.Decoder[Request] = msgspec.json.Decoder(Request)
REPLY: msgspec.json.Decoder[Reply] = msgspec.json.Decoder(Reply)


def encode(message: Message) -> bytes:
    return msgspec.json.encode(message) + b"\n"
