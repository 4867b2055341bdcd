"""This module says whether there is any more to wait for in a target, for `tower wait`."""

from msgspec import Struct

from tower.core.orders.scope import Scope
from tower.core.orders.types import Budget
from tower.core.states import ENDED, may_be_woken
from tower.core.thread import Thread
from tower.core.view.snapshot import Snapshot

_REPLY_LAG_S = 10.0
"""An idle session may take this long to show the turn that a reply starts."""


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
    if derived.is_open and not (thread.is_dismissed or _is_unfinished(thread, snapshot)):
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
        return not thread.is_awaiting_user or _has_a_reply_coming(thread, snapshot)
    return thread.process is not None and may_be_woken(thread, snapshot.tree, snapshot.now)


def _has_a_reply_coming(session: Thread, snapshot: Snapshot) -> bool:
    """A script that tells a session something and then waits means the turn that follows."""
    for message in snapshot.tree.messages.to(session.id):
        at = message.settled_at or message.sent_at
        may_start_turn = message.sender == "operator" and message.state != "undeliverable"
        if may_start_turn and at > session.active_at and snapshot.now - at < _REPLY_LAG_S:
            return True
    return False
