"""This module derives a thread's state, and the reason for it, from its facts and from what the gate does to it."""

from typing import Annotated, Literal, NamedTuple

from msgspec import Struct

from tower.core.export_policy import ExportContext, ExportPolicy, replaced_by
from tower.core.orders.types import Budget, Order, ToolLimit
from tower.core.text import count, line
from tower.core.thread import Call, Thread
from tower.core.tree import Tree

State = Literal[
    "queued", "running", "waiting", "asking", "retrying", "held", "pausing", "paused", "stopping",
    "done", "failed", "killed", "lost", "stale", "skipped",
]  # fmt: skip
ENDED: frozenset[State] = frozenset({"done", "failed", "killed", "lost", "skipped"})
BRIEF: dict[State, str] = {
    "asking": "ask", "running": "run", "retrying": "retry", "stopping": "stopping", "pausing": "pausing",
    "paused": "paused", "held": "held", "queued": "queued", "failed": "failed", "lost": "lost", "killed": "killed",
    "stale": "stale", "skipped": "skipped", "waiting": "wait", "done": "done",
}  # fmt: skip
"""These short words are in order of interest, since a narrow screen drops the last ones."""

_ENDINGS = {
    "done": "finished", "failed": "failed", "killed": "stopped", "lost": "its process went away in mid-turn",
    "skipped": "not run",
}  # fmt: skip
_WAKE_UP_S = 4.0
"""A runtime may take this long to wake a parent once its child has ended."""


class Status(NamedTuple):
    """A Status is a thread's state, with the reason in words and the time at which it began."""

    state: State
    reason: str
    since: float


def _export_why(why: str, hold: "Hold", context: ExportContext) -> str:
    """A reason can quote a command or a title. Only an approval needs one, which makes the state `asking`."""
    return "a call waits for your approval" if isinstance(hold.order, ToolLimit) else ""


class Hold(Struct, frozen=True, omit_defaults=True):
    """A Hold is a ticket of a thread that waits at the gate. Without an order, it waits only for a moment."""

    order: Order | None
    at: float
    asked_at: float
    why: Annotated[str, ExportPolicy(_export_why)] = ""

    @property
    def awaits_approval(self) -> bool:
        return isinstance(self.order, ToolLimit) and bool(self.why)


class Restraint(Struct, frozen=True, omit_defaults=True):
    """A Restraint is all that the gate does to a thread and that bears on the thread's state."""

    kill: Order | None = None
    pause: Order | None = None
    hold: Hold | None = None
    busy: bool = False
    """A step that the gate granted is still in flight."""
    spent: Annotated[str, replaced_by("at its budget")] = ""
    """This names the budget at which the thread's subtree has paused."""
    spawning: bool = False
    """The gate holds one of the thread's spawn calls."""


FREE = Restraint()


def status(thread: Thread, restraint: Restraint, children: int) -> Status:
    """`children` counts those that have not ended."""
    own = _without_orders(thread, restraint, children)
    hold = restraint.hold
    if own.state in ENDED and not hold:
        return own
    has_stopped = not restraint.busy and (hold is not None or own.state == "waiting")
    if kill := restraint.kill:
        if has_stopped and not children:
            return Status("killed", "held for good: its runtime cannot end it from here", kill.placed_at)
        return Status("stopping", own.reason, kill.placed_at)
    if thread.frozen:
        return Status("paused", "its whole process is frozen", own.since)
    if own.state == "asking":
        return own
    if hold and hold.awaits_approval:
        return Status("asking", hold.why, hold.asked_at)
    if pause := restraint.pause:
        if thread.is_planned and own.state == "running":
            return Status("pausing", f"cannot be held until this command ends: {own.reason}", pause.placed_at)
        if has_stopped:
            return Status("paused", f"by your {pause}", pause.placed_at)
        return Status("pausing", f"after {own.reason}", pause.placed_at)
    if restraint.spent:
        if has_stopped:
            return Status("paused", restraint.spent, own.since)
        return Status("pausing", f"after {own.reason}", own.since)
    if hold and hold.order and not restraint.busy:
        return Status(_held_state(thread, hold.order), hold.why or f"by {hold.order}", hold.at)
    return own


def may_be_woken(thread: Thread, tree: Tree, now: float) -> bool:
    """Says whether a child is likely to start another turn of a thread that has ended one."""
    if not (thread.woken_by_children and thread.ending and thread.ending.outcome == "done"):
        return False
    for child in tree.unsorted_children(thread):
        has_news = child.active_at > thread.active_at and now - child.active_at < _WAKE_UP_S
        if child.in_turn or has_news:
            return True
    return False


def when_open(thread: Thread, ended: Status) -> Status:
    """Returns the status of a session that is open for another prompt, from the one that it would have otherwise."""
    if ended.state == "killed":
        # No kill stands on it, so its turn was interrupted, as by Esc in its own pane.
        return Status("done", "interrupted" if ended.reason == _ENDINGS["killed"] else ended.reason, ended.since)
    answer = thread.ending.answer if thread.ending else ""
    if ended.state != "done" or not answer:
        return ended
    # An answer that asks for something mostly does so in its last line.
    return Status("done", f'"{line(answer.splitlines()[-1], 160)}"', ended.since)


def _held_state(thread: Thread, order: Order) -> State:
    if isinstance(order, Budget):
        return "paused"
    return "held" if thread.tokens.total else "queued"


def _without_orders(thread: Thread, restraint: Restraint, children: int) -> Status:
    """Returns the status that the thread would have if no order stood."""
    ending = thread.ending
    if thread.is_implied and children:
        return Status("waiting", _on_children(children), thread.born)
    if thread.is_implied:
        return Status("done", "its log is missing", thread.born)
    if thread.question and thread.lost_at is None:
        return Status("asking", thread.question.text, thread.question.at)
    if ending and ending.outcome == "done" and children and thread.woken_by_children:
        return Status("waiting", _on_children(children), ending.at)
    if ending:
        rest = f"; {count(children, 'child', 'children')} still at work" if children else ""
        return Status(ending.outcome, (ending.reason or _ENDINGS[ending.outcome]) + rest, ending.at)
    if thread.lost_at is not None:
        if not thread.lives and not thread.is_stand_in:
            return Status("done", "no turn in its log", thread.active_at or thread.born)
        return Status("lost", _ENDINGS["lost"], thread.active_at or thread.born)
    return _in_turn(thread, thread.open_calls(), restraint, children)


def _in_turn(thread: Thread, calls: list[Call], restraint: Restraint, children: int) -> Status:
    latest = {call.role: call for call in calls}
    if call := latest.get("ask"):
        return Status("asking", call.summary, call.started)
    if thread.retry:
        return Status("retrying", thread.retry.error or "the model request is being repeated", thread.retry.at)
    if call := latest.get("work"):
        return Status("running", call.summary, call.started)
    if call := latest.get("wait"):
        return Status("waiting", _on_children(children), call.started)
    if restraint.spawning:
        return Status("waiting", _on_children(children), thread.active_at)
    if not thread.lives and not restraint.busy:
        return Status("queued", "not started", thread.born)
    if thread.is_program and thread.requested_at is None and not restraint.busy:
        if children:
            return Status("waiting", _on_children(children), thread.active_at)
        return Status("running", "between steps", thread.active_at)
    return Status("running", "model reply", thread.requested_at or thread.active_at or thread.born)


def _on_children(number: int) -> str:
    return f"on {count(number, 'child', 'children')}" if number else "on its children"
