"""The gate decides who gets a slot. This module knows who occupies each, and when it is given back."""

from collections.abc import Container, Iterable
from math import inf

from msgspec import Struct, field

from tower.core import events as ev
from tower.core.gate.clock import SteadyClock
from tower.core.orders.scope import Scope
from tower.core.thread import Thread
from tower.core.tickets import Ticket
from tower.core.tree_writer import TreeWriter

SILENCE_TIMEOUT_S = 900.0
"""A lease lapses when its thread has shown no sign for this long. That can overbook a limit, but never hangs it."""
HIDDEN_REPLY_S = 3.0
"""Where the end of a reply is hidden, it is taken to be over this long after the reply's last tool call."""
HIDDEN_DENIAL_S = 10.0
"""Where a denial is hidden, the calls of a held thread are taken to be over after this long without a sign."""
NO_TURN_TIMEOUT_S = 5.0
"""A lease lapses when this long after its thread's last hook the log still shows no open turn."""
IDLE_LOCK_S = 2.0
"""A program's thread gives up its serial locks this long after a step, since it may be waiting for another thread."""
_COMMAND_START_S = 3.0
"""A command may take this long after its grant to show up among the processes."""


class ToolSlot(Struct):
    """A ToolSlot is the place of a running call among the calls of its class."""

    tool_class: ev.ToolClass
    granted_at: float
    may_outlast: bool
    parent_call: str
    is_left_running: bool = False
    """The call has returned, but its command may go on."""


class Lease(Struct):
    """A Lease is all that the gate has let one thread do and has not yet seen end. Each time is that of a grant."""

    heard_at: float
    granted_at: float = -inf
    pid: int | None = None
    is_for_prompt: bool = False
    model: float | None = None
    requested_at: float = -inf
    """Unlike `model`, this stays when the request is over."""
    requests: dict[str, tuple[str, str]] = field(default_factory=dict)
    """A program's thread may have several in flight. This maps the call of each to its provider and its model."""
    hidden_since: float | None = None
    """This is the time of its last tool call, if that hides the end of the model step."""
    hides_denial: bool = False
    tools: dict[str, float] = field(default_factory=dict)
    waits: dict[str, str] = field(default_factory=dict)
    """This maps each call that waits for children or a person to the call that it is nested in, if any."""
    slots: dict[str, ToolSlot] = field(default_factory=dict)
    assumed_calls: list[str] = field(default_factory=list)
    """These calls were open in the log when the gate took the thread up. It never granted them."""

    @property
    def calls_model(self) -> bool:
        return self.model is not None or bool(self.requests)

    def requests_by_model(self) -> dict[tuple[str, str], int]:
        """Counts the requests in flight by provider and model. Where those are empty, the thread's own apply."""
        counts = {} if self.model is None else {("", ""): 1}
        for called in self.requests.values():
            counts[called] = counts.get(called, 0) + 1
        return counts

    @property
    def is_busy(self) -> bool:
        """A call whose nested call waits is itself only waiting."""
        return self.calls_model or bool(self.tools and self.tools.keys() - self.with_ancestors(self.waits.values()))

    def with_ancestors(self, calls: Iterable[str]) -> set[str]:
        """Returns these calls and the calls that they are nested in."""
        found: set[str] = set()
        for call in set(calls):
            while call and call not in found:
                found.add(call)
                call = self.slots[call].parent_call if call in self.slots else ""
        return found

    def end_call(self, call: str) -> None:
        self.tools.pop(call, None)
        self.waits.pop(call, None)
        self.slots.pop(call, None)

    def end_calls_until(self, moment: float) -> None:
        """The calls that were granted by then have returned, though some may have left their command running."""
        self.tools = {call: granted_at for call, granted_at in self.tools.items() if granted_at > moment}
        for call, slot in list(self.slots.items()):
            if slot.granted_at <= moment:
                slot.is_left_running = True
                if not slot.may_outlast:
                    del self.slots[call]


class Leases:
    """Leases are the slots and serial locks that the threads of a host occupy.

    They are tracked with or without an order, so that a new limit counts what is already in flight. A serial lock is
    the right to work in a serialized scope. Unlike a slot, it is kept from one step to the next.
    """

    def __init__(self, tree: TreeWriter, clock: SteadyClock) -> None:
        self._tree = tree
        self._clock = clock
        self.by_thread: dict[str, Lease] = {}
        self.locks: dict[Scope, list[str]] = {}
        """The last thread in each list holds that scope's serial lock. Those before it have lent it on."""
        self._unconfirmed: set[str] = set()
        """The model lease of these threads lapsed because their log showed no turn."""

    def is_busy(self, name: str) -> bool:
        return name in self.by_thread and self.by_thread[name].is_busy

    def in_model_step(self, name: str) -> bool:
        return name in self.by_thread and self.by_thread[name].model is not None

    # Taking

    def take(self, ticket: Ticket, locks: list[Scope]) -> None:
        now = self._clock.now
        lease = self._open(ticket.thread, now)
        lease.granted_at = now
        lease.is_for_prompt = ticket.is_for_prompt
        if ticket.step == "tool":
            lease.tools[ticket.call] = now
            lease.hides_denial = ticket.hides_denial
        elif ticket.step == "wait":
            lease.waits[ticket.call] = ticket.parent_call
        elif ticket.step == "model" and self._is_program(ticket.thread):
            # A program names every request that it has in flight, so none has to be assumed any more.
            lease.model = None
            lease.requests[ticket.call] = ticket.provider, ticket.model
        elif ticket.needs_slots:
            lease.model = now
            lease.requested_at = now
        if ticket.tool_class:
            lease.slots[ticket.call] = ToolSlot(ticket.tool_class, now, ticket.may_outlast, ticket.shares_slot_with)
        for scope in locks:
            holders = self.locks.setdefault(scope, [])
            if ticket.thread not in holders:
                holders.append(ticket.thread)
        self._changed(ticket.thread)

    def assume_model_step(self, name: str, since: float) -> None:
        """Counts a model request against the limits although the gate was not asked about it."""
        lease = self._open(name, since)
        if lease.model is None and since >= lease.granted_at:
            lease.model = since
            self._tree.touch(name)

    def assume_call(self, name: str, call: str, tool_class: ev.ToolClass, since: float) -> None:
        """Counts a running tool call against the limits although the gate was not asked about it."""
        lease = self._open(name, since)
        if call not in lease.slots:
            lease.slots[call] = ToolSlot(tool_class, since, may_outlast=False, parent_call="")
            lease.assumed_calls.append(call)
            self._tree.touch(name)

    def end_assumed_calls(self, name: str) -> None:
        """A call that is open in the log may only have been waiting in the hook that now asks about it again."""
        if lease := self.by_thread.get(name):
            while lease.assumed_calls:
                lease.end_call(lease.assumed_calls.pop())

    def await_child(self, parent: str, spawn: Ticket) -> None:
        if parent == spawn.thread:
            return
        lease = self._open(parent, self._clock.now)
        if spawn.call not in lease.waits:
            within = spawn.parent_call
            if not within and lease.tools and self._is_program(parent):
                # A child in another process cannot name the call that started it and now waits for it.
                working = lease.tools.keys() - lease.with_ancestors(lease.waits.values())
                within = max(working, key=lease.tools.__getitem__, default="")
            lease.waits[spawn.call] = within
            self._changed(parent)

    def _is_program(self, name: str) -> bool:
        return name in self._tree.threads and self._tree.threads[name].is_program

    def hide_reply_end(self, name: str) -> None:
        self._open(name, self._clock.now).hidden_since = self._clock.now

    def hand_over(self, stand_in: str, child: str) -> None:
        if lease := self.by_thread.pop(stand_in, None):
            self.by_thread[child] = lease
        for holders in self.locks.values():
            if stand_in in holders:
                holders[holders.index(stand_in)] = child
        self._tree.touch(stand_in)
        self._tree.touch(child)

    def _open(self, name: str, heard_at: float) -> Lease:
        if name not in self.by_thread:
            process = self._tree.threads[name].process if name in self._tree.threads else None
            self.by_thread[name] = Lease(heard_at, pid=process.pid if process else None)
        lease = self.by_thread[name]
        lease.heard_at = max(lease.heard_at, heard_at)
        return lease

    # Giving back

    def finish_step(self, name: str) -> None:
        """A thread that asks for the model is done with all that it did before, whether or not a hook said so."""
        self._unconfirmed.discard(name)
        if lease := self.by_thread.get(name):
            lease.model = None
            lease.requests.clear()
            lease.hidden_since = None
            lease.waits.clear()
            lease.end_calls_until(inf)
            self._tree.touch(name)

    def end_request(self, name: str, call: str) -> None:
        """Ends one request of a program's thread, if it has that one in flight."""
        if (lease := self.by_thread.get(name)) and lease.requests.pop(call, None):
            self._changed(name)

    def end_wait_for(self, child: Thread) -> None:
        """A program's thread has no call that ends with its child, so its wait goes by the child's id."""
        if child.parent and (lease := self.by_thread.get(child.parent)) and child.id in lease.waits:
            del lease.waits[child.id]
            self._tree.touch(child.parent)

    def give_back(self, ticket: Ticket) -> None:
        """Ends what a ticket was granted, because its step will never be taken."""
        if (lease := self.by_thread.get(ticket.thread)) is None:
            return
        if ticket.step in ("tool", "wait"):
            lease.end_call(ticket.call)
        else:
            lease.model = None
            lease.requests.pop(ticket.call, None)
        if not lease.is_busy:
            self.release_locks(ticket.thread)
        self._tree.touch(ticket.thread)

    def release_locks(self, name: str) -> None:
        for holders in self.locks.values():
            if name in holders:
                holders.remove(name)
                # The lock goes back to the thread that lent it, which may have a ticket waiting.
                for thread in (name, *holders[-1:]):
                    self._tree.touch(thread)

    def release(self, name: str) -> None:
        if self.by_thread.pop(name, None):
            self._tree.touch(name)
        self.release_locks(name)

    def keep_locks_of(self, scopes: Container[Scope]) -> None:
        self.locks = {scope: holders for scope, holders in self.locks.items() if scope in scopes}

    def _changed(self, name: str) -> None:
        lease = self.by_thread[name]
        if lease.waits and not lease.is_busy:
            self.release_locks(name)
        self._tree.touch(name)

    def observe(self, event: ev.Event) -> None:
        """Ends what an event shows to be over. Logs lag, so evidence from before a grant says nothing about it."""
        name = event.thread
        lease = self.by_thread[name]
        at = self._clock.from_wall(event.at)
        match event:
            # The most frequent events come first, since a `match` tries its classes one by one.
            case ev.HookCalled() | ev.RequestStarted() | ev.TokensSpent():
                pass
            case ev.HostSampled() | ev.WorkInspected():
                return
            case ev.ProcessFound():
                self._follow_process(name, lease, event.process)
                return
            case ev.CommandsSampled():
                if not event.commands:
                    self._end_left_commands(lease, at)
                return
            case ev.RequestReturned() if event.call in lease.requests:
                self.end_request(name, event.call)
            case ev.RequestEnded() | ev.RequestReturned() if lease.model is not None and at >= lease.model:
                lease.model = None
                self._changed(name)
            case ev.ToolEnded():
                lease.end_call(event.call)
                self._changed(name)
            case ev.ToolsSettled():
                lease.end_calls_until(at)
                self._changed(name)
            case ev.QuestionAsked():
                self.release_locks(name)
            case ev.TurnEnded() | ev.TurnYielded() | ev.ProcessLost() if at >= lease.granted_at:
                self.release(name)
        lease.heard_at = max(lease.heard_at, min(at, self._clock.now))

    def confirm_turn(self, event: ev.TurnStarted) -> None:
        """A request whose lease had lapsed has gone out after all, as when another tool's hook was slow."""
        if event.thread in self._unconfirmed:
            self._unconfirmed.remove(event.thread)
            self.assume_model_step(event.thread, self._clock.from_wall(event.at))

    def _follow_process(self, name: str, lease: Lease, process: ev.Process) -> None:
        """A session that is resumed in a new process does not go on with the steps of the old one."""
        if lease.pid not in (None, process.pid) and lease.granted_at < self._clock.from_wall(process.started):
            self.release(name)
        lease.pid = process.pid

    def _end_left_commands(self, lease: Lease, sampled_at: float) -> None:
        for call, slot in list(lease.slots.items()):
            if slot.is_left_running and slot.granted_at < sampled_at - _COMMAND_START_S:
                del lease.slots[call]

    # Expiry

    def expire(self, held: Container[str], spawns: Container[str], logs_are_read: bool) -> None:
        """Ends the leases for which no evidence will come.

        `held` are the threads that have a ticket waiting. The leases of `spawns` have an expiry of their own.
        """
        for name, lease in list(self.by_thread.items()):
            thread = self._tree.threads.get(name)
            if name in spawns:
                continue
            if thread is None:
                self.release(name)
            elif logs_are_read and self._has_no_turn(thread, lease):
                if lease.model is not None:
                    self._unconfirmed.add(name)
                self.release(name)
            elif self._is_silent(lease):
                if name in held:
                    self.finish_step(name)
                elif not thread.frozen:
                    self.release(name)
            elif thread.is_program and not (lease.is_busy or name in held):
                if self._clock.now - lease.heard_at > IDLE_LOCK_S:
                    self.release_locks(name)
            elif name in held and self._were_calls_denied(thread, lease):
                lease.end_calls_until(self._clock.now)
                self._changed(name)
            elif self._is_hidden_reply_over(lease) and (lease.waits or thread.question or name in held):
                # The thread will log nothing more until it is let go or answered.
                lease.model = None
                lease.hidden_since = None
                self._changed(name)

    def _has_no_turn(self, thread: Thread, lease: Lease) -> bool:
        """This is so when another tool's hook blocked the prompt, or the turn ended while the ticket was held."""
        hooked_at = self._clock.from_wall(thread.hooked_at or 0)
        if self._clock.now - max(lease.granted_at, hooked_at) <= NO_TURN_TIMEOUT_S:
            return False
        if thread.logged_ending or thread.lost_at is not None:
            return True
        # A log that tower cannot read never shows a turn, so a hook after the report counts for more than the report.
        if reported := thread.ending:
            return self._clock.from_wall(reported.at) >= hooked_at
        return lease.is_for_prompt and not thread.lives

    def _is_silent(self, lease: Lease) -> bool:
        """A tool may run for hours without a word, so a thread that is only running tools is never silent."""
        runs_only_tools = not lease.calls_model and bool(lease.tools or lease.assumed_calls)
        return self._clock.now - lease.heard_at > SILENCE_TIMEOUT_S and not runs_only_tools

    def _were_calls_denied(self, thread: Thread, lease: Lease) -> bool:
        """A held thread may be waiting for the slot of a call that never ran, and then says nothing of that call."""
        if not (lease.hides_denial and lease.tools) or thread.question or thread.frozen:
            return False
        silence_s = self._clock.now - lease.heard_at
        if thread.logs:
            # The log has the reply as soon as one of its calls runs.
            is_reply_logged = self._clock.from_wall(thread.replies[1]) >= lease.requested_at
            return not is_reply_logged and silence_s > HIDDEN_DENIAL_S
        # The command that runs may be an old one in the background, so even that does not count for ever.
        return silence_s > (SILENCE_TIMEOUT_S if thread.commands else HIDDEN_DENIAL_S)

    def _is_hidden_reply_over(self, lease: Lease) -> bool:
        return lease.hidden_since is not None and self._clock.now - lease.hidden_since >= HIDDEN_REPLY_S

    def forget(self, names: Iterable[str]) -> None:
        for name in names:
            self._unconfirmed.discard(name)
            self.release(name)
