"""A host's model accepts these changes. There is no other way to alter its tree or its gate."""

from collections.abc import Callable, Collection, Mapping, Sequence

from msgspec import Struct

from tower.core.events import Event, ToolClass
from tower.core.orders.types import Key, Order
from tower.core.sharing import AdaptiveState, ProviderHold, SharedGrants
from tower.core.thread import Call, Thread
from tower.core.tickets import Ticket
from tower.core.verdicts import Ruling


class Logged(Struct):
    """Logged is a batch of events from a log or from a recording."""

    events: Sequence[Event]
    rewritten: Sequence[str] = ()
    """The logs of these threads are read again from the start, so what was known of them is dropped first."""


class Observed(Struct):
    """Observed is a batch of events that no log holds, from a hook or a probe, and perhaps the hook's ticket."""

    events: Sequence[Event]
    ticket: Ticket | None = None


class HookGone(Struct):
    """HookGone says that a ticket's hook ended without its answer, so that its step will not be taken."""

    ticket: Ticket
    was_granted: bool = False


class OrdersSet(Struct):
    """OrdersSet replaces the standing orders and rules."""

    orders: Sequence[Order]
    utc_offset: float = 0.0


class SharesSet(Struct):
    """SharesSet says what this host may use of the shared orders. None says that it names no server."""

    grants: SharedGrants | None


class LearnedElsewhere(Struct):
    """LearnedElsewhere is what other hosts have found out about providers. A hold of None has ended."""

    adaptive: Mapping[Key, AdaptiveState]
    holds: Mapping[str, ProviderHold | None]


class Answered(Struct):
    """Answered is the operator's word on a question of the gate: a call, a wave or a spent quota."""

    ref: str
    is_approved: bool = True
    reason: str = ""


class Tick(Struct):
    """A Tick lets time pass, so that leases expire and the hours of an order begin and end."""

    utc_offset: float = 0.0
    logs_are_read: bool = True
    """While logs are still unread, a log that shows no turn proves nothing."""


class ClockStepped(Struct):
    """ClockStepped says that the wall clock jumped by some seconds, because it was set or the machine slept."""

    by: float


class Adopted(Struct):
    """Adopted names threads that were working before the gate could be asked. Their steps count from now on."""

    threads: Collection[str]
    classify: Callable[[Call], ToolClass | None]


class CallsRead(Struct):
    """CallsRead brings the single calls of a thread whose log had only been skimmed."""

    reread: Thread


class RulingsSet(Struct):
    """RulingsSet replaces the record of the operator's accepts, reverts and recoveries."""

    rulings: Mapping[str, Ruling]


class FileRepaired(Struct):
    """FileRepaired says that the operator changed a file, so that no thread has seen its content."""

    path: str
    repair: str


class Evicted(Struct):
    """Evicted names all threads of some ended swarms, which are dropped from memory."""

    threads: Collection[str]


Change = (
    Logged | Observed | HookGone | OrdersSet | Answered | Tick | ClockStepped | Adopted | CallsRead | RulingsSet
    | FileRepaired | Evicted | SharesSet | LearnedElsewhere
)  # fmt: skip
