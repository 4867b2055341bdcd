"""With these types a limit tells the gate why a ticket must wait, and when to look at it again."""

from collections.abc import Callable, Hashable
from math import inf
from typing import Any, NamedTuple, TypeVar

from tower.core.orders.types import Order
from tower.core.thread import Thread
from tower.core.tickets import Ticket

_Subject = TypeVar("_Subject", bound=Hashable)


class Candidate(NamedTuple):
    """A Candidate is a ticket that is being decided, with what every limit needs to know about it."""

    ticket: Ticket
    asked_at: float
    deadline: float
    thread: Thread
    caller: Thread
    """This is the parent if the ticket is for a spawn, and otherwise the thread itself."""
    orders: list[Order]


class Obstacle(NamedTuple):
    """An Obstacle is the reason why a ticket waits."""

    order: Order | None
    """This is None while the gate only waits a moment to learn something."""
    why: str = ""
    """This is given where there is more to say than the order's name."""
    ends_by_itself: bool = False
    """The wait ends whatever else is held, so the thread may keep its serial locks."""


BRIEF_WAIT = Obstacle(None, ends_by_itself=True)


class Condition(NamedTuple):
    """A Condition is a cheap test that many tickets can wait on together. It returns None once they may go on."""

    check: Callable[[Any], Obstacle | None]
    subject: Hashable


class Wait(NamedTuple):
    """A Wait is a limit's answer that a ticket cannot go yet.

    The ticket is decided again when its own thread or the orders change, when the condition no longer gives an
    obstacle, and at `retry_at`. A limit that depends on anything else must name it in a condition.
    """

    obstacle: Obstacle
    condition: Condition | None = None
    retry_at: float = inf


def wait_while(check: Callable[[_Subject], Obstacle | None], subject: _Subject, retry_at: float = inf) -> Wait | None:
    """Returns a wait that lasts for as long as the check finds an obstacle, or None if it finds none now."""
    obstacle = check(subject)
    return Wait(obstacle, Condition(check, subject), retry_at) if obstacle else None
