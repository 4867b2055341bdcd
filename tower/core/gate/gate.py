"""The gate grants, holds or refuses each ticket. It reads no clock and does no I/O.

Why no mix of orders can deadlock: the lease of a model step or a tool call ends by itself, whatever else is held.
A thread keeps a serialized scope's lock only while it waits for one of those, and gives up all its locks for any
other wait: its children, a person, a pause, a wave, or another lock. The thread of a user's program may wait for
anything between its steps, so it also gives them up when it takes no step for a moment. A wave waits only for siblings
and their descendants, and none of those waits for a later wave.
"""

from collections.abc import Callable, Collection, Iterable, Sequence

from tower.core import events as ev
from tower.core.effects import Effect, RecordEvent
from tower.core.errors import TowerError
from tower.core.gate.active_orders import ActiveOrders, as_caller_of
from tower.core.gate.budgets import Budgets
from tower.core.gate.capacity import Capacity
from tower.core.gate.clock import SteadyClock
from tower.core.gate.guard import WriteGuard
from tower.core.gate.leases import Leases
from tower.core.gate.pacing import Pacing
from tower.core.gate.queue import Waiter, WaitQueue
from tower.core.gate.quotas import Quotas
from tower.core.gate.spawns import Spawns
from tower.core.gate.tools import Tools
from tower.core.gate.waits import Candidate, Obstacle, Wait
from tower.core.gate.waves import WaveScheduler
from tower.core.orders.types import Kill, Order, Pause, Rate, Serialize, first, of_kind
from tower.core.sharing import SharedGrants
from tower.core.thread import Call, Thread
from tower.core.tickets import KILLED, Dismissed, Granted, Refused, Ticket
from tower.core.tree_writer import TreeWriter

_EVENTS_FOR_LIMITS = frozenset(
    {
        ev.ThreadDescribed, ev.SpawnStarted, ev.TurnStarted, ev.TurnEnded, ev.RequestStarted, ev.RequestEnded,
        ev.RequestRetried, ev.PlanUsed, ev.ToolEnded, ev.ProcessLost, ev.QuestionAsked,
    }
)  # fmt: skip
"""All other events, which are most of a log, matter only to leases."""


class Gate:
    """A Gate is the queue of a host's tickets, with one part for each kind of limit.

    Only `HostModel.apply` changes a gate. It sets the clock, tells the gate what has changed, and then calls `decide`.
    """

    def __init__(self, tree: TreeWriter) -> None:
        self._tree = tree
        self._changed_threads = tree.cursor()
        self._budget_crossings = 0
        self._effects: list[Effect] = []
        self.clock = SteadyClock()
        self.orders = ActiveOrders(tree)
        self.queue = WaitQueue(tree)
        self.leases = Leases(tree, self.clock)
        self.pacing = Pacing(self.orders, self.clock)
        self.quotas = Quotas(self.orders, self.clock)
        self.spawns = Spawns(tree, self.leases, self.clock)
        self.capacity = Capacity(tree, self.orders, self.leases, self.pacing, self.spawns)
        self.budgets = Budgets(tree, self.orders, self.spawns, self.clock)
        self.waves = WaveScheduler(tree, self.orders, self.leases, self.spawns, self.queue, self.clock)
        self.tools = Tools(tree, self.orders, self.leases, self.queue, self.clock)
        self.guard = WriteGuard(tree, self.leases, self.clock)
        self._limits: tuple[Callable[[Candidate], Wait | None], ...] = (
            self.budgets.wait_while_spent,
            self._wait_for_own_call,
            self.waves.wait,
            self.quotas.wait,
            self.tools.wait,
            self._wait_for_bill,
            self.capacity.wait_for_locks,
            self.capacity.wait_for_slots,
            self.guard.wait,
        )
        """A ticket must pass all of these at once. The strictest comes first, since it is the one that is named."""

    # What has changed

    def set_orders(self, orders: Iterable[Order], utc_offset: float) -> None:
        self.budgets.follow_calendar(utc_offset)
        before = self.orders.standing
        if not self.orders.update(orders, self.clock.wall_now + utc_offset):
            return
        self.leases.keep_locks_of({order.scope for order in of_kind(self.orders.standing, Serialize)})
        self.pacing.orders_changed(before)
        self.capacity.orders_changed()
        self.budgets.orders_changed()
        self.waves.orders_changed()
        self.quotas.orders_changed()
        self.queue.wake_all()

    def set_grants(self, grants: SharedGrants | None) -> None:
        self.capacity.grants = grants.slots if grants else None
        if grants:
            self.budgets.set_spent_elsewhere(grants.day, grants.spent_elsewhere)
        else:
            self.budgets.set_spent_elsewhere(self.budgets.day, {})

    def observe(self, events: Sequence[ev.Event]) -> None:
        """Takes events that the tree has already applied."""
        described: dict[Thread, None] = {}
        leased = self.leases.by_thread
        for event in events:
            if event.thread in leased:
                self.leases.observe(event)
            kind = type(event)
            if kind not in _EVENTS_FOR_LIMITS or (thread := self._tree.threads.get(event.thread)) is None:
                continue
            if kind is ev.ThreadDescribed or kind is ev.SpawnStarted:
                described[thread] = None
            if kind is not ev.ThreadDescribed:
                self._tell_limits(event, thread)
        # This comes last, because a child's own spawn call may be named only by a later event.
        for thread in described:
            if stand_in := self.spawns.note_arrival(thread):
                self.waves.hand_over(stand_in, thread)

    def _tell_limits(self, event: ev.Event, thread: Thread) -> None:
        match event:
            # The most frequent events come first, since a `match` tries its classes one by one.
            case ev.ToolEnded():
                self.spawns.note_return(event)
                self.guard.note_call_end(event)
            case ev.RequestEnded() | ev.RequestRetried() | ev.TurnEnded():
                sent_at = self.pacing.sent_at(event)
                self.budgets.observe(event)
                self.quotas.observe(event, thread, sent_at)
                if sent_at is not None:
                    self.pacing.observe(event, sent_at)
                if isinstance(event, ev.TurnEnded):
                    self.spawns.note_return(event)
                    self.leases.end_wait_for(thread)
            case ev.QuestionAsked():
                self.guard.note_question(thread.id)
            case ev.ProcessLost():
                self.spawns.note_return(event)
                self.leases.end_wait_for(thread)
            case ev.RequestStarted() if thread.is_program:
                # A program says itself which requests it has in flight.
                pass
            case ev.RequestStarted() if thread.hooked_at is not None and thread.lost_at is None:
                self.leases.assume_model_step(thread.id, self.clock.from_wall(event.at))
            case ev.TurnStarted() if thread.in_turn:
                self.leases.confirm_turn(event)
            case ev.SpawnStarted():
                self.spawns.match_to_stand_in(thread, event.root)
            case ev.PlanUsed():
                self.quotas.observe(event, thread, None)

    def ask(self, ticket: Ticket) -> None:
        thread = self._tree.threads.get(ticket.thread)
        if thread is None:
            self._effects.append(Dismissed(ticket))
            return
        caller = self._caller(ticket, thread)
        has_inherited = ticket.step == "model" and not caller.tokens.total and self.leases.is_busy(caller.id)
        self.leases.end_assumed_calls(caller.id)
        if ticket.hides_reply_end:
            self.leases.hide_reply_end(caller.id)
        if caller.is_program and ticket.step in ("model", "spawn"):
            # A request inside which another one or a child begins is taken to be over, or they might wait for its slot.
            self.leases.end_request(caller.id, ticket.parent_call)
            has_inherited = False
        if ticket.step == "model" and not caller.is_program:
            self.leases.finish_step(caller.id)
            # Codex goes back to the model while its spawn is held. It is still waiting for that child.
            for spawn in self.queue.spawns_of(caller.id):
                self._let_caller_step_aside(spawn)
        elif ticket.step == "spawn" and ticket.caller_waits:
            self.leases.await_child(caller.id, ticket)
        asked_at = self.clock.from_wall(ticket.at)
        self.queue.add(Waiter(ticket, caller.id, asked_at, asked_at + (ticket.deadline - ticket.at), has_inherited))
        self._tree.touch(thread.id)

    def withdraw(self, ticket: Ticket) -> None:
        """The hook of a waiting ticket has gone away."""
        if waiter := self.queue.get(ticket):
            self._remove(waiter)
            if not self.leases.is_busy(ticket.thread):
                self.leases.release_locks(ticket.thread)
            self._drop_unused_stand_in(ticket)

    def give_back(self, ticket: Ticket) -> None:
        """The hook of a granted ticket went away before it got the answer, so the step will never be taken."""
        self.leases.give_back(ticket)
        if ticket.step == "spawn":
            self.spawns.cancel(ticket.thread)

    def answer(self, ref: str, is_approved: bool, reason: str) -> None:
        """Takes the operator's word on a call, a wave or a spent quota that waits for it."""
        if not (self.tools.answer(ref, is_approved, reason) or self.waves.confirm(ref) or self.quotas.resume(ref)):
            raise TowerError("that question is no longer open")

    def adopt(self, thread: Thread, classify: Callable[[Call], ev.ToolClass | None]) -> None:
        """Counts the step that a thread began before the gate could be asked, as after a restart."""
        is_alive = thread.process and thread.lives and thread.in_turn
        if not is_alive or thread.question or self.queue.of_thread(thread.id):
            return
        # A program that has reached the gate has said itself what it is running.
        if thread.is_program and thread.hooked_at:
            return
        calls = thread.open_calls()
        awaits_reply = thread.requested_at is not None and not thread.retry if thread.is_program else not calls
        if awaits_reply:
            self.leases.assume_model_step(thread.id, self.clock.from_wall(thread.active_at))
        for call in calls:
            if tool_class := classify(call):
                self.leases.assume_call(thread.id, call.id, tool_class, self.clock.from_wall(call.started))

    def tick(self, utc_offset: float, logs_are_read: bool) -> None:
        self.set_orders(self.orders.standing, utc_offset)
        self.leases.expire(self.queue.threads(), self.spawns.expected, logs_are_read)
        self._follow_changes()

    def forget(self, names: Collection[str]) -> None:
        """Frees what the gate knows of threads that the tree has dropped."""
        self.leases.forget(names)
        self._follow_changes()
        for part in (self.queue, self.pacing, self.spawns, self.budgets, self.waves, self.guard):
            part.forget(names)

    # What follows from it

    def decide(self) -> list[Effect]:
        """Decides every ticket whose answer may have changed, and returns all effects since the last call."""
        # A listing reads thousands of logs with nothing to decide, and should not pay for the gate.
        if self.queue or self.orders.standing or self.spawns.expected or self.guard.has_reservations:
            self.queue.wake_expired(self.clock.now)
            # A decision can free what an earlier ticket waits for, so the rounds go on until one has nothing to do.
            while self._decide_round():
                pass
        effects = self._effects
        self._effects = []
        return effects

    def _decide_round(self) -> bool:
        if self.spawns.expected:
            self.spawns.expire()
        self._follow_changes()
        self.waves.update()
        if not self.queue:
            return False
        self._follow_changes()
        has_decided = False
        for waiter in self.queue.ready():
            try:
                self._decide(waiter)
            except Exception:
                # If the ticket stayed due, the same fault would fail every later change, and so every order.
                if self.queue.get(waiter.ticket):
                    self._remove(waiter)
                self._effects.append(Dismissed(waiter.ticket))
                raise
            self._follow_changes()
            has_decided = True
        return has_decided

    def _follow_changes(self) -> None:
        """Brings each part up to date with the threads that the tree or the gate itself has changed."""
        for name in self._changed_threads.take():
            self.capacity.thread_changed(name)
            self.budgets.thread_changed(name)
            self.waves.thread_changed(name)
            self._effects += self.guard.end_finished_calls(name)
            self.queue.wake(name)
        if self.queue and self._budget_crossings != self.budgets.crossings():
            self._budget_crossings = self.budgets.crossings()
            self.queue.wake_all()

    def _decide(self, waiter: Waiter) -> None:
        ticket = waiter.ticket
        thread = self._tree.threads.get(ticket.thread)
        if thread is None:
            # The stand-in is gone, so the runtime has given up the call.
            self._dismiss(waiter)
            return
        caller = self._caller(ticket, thread)
        thread = as_caller_of(thread, ticket.provider, ticket.model)
        candidate = Candidate(ticket, waiter.asked_at, waiter.deadline, thread, caller, self.orders.on_thread(thread))
        if ticket.has_begun:
            self._grant(waiter, candidate)
            return
        denial = self.budgets.deny_child(candidate)
        refusal = self._refusal(candidate, denial)
        if refusal and (ticket.refusal_ends_thread or not refusal.final):
            self._refuse(waiter, refusal)
            return
        wait = self._wait(candidate, denial)
        # A killed thread may as well run into the runtime's deadline, since that ends it.
        if wait and (self.clock.now < waiter.deadline or first(candidate.orders, Kill)):
            self._hold(waiter, wait)
        elif caller.lost_at is not None or thread.lost_at is not None:
            # The hook has outlived its agent. It waits for its turn all the same, in case the agent is only unseen.
            self._dismiss(waiter)
        else:
            self._grant(waiter, candidate)

    def _refusal(self, candidate: Candidate, denial: Obstacle | None) -> Refused | None:
        ticket, thread = candidate.ticket, candidate.thread
        if not ticket.refusable:
            return None
        if kill := first(reversed(candidate.orders), Kill):
            stops_caller = not thread.is_stand_in or bool(self.orders.of_kind_on(candidate.caller.id, Kill))
            # A queued spawn has no thread to be reported on, so its parent reads the reason as the call's result.
            reason = f"{KILLED}. {kill.advice}" if kill.reason and not stops_caller else KILLED
            return Refused(ticket, reason, stops_caller, kill.advice)
        if denial:
            reason = f"refused by tower: this swarm is {denial.why}. Spawn no more sub-agents, and finish without them"
            return Refused(ticket, reason, final=not thread.is_stand_in)
        if ticket.revives and self.orders.of_kind_on(ticket.revives, Kill):
            return Refused(ticket, f"that agent was {KILLED} and cannot be resumed", final=False)
        if rejection := self.tools.refusal(candidate):
            return Refused(ticket, rejection, final=False)
        if refused := self.guard.refusal(candidate):
            event = ev.WriteRefused(thread.id, self.clock.wall_now, refused.path)
            self._tree.apply(event)
            self._effects.append(RecordEvent(self._tree.session(thread).id, event))
            return Refused(ticket, refused.reason, final=False)
        return None

    def _wait(self, candidate: Candidate, denial: Obstacle | None) -> Wait | None:
        if stop := first(candidate.orders, Kill) or first(candidate.orders, Pause):
            return Wait(Obstacle(stop))
        if denial:
            return Wait(denial)
        for limit in self._limits:
            if wait := limit(candidate):
                return wait
        return None

    def _wait_for_own_call(self, candidate: Candidate) -> Wait | None:
        """Codex goes back to the model when a call of its script is held. That would only spend tokens on waiting."""
        if candidate.ticket.step == "model" and not candidate.thread.is_program:
            for other in self.queue.of_thread(candidate.thread.id):
                if other.ticket.call and other.obstacle and other.obstacle.order:
                    return Wait(other.obstacle)
        return None

    def _wait_for_bill(self, candidate: Candidate) -> Wait | None:
        """No bill is due yet for a request that is still in flight, as one of a program's thread may be."""
        lease = self.leases.by_thread.get(candidate.caller.id)
        return None if lease and lease.requests else self.budgets.wait_for_bill(candidate)

    def _hold(self, waiter: Waiter, wait: Wait) -> None:
        name = waiter.ticket.thread
        has_new_obstacle = self.queue.hold(waiter, wait, self.clock.now)
        if not wait.obstacle.ends_by_itself:
            self.leases.release_locks(name)
        self._let_caller_step_aside(waiter)
        # The thread's other tickets may be waiting for this one.
        if has_new_obstacle and len(self.queue.of_thread(name)) > 1:
            self._tree.touch(name)

    def _let_caller_step_aside(self, waiter: Waiter) -> None:
        """A caller that would go on after its spawn must not keep a serial lock while that spawn is held for long."""
        is_held_for_long = waiter.obstacle is not None and not waiter.obstacle.ends_by_itself
        if is_held_for_long and waiter.ticket.step == "spawn" and not waiter.ticket.caller_waits:
            self.leases.await_child(waiter.caller, waiter.ticket)

    def _grant(self, waiter: Waiter, candidate: Candidate) -> None:
        ticket, thread = candidate.ticket, candidate.thread
        self._remove(waiter)
        if ticket.step != "spawn" or ticket.replaces_stand_in:
            self.leases.take(ticket, self.capacity.locks_for(candidate))
        if ticket.step in ("model", "spawn"):
            self.queue.end_turn(self._tree.root(thread).id)
        if ticket.step == "model":
            self.spawns.admit(thread.id)
            self.waves.note_request(thread.id)
            self.pacing.note_request(thread.id, of_kind(candidate.orders, Rate), self.clock.now)
            self.quotas.note_request(thread)
        elif ticket.step == "spawn":
            self.spawns.note_answer(ticket, is_granted=True)
            self._drop_unused_stand_in(ticket)
        self.budgets.note_grant(candidate)
        self._effects += self.guard.reserve(ticket, thread)
        self._effects.append(Granted(ticket))

    def _refuse(self, waiter: Waiter, refusal: Refused) -> None:
        ticket = waiter.ticket
        self._remove(waiter)
        if refusal.final and not self.leases.is_busy(ticket.thread):
            self.leases.release(ticket.thread)
        if ticket.step == "spawn":
            self.spawns.note_answer(ticket, is_granted=False)
            self._drop_unused_stand_in(ticket)
        self._effects.append(refusal)

    def _dismiss(self, waiter: Waiter) -> None:
        self._remove(waiter)
        self._drop_unused_stand_in(waiter.ticket)
        self._effects.append(Dismissed(waiter.ticket))

    def _remove(self, waiter: Waiter) -> None:
        self.queue.remove(waiter)
        self.tools.forget(waiter.ticket)
        self._tree.touch(waiter.ticket.thread)

    def _drop_unused_stand_in(self, ticket: Ticket) -> None:
        """Drops a stand-in that no child will take over. If a provider gave two calls one id, the other needs it."""
        if ticket.step == "spawn" and not ticket.replaces_stand_in and not self.queue.of_thread(ticket.thread):
            self._tree.drop_stand_in(ticket.thread)

    def _caller(self, ticket: Ticket, thread: Thread) -> Thread:
        parent = self._tree.parent(thread) if ticket.step == "spawn" else None
        return parent or thread
