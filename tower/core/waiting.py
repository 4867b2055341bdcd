"""This module says whether there is any more to wait for in a target, for `tower wait`."""

from msgspec import Struct

from tower.core.orders.scope import Scope
from tower.core.orders.types import Budget
from tower.core.states import ENDED, may_be_woken
from tower.core.thread import Thread
from tower.core.view.snapshot import Snapshot


class Need(Struct, frozen=True):
    """A Need is a thread that cannot go on without a person, and the reason."""

    thread: str
    label: str
    reason: str
    host: str = ""


def needs(scope: Scope, snapshot: Snapshot) -> list[Need]:
    reasons = ((thread, _need_of(thread, snapshot)) for thread in scope.members(snapshot.tree))
    return [Need(thread.id, thread.name, reason) for thread, reason in reasons if reason]


def _need_of(thread: Thread, snapshot: Snapshot) -> str:
    derived = snapshot.statuses[thread.id]
    state, reason, _ = derived.status
    hold = derived.restraint.hold
    progress = snapshot.wave_progress.get(thread.id)
    if state == "asking":
        return reason
    if progress and progress.asked_at:
        return snapshot.questions[thread.id].text
    if state == "paused" and (derived.restraint.spent or (hold and isinstance(hold.order, Budget))):
        return reason
    if derived.is_open and thread.awaits_user:
        return f"your turn: {reason}"
    return ""


def unfinished(scope: Scope, snapshot: Snapshot) -> int:
    """Counts the threads that have not ended, or that may be about to go on."""
    return sum(_is_unfinished(thread, snapshot) for thread in scope.members(snapshot.tree))


def _is_unfinished(thread: Thread, snapshot: Snapshot) -> bool:
    derived = snapshot.statuses[thread.id]
    if derived.status.state not in ENDED:
        return True
    if derived.is_open:
        return thread.awaited_turn != derived.status.since
    return thread.process is not None and may_be_woken(thread, snapshot.tree, snapshot.now)
