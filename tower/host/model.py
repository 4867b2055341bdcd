"""The model holds the state of one host, and one method changes it. It reads no clock and does no I/O."""

from collections.abc import Collection, Sequence
from typing import assert_never

from msgspec.structs import replace

from tower.core.changes import Cursor
from tower.core.effects import Effect, RecordEvent
from tower.core.events import Event
from tower.core.gate import report, sharing
from tower.core.gate.gate import Gate
from tower.core.messages import Mailbox
from tower.core.orders.types import Order
from tower.core.sharing import SharedNeeds
from tower.core.thread import Thread
from tower.core.tree import Tree
from tower.core.tree_writer import TreeWriter
from tower.core.view.snapshot import Snapshot, Surroundings
from tower.host import changes
from tower.host.changes import Change
from tower.host.status import StatusTracker


class ReadOnlyModel:
    """A ReadOnlyModel is the side of a HostModel that answers questions. Nothing in it changes the tree or the gate."""

    def __init__(self) -> None:
        self._tree = TreeWriter()
        self._gate = Gate(self._tree)
        self._tracker = StatusTracker(self._tree, self._gate)

    @property
    def tree(self) -> Tree:
        return self._tree

    @property
    def messages(self) -> Mailbox:
        return self._tree.messages

    @property
    def orders(self) -> Sequence[Order]:
        return self._gate.orders.standing

    def snapshot(self, surroundings: Surroundings, now: float) -> Snapshot:
        return self._tracker.snapshot(surroundings, now)

    def prepare_snapshot(self, surroundings: Surroundings, now: float, most: int) -> bool:
        """Derives the status of at most so many threads ahead of the next snapshot. Returns True if more are left."""
        return self._tracker.advance(surroundings, now, most)

    def status_cursor(self) -> Cursor:
        """Returns a cursor that reports each thread whose status may differ between two snapshots."""
        return self._tracker.changes.cursor()

    def shared_needs(self) -> SharedNeeds:
        return sharing.needs(self._gate)

    def has_waiting_tickets(self) -> bool:
        return bool(self._gate.queue)

    def blocked_threads(self) -> set[str]:
        """Returns the threads that wait in a hook."""
        return self._gate.queue.callers()

    def hold_warning(self, thread: Thread) -> str:
        """Says why the thread's next step will or may be held. It is empty if no order can hold that."""
        return report.hold_warning(self._gate, thread)

    def threads_in_model_step(self) -> list[str]:
        return [name for name, lease in self._gate.leases.by_thread.items() if lease.model is not None]

    def threads_with_tool_slots(self) -> list[str]:
        return [name for name, lease in self._gate.leases.by_thread.items() if lease.slots]


class HostModel(ReadOnlyModel):
    """A HostModel is all that tower knows of one machine, and the only writer of its tree and its gate.

    The daemon, `tower ls`, replay and the simulation in the tests all drive it through `apply`.
    """

    def __init__(self, has_gate: bool = True) -> None:
        """Replay needs no gate, because a recording holds what the gate did. It then passes no ticket and no order."""
        super().__init__()
        self._has_gate = has_gate
        self._effects: list[Effect] = []

    def apply(self, change: Change, now: float) -> list[Effect]:
        """Applies a change, decides the tickets that it affects, and returns what the caller must now do.

        The tree and the gate agree when this returns. The cost follows what has changed, not how much is waiting.
        """
        if isinstance(change, changes.ClockStepped):
            self._gate.clock.step(change.by, now)
        self._gate.clock.advance(now)
        self._take(change, now)
        decided = self._gate.decide() if self._has_gate else []
        self._record_stand_ins(now)
        effects = self._effects + decided
        self._effects = []
        return effects

    def _take(self, change: Change, now: float) -> None:
        match change:
            case changes.Logged():
                self._take_logged(change)
            case changes.Observed():
                self._take_observed(change.events, now)
                if change.ticket:
                    self._gate.ask(change.ticket)
            case changes.HookGone(was_granted=True):
                self._gate.give_back(change.ticket)
            case changes.HookGone():
                self._gate.withdraw(change.ticket)
            case changes.OrdersSet():
                self._gate.set_orders(change.orders, change.utc_offset)
            case changes.SharesSet():
                self._gate.set_grants(change.grants)
            case changes.LearnedElsewhere():
                self._gate.pacing.take_over(change.adaptive)
                self._gate.quotas.take_over(change.holds)
            case changes.Answered():
                self._gate.answer(change.ref, change.is_approved, change.reason)
            case changes.Tick():
                self._gate.tick(change.utc_offset, change.logs_are_read)
            case changes.ClockStepped():
                self._tree.follow_clock(self._gate.clock.out_of_future)
            case changes.Adopted():
                for name in change.threads:
                    self._gate.adopt(self._tree.threads[name], change.classify)
            case changes.CallsRead():
                self._tree.restore_calls(change.reread)
            case changes.RulingsSet():
                self._tree.set_rulings(change.rulings)
            case changes.FileRepaired():
                self._gate.guard.note_change(change.path, change.repair)
            case changes.Evicted():
                self._evict(change.threads)
            case _:
                assert_never(change)

    def _take_logged(self, change: changes.Logged) -> None:
        for name in change.rewritten:
            self._tree.forget(name)
        for event in self._on_present_clock(change.events):
            self._tree.apply(event)
        if self._has_gate:
            self._gate.observe(change.events)

    def _take_observed(self, events: Sequence[Event], now: float) -> None:
        for event in self._on_present_clock(events):
            self._tree.apply(event)
            self._record_stand_ins(now)
            if thread := self._tree.threads.get(event.thread):
                self._effects.append(RecordEvent(self._tree.recorded_root(thread).id, event))
        self._gate.observe(events)

    def _on_present_clock(self, events: Sequence[Event]) -> Sequence[Event]:
        """A line may have been written just before the clock was set back. The gate tells that by itself."""
        clock = self._gate.clock
        if not clock.has_stepped:
            return events
        return [replace(e, at=clock.out_of_future(e.at)) if e.at > clock.wall_now else e for e in events]

    def _record_stand_ins(self, now: float) -> None:
        for session, event in self._tree.take_stand_in_events():
            self._effects.append(RecordEvent(session, event if event.at else replace(event, at=now)))

    def _evict(self, threads: Collection[str]) -> None:
        names = set(threads)
        self._tree.evict(names)
        self._gate.forget(names)
        self._tracker.changes.compact(self._tree.threads)
