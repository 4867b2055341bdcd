"""A thread's request to take a step, and the gate's answers."""

import re
from dataclasses import dataclass
from math import inf
from typing import Literal

from tower.core.events import Event, ToolStarted
from tower.core.orders import Order
from tower.core.tree import Tree

Step = Literal["model", "tool", "wait", "spawn"]
"""What a ticket asks for.

model   call the model
tool    run a tool
wait    run a tool that waits for children or for a person, and so needs no slot
spawn   create a child that has no id yet; the ticket belongs to its stand-in and takes the child's first slots
"""


_SLEEPS = re.compile(r"\bsleep\s+\d")


def step_of(call: ToolStarted, tree: Tree) -> Step:
    """A parent that sleeps in a shell is polling for its children. If it kept the floor, they would never come."""
    thread = tree.threads.get(call.thread)
    polls = thread and _SLEEPS.search(call.command or "") and any(child.in_turn for child in tree.children(thread))
    return "tool" if call.role == "work" and not polls else "wait"


@dataclass(frozen=True, slots=True, eq=False)
class Ticket:
    thread: str
    step: Step
    at: float
    call: str = ""
    refusable: bool = True
    """Where the runtime ignores a refusal, a killed thread is held instead."""
    deadline: float = inf
    """When the runtime would fail the thread for waiting. The gate lets it go just before."""
    revives: str | None = None
    """Another thread that this step would wake."""
    hides_reply_end: bool = False
    """While this call is open, nothing will show when the reply that made it has ended.

    Such a spawn takes no slots: holding it for the caller's own would deadlock. Its child queues by itself instead.
    """

    @property
    def needs_slots(self) -> bool:
        return self.step != "wait" and not (self.step == "spawn" and self.hides_reply_end)


class Decision(Event, frozen=True):
    ticket: Ticket


class Granted(Decision, frozen=True):
    pass


class Held(Decision, frozen=True):
    """`order` is None for a spawn that only waits for the one before it to be told apart."""

    order: Order | None


class Refused(Decision, frozen=True):
    """With `final` the caller stops too; without, only this one call fails."""

    reason: str
    final: bool
