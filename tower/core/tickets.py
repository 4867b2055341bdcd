"""This module defines a thread's request to take a step, and the gate's answers to it."""

import re
from collections.abc import Mapping
from math import inf
from typing import Literal

from msgspec import Struct, field

from tower.core.events import ToolClass, ToolStarted
from tower.core.statements import Statement
from tower.core.tree import Tree

KILLED = "stopped by the operator in tower"
"""An agent is given these words as the reason for a kill."""

Step = Literal["model", "tool", "wait", "spawn"]
"""A Step is what a ticket asks for.

model   call the model
tool    run a tool
wait    run a tool that waits for children or for a person, and so needs no slot
spawn   create a child that has no id yet; the ticket belongs to its stand-in
"""

Touch = Literal["read", "edit", "replace"]
"""An edit works on the file as it then is. A replacement does not look at it, and so can lose what is in it."""

_SLEEP_COMMAND = re.compile(r"\bsleep\s+\d")


def step_of(call: ToolStarted, tree: Tree) -> Step:
    """Returns the kind of step that a tool call is.

    A parent that sleeps in a shell is polling for its children. If it kept a serial lock, they could never run.
    """
    if call.role != "work":
        return "wait"
    thread = tree.threads.get(call.thread)
    if thread and _SLEEP_COMMAND.search(call.command or ""):
        return "wait" if any(child.in_turn for child in tree.unsorted_children(thread)) else "tool"
    return "tool"


class Ticket(Struct, frozen=True, eq=False):
    """A Ticket is a thread's request to take one step. Two tickets are the same only if they are the same object."""

    thread: str
    step: Step
    at: float
    call: str = ""
    refusable: bool = True
    """Where the runtime ignores a refusal, a killed thread is held instead."""
    refusal_ends_thread: bool = True
    """Where a refusal only fails this call and the thread goes back to its model, a killed thread is held instead."""
    deadline: float = inf
    """The gate lets the ticket go at this time, just before the runtime would fail the thread for waiting."""
    revives: str | None = None
    """This is another thread that the step would wake."""
    hides_reply_end: bool = False
    """While this call is open, nothing will show when the reply that made it has ended.

    Such a spawn takes no slots, since it would wait for its own caller's. Its child queues by itself instead.
    """
    hides_denial: bool = False
    """If something else denies a call of this thread, only a log that has the call's reply will show it."""
    replaces_stand_in: bool = True
    """The child of this spawn will not name its parent, so it takes over the stand-in and the stand-in's slots."""
    caller_waits: bool = True
    """The caller of this spawn does nothing more until the child has ended."""
    tool_class: ToolClass | None = None
    summary: str = ""
    files: tuple[tuple[str, Touch], ...] = ()
    """These are the real paths of the files that the call visibly touches."""
    statements: Mapping[str, Statement] = field(default_factory=dict)
    """This is what the call says that it will do to each file that it writes."""
    command_folder: str = ""
    """If the call runs a command, this is where."""
    parent_call: str = ""
    """This is the running call of the same thread that made this one. A call never waits for its parent's slot."""
    follows_call: str = ""
    """This call of the same thread was granted, but cannot start before this one is. So the two share a slot."""
    is_for_prompt: bool = False
    """Another tool's hook may still block the prompt. If it does not, the log will show the start of a turn."""
    may_outlast: bool = False
    """The command can still be running when its thread takes the next step, and a hook will say when it ends."""
    has_begun: bool = False
    """The step began before the gate could be asked. It is granted whatever stands, so that it is counted."""
    provider: str = ""
    model: str = ""
    """A program's request may name these two, since its thread may be calling other models at the same time."""

    @property
    def shares_slot_with(self) -> str:
        return self.parent_call or self.follows_call

    @property
    def needs_slots(self) -> bool:
        if self.step == "spawn":
            return self.replaces_stand_in and not self.hides_reply_end
        return self.step != "wait"


class Granted(Struct, frozen=True):
    """Granted is the decision that a ticket may go on. The ticket then holds a lease on the slots that it needs."""

    ticket: Ticket


class Dismissed(Struct, frozen=True):
    """Dismissed is the decision on a ticket whose thread or spawn is gone. Its hook is let go, and it gets no lease."""

    ticket: Ticket


class Refused(Struct, frozen=True):
    """Refused is the decision that a ticket may not go on.

    With `final` the caller stops too. Without it, only this one call fails.
    """

    ticket: Ticket
    reason: str
    final: bool
    advice: str = ""
    """For a kill, this is what the thread's parent is to be told."""


Decision = Granted | Dismissed | Refused
"""Each ticket gets one decision, unless it is withdrawn first. Until then it is held."""
