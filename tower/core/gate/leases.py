"""Who occupies which slot. The gate decides who gets one; this file knows when it is given back."""

from collections.abc import Container
from dataclasses import dataclass, field
from math import inf

from tower.core import events as ev
from tower.core.orders.types import Scope
from tower.core.tickets import Ticket

SILENCE = 900.0
"""A lease whose thread has shown no sign for this long lapses. That can overbook a limit, but never hangs a swarm."""
SETTLE = 3.0
"""Where the end of a reply is hidden, it is taken to be over this long after its last tool call."""


@dataclass(slots=True)
class Slot:
    """The place of a running call among those of its class."""

    tool_class: ev.ToolClass
    granted_at: float
    may_outlast: bool
    left_running: bool = False


@dataclass(slots=True)
class Activity:
    """What the gate has let one thread do and has not yet seen end. Each time is that of the grant."""

    heard_at: float
    granted_at: float = 0.0
    model: float | None = None
    hidden_since: float | None = None
    """Its last tool call, if that hides the end of the model step."""
    tools: dict[str, float] = field(default_factory=dict)
    waits: dict[str, float] = field(default_factory=dict)
    slots: dict[str, Slot] = field(default_factory=dict)

    def settle_slots(self, before: float) -> None:
        """The calls granted by then have returned, though some may have left their command running."""
        for call, slot in list(self.slots.items()):
            slot.left_running |= slot.granted_at <= before
            if slot.left_running and not slot.may_outlast:
                del self.slots[call]

    @property
    def busy(self) -> bool:
        return self.model is not None or bool(self.tools)


class Leases:
    """Model steps are tracked with or without a limit, so that a new limit drains what is already in flight."""

    def __init__(self) -> None:
        self.activities: dict[str, Activity] = {}
        self.floors: dict[Scope, list[str]] = {}
        """Who has the floor in each serialized scope: the last entry. Those before it have lent it on."""

    def in_model_step(self) -> list[str]:
        return [thread for thread, activity in self.activities.items() if activity.model is not None]

    def busy(self, thread: str) -> bool:
        return thread in self.activities and self.activities[thread].busy

    def _activity(self, thread: str, now: float) -> Activity:
        activity = self.activities.setdefault(thread, Activity(now))
        activity.heard_at = max(activity.heard_at, now)
        return activity

    def take(self, ticket: Ticket, floors: list[Scope], now: float) -> None:
        activity = self._activity(ticket.thread, now)
        activity.granted_at = now
        match ticket.step:
            case "model" | "spawn" if ticket.needs_slots:
                activity.model = now
            case "tool":
                activity.tools[ticket.call] = now
            case "wait":
                activity.waits[ticket.call] = now
        if ticket.tool_class:
            activity.slots[ticket.call] = Slot(ticket.tool_class, now, ticket.may_outlast)
        for scope in floors:
            if ticket.thread not in (holders := self.floors.setdefault(scope, [])):
                holders.append(ticket.thread)
        self._yield_if_waiting(ticket.thread)

    def assume_model_step(self, thread: str, at: float) -> None:
        """The thread is in a model step that the gate was not asked about. It counts against limits all the same."""
        activity = self._activity(thread, at)
        if activity.model is None and at >= activity.granted_at:
            activity.model = at

    def await_child(self, parent: str, call: str, now: float) -> None:
        self._activity(parent, now).waits[call] = now
        self._yield_if_waiting(parent)

    def hide_reply_end(self, thread: str, now: float) -> None:
        self._activity(thread, now).hidden_since = now

    def settle(self, stalled: Container[str], now: float) -> None:
        """Ends the hidden model steps of threads that will log nothing more until they are let go or answered."""
        for thread, activity in self.activities.items():
            overdue = activity.hidden_since is not None and now - activity.hidden_since >= SETTLE
            if overdue and (activity.waits or thread in stalled):
                activity.model = activity.hidden_since = None
                self._yield_if_waiting(thread)

    def finish_step(self, thread: str) -> None:
        """A thread that asks for the model is done with all it did before, whether or not a hook said so."""
        if activity := self.activities.get(thread):
            activity.model = activity.hidden_since = None
            activity.tools.clear()
            activity.waits.clear()
            activity.settle_slots(inf)

    def hand_over(self, giver: str, taker: str) -> None:
        if activity := self.activities.pop(giver, None):
            self.activities[taker] = activity
        for holders in self.floors.values():
            holders[:] = [taker if holder == giver else holder for holder in holders]

    def yield_floors(self, thread: str) -> None:
        for holders in self.floors.values():
            if thread in holders:
                holders.remove(thread)

    def release(self, thread: str) -> None:
        self.activities.pop(thread, None)
        self.yield_floors(thread)

    def _yield_if_waiting(self, thread: str) -> None:
        activity = self.activities[thread]
        if activity.waits and not activity.busy:
            self.yield_floors(thread)

    def observe(self, event: ev.Event) -> None:
        """Logs lag behind hooks, so evidence that is older than a grant says nothing about it."""
        activity = self.activities.get(event.thread)
        if activity is None or isinstance(event, ev.ProcessFound | ev.HostSampled):
            return
        if isinstance(event, ev.CommandsSampled):
            over = () if event.commands else [c for c, s in activity.slots.items() if s.granted_at < event.at - SETTLE]
            activity.slots = {c: s for c, s in activity.slots.items() if not (s.left_running and c in over)}
            return
        activity.heard_at = max(activity.heard_at, event.at)
        match event:
            case ev.RequestEnded() | ev.RequestReturned() if activity.model is not None and event.at >= activity.model:
                activity.model = None
                self._yield_if_waiting(event.thread)
            case ev.ToolEnded():
                activity.tools.pop(event.call, None)
                activity.waits.pop(event.call, None)
                activity.slots.pop(event.call, None)
                self._yield_if_waiting(event.thread)
            case ev.ToolsSettled():
                activity.tools = {call: granted for call, granted in activity.tools.items() if granted > event.at}
                activity.settle_slots(event.at)
                self._yield_if_waiting(event.thread)
            case ev.QuestionAsked():
                self.yield_floors(event.thread)
            case ev.TurnEnded() | ev.TurnYielded() | ev.ProcessLost() if event.at >= activity.granted_at:
                self.release(event.thread)

    def silent(self, now: float) -> list[str]:
        """A tool may run for hours without a word, so only threads with no open call count as silent."""
        return [
            thread
            for thread, activity in self.activities.items()
            if now - activity.heard_at > SILENCE and (activity.model is not None or not activity.tools)
        ]
