"""This module tells each session's own pane what tower is doing to it, where the runtime can show that."""

import asyncio
import time

from tower.core.text import line
from tower.core.thread import Thread
from tower.core.view.snapshot import Snapshot
from tower.host.monitor import Monitor
from tower.runtimes.base import PANE_NOTICE_LIFE_S, PaneNotice

_SHORTEST_HOLD_S = 1.0
"""Under a throttle most steps wait for a moment. To show each would only make the pane flicker."""


class PaneNotifier:
    """A PaneNotifier renews the notice of each session that is held or has a reply waiting.

    A notice expires by itself, so none outlives a daemon that has crashed.
    """

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._shown: dict[Thread, tuple[PaneNotice, float]] = {}

    def has_work(self) -> bool:
        model = self._monitor.model
        return bool(self._shown or model.has_waiting_tickets() or model.messages.waiting())

    async def update(self) -> None:
        if not self.has_work():
            return
        await self._monitor.prepare(for_view=False)
        wanted = _notices(self._monitor.snapshot(), self._monitor.model.blocked_threads())
        now = time.monotonic()
        due = {session: PaneNotice() for session in self._shown.keys() - wanted.keys()}
        for session in due:
            del self._shown[session]
        for session, notice in wanted.items():
            shown, shown_at = self._shown.get(session, (None, now))
            if notice != shown or now - shown_at > PANE_NOTICE_LIFE_S / 2:
                self._shown[session] = notice, now
                due[session] = notice
        runtimes = self._monitor.runtimes
        await asyncio.gather(*(runtimes[session.runtime].show(session, notice) for session, notice in due.items()))


def _notices(snapshot: Snapshot, blocked: set[str]) -> dict[Thread, PaneNotice]:
    tree = snapshot.tree
    held: dict[Thread, list[Thread]] = {}
    for caller in filter(None, map(tree.threads.get, sorted(blocked))):
        if caller.is_program:
            continue
        # A spawn is held under its stand-in, and not under its caller.
        for thread in [caller, *(child for child in tree.unsorted_children(caller) if child.is_stand_in)]:
            hold = snapshot.statuses[thread.id].at_gate.hold
            if hold and hold.order and snapshot.now - hold.asked_at >= _SHORTEST_HOLD_S:
                held.setdefault(tree.session(thread), []).append(thread)
    notices = {session: PaneNotice(_words(session, threads, snapshot)) for session, threads in held.items()}
    for message in tree.messages.waiting():
        session = tree.threads.get(message.thread)
        if session and session.client is not None and not session.in_turn and message.sender == "operator":
            notices[session] = notices.get(session, PaneNotice())._replace(has_reply=True)
    return {session: notice for session, notice in notices.items() if session.process and not session.frozen}


def _words(session: Thread, held: list[Thread], snapshot: Snapshot) -> str:
    first = session if session in held else held[0]
    hold = snapshot.statuses[first.id].at_gate.hold
    assert hold
    who = "this session" if first is session else first.name
    others = f" and {len(held) - 1} more" if len(held) > 1 else ""
    return line(f"tower holds {who}{others}: {hold.why or hold.order}")
