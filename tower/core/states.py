"""A thread's state and the reason for it, derived from its facts and from what the gate is doing to it."""

from typing import Annotated, Literal, NamedTuple

from msgspec import Struct

from tower.core.export_policy import ExportContext, ExportPolicy, replaced_by
from tower.core.orders.types import Order
from tower.core.text import count
from tower.core.thread import Call, Thread
from tower.core.tickets import Held

State = Literal[
    "queued", "running", "waiting", "asking", "retrying", "held", "pausing", "paused", "stopping",
    "done", "failed", "killed", "lost", "stale",
]  # fmt: skip
ENDED: frozenset[State] = frozenset({"done", "failed", "killed", "lost"})
BRIEF: dict[State, str] = {
    "asking": "ask", "running": "run", "retrying": "retry", "stopping": "stopping", "pausing": "pausing",
    "paused": "paused", "held": "held", "queued": "queued", "failed": "failed", "lost": "lost", "killed": "killed",
    "stale": "stale", "waiting": "wait", "done": "done",
}  # fmt: skip
"""In order of interest, since a narrow screen drops the last."""


class Status(NamedTuple):
    state: State
    reason: str
    since: float


def _export_why(why: str, hold: "Hold", context: ExportContext) -> str:
    """A reason can quote a command or a title. Only an approval needs one, which makes the state `asking`."""
    return "a call waits for your approval" if hold.order and hold.order.kind == "tools" else ""


class Hold(Struct, frozen=True, omit_defaults=True):
    order: Order | None
    at: float
    asked_at: float
    why: Annotated[str, ExportPolicy(_export_why)] = ""

    @classmethod
    def of(cls, held: Held) -> "Hold":
        return cls(held.order, held.at, held.ticket.at, held.why)


class Restraint(Struct, frozen=True, omit_defaults=True):
    """What the gate is doing to a thread."""

    kill: Order | None = None
    pause: Order | None = None
    hold: Hold | None = None
    busy: bool = False
    """A step that the gate granted is still in flight."""
    spent: Annotated[str, replaced_by("at its budget")] = ""
    """Names the budget at which its scope has paused."""
    spawning: bool = False
    """The gate holds a spawn of its."""


FREE = Restraint()


def status(thread: Thread, around: Restraint, children: int) -> Status:
    """`children` are those that have not ended."""
    own = _unordered(thread, around, children)
    if own.state in ENDED and not around.hold:
        return own
    idle = not around.busy and (around.hold is not None or own.state == "waiting")
    if kill := around.kill:
        if idle and not children:
            return Status("killed", "held for good: its runtime cannot end it from here", kill.placed_at)
        return Status("stopping", own.reason, kill.placed_at)
    if thread.frozen:
        return Status("paused", "its whole process is frozen", own.since)
    if own.state == "asking":
        return own
    hold = around.hold
    if hold and hold.order and hold.order.kind == "tools" and hold.why:
        return Status("asking", hold.why, hold.asked_at)
    if pause := around.pause:
        if idle:
            return Status("paused", f"by your {pause}", pause.placed_at)
        return Status("pausing", f"after {own.reason}", pause.placed_at)
    if around.spent:
        return (
            Status("paused", around.spent, own.since) if idle else Status("pausing", f"after {own.reason}", own.since)
        )
    if hold and hold.order and not around.busy:
        state: State = "paused" if hold.order.kind == "budget" else "held" if thread.tokens.total else "queued"
        return Status(state, hold.why or f"by {hold.order}", hold.at)
    return own


def _unordered(thread: Thread, around: Restraint, children: int) -> Status:
    """The state that the thread would have if no order stood."""
    ending = thread.ending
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
    return _in_turn(thread, thread.open_calls(), around, children)


def _in_turn(thread: Thread, calls: list[Call], around: Restraint, children: int) -> Status:
    latest = {call.role: call for call in calls}
    if call := latest.get("ask"):
        return Status("asking", call.summary, call.started)
    if thread.retry:
        return Status("retrying", thread.retry.error or "the model request is being repeated", thread.retry.at)
    if call := latest.get("work"):
        return Status("running", call.summary, call.started)
    if call := latest.get("wait"):
        return Status("waiting", _on_children(children), call.started)
    if around.spawning:
        return Status("waiting", _on_children(children), thread.active_at)
    if not thread.lives and not around.busy:
        return Status("queued", "not started", thread.born)
    return Status("running", "model reply", thread.requested_at or thread.active_at or thread.born)


def _on_children(number: int) -> str:
    return f"on {count(number, 'child', 'children')}" if number else "on its children"


_ENDINGS = {"done": "finished", "failed": "failed", "killed": "stopped", "lost": "its process went away in mid-turn"}
