"""A thread's request to take a step, and the gate's answers."""

import re
from dataclasses import dataclass
from math import inf
from typing import Literal

from tower.core.events import Event, ToolClass, ToolStarted
from tower.core.orders.types import Order
from tower.core.tree import Tree

Step = Literal["model", "tool", "wait", "spawn"]
"""What a ticket asks for.

model   call the model
tool    run a tool
wait    run a tool that waits for children or for a person, and so needs no slot
spawn   create a child that has no id yet; the ticket belongs to its stand-in
"""

Touch = Literal["read", "edit", "replace"]
"""An edit works on the file as it then is. A replacement does not look at it, and so can lose what is in it."""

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
    embodies: bool = True
    """Of a spawn: the child will not name its parent, so it takes over the stand-in and the slots that this took."""
    caller_waits: bool = True
    """Of a spawn: the caller does nothing more until the child has ended."""
    tool_class: ToolClass | None = None
    summary: str = ""
    files: tuple[tuple[str, Touch], ...] = ()
    """The real path of each file that the call visibly touches."""
    parent_call: str = ""
    """The running call of the same thread that made this one. A nested call uses the slots of its parent."""
    may_outlast: bool = False
    """The command can still be running when its thread takes the next step, and a hook will say when it ends."""

    @property
    def needs_slots(self) -> bool:
        return self.embodies and not self.hides_reply_end if self.step == "spawn" else self.step != "wait"


class Decision(Event, frozen=True):
    ticket: Ticket


class Granted(Decision, frozen=True):
    pass


class Held(Decision, frozen=True):
    """`order` is None while the gate only waits a moment to learn something. `why` is for more than its name."""

    order: Order | None
    why: str = ""
    keeps_floor: bool = False


class Refused(Decision, frozen=True):
    """With `final` the caller stops too; without, only this one call fails."""

    reason: str
    final: bool
