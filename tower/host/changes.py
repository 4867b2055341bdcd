"""A host's model accepts these changes. There is no other way to alter its tree or its gate."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from tower.core.events import Event, ToolClass
from tower.core.orders.types import Key, Order
from tower.core.sharing import AdaptiveState, ProviderHold, SharedGrants
from tower.core.thread import Call, Thread
from tower.core.tickets import Ticket
from tower.core.verdicts import Ruling


@dataclass(slots=True)
class Logged:
    """Logged is a batch of events from a log or from a recording."""

    events: Sequence[Event]
    rewritten: Sequence[str] = ()
    """The logs of these threads are read again from the start, so what was known of them is dropped first."""


@dataclass(slots=True)
class Observed:
    """Observed is a batch of events that no log holds, from a hook or a probe, and perhaps the hook's ticket."""

    events: Sequence[Event]
    ticket: Ticket | None = None


@dataclass(slots=True)
class HookGone:
    """HookGone says that a ticket's hook ended without its answer, so that its step will not be taken."""

    ticket: Ticket
    was_granted: bool = False


@dataclass(slots=True)
class OrdersSet:
    """OrdersSet replaces the standing orders and rules."""

    orders: Sequence[Order]
    utc_offset: float = 0.0


@dataclass(slots=True)
class SharesSet:
    """SharesSet says what this host may use of the shared orders. None says that it names no server."""

    grants: SharedGrants | None


@dataclass(slots=True)
class LearnedElsewhere:
    """LearnedElsewhere is what other hosts have found out about providers. A hold of None has ended."""

    adaptive: Mapping[Key, AdaptiveState]
    holds: Mapping[str, ProviderHold | None]


@dataclass(slots=True)
class Answered:
    """Answered is the operator's word on a question of the gate: a call, a wave or a spent quota."""

    ref: str
    is_approved: bool = True
    reason: str = ""


@dataclass(slots=True)
class Tick:
    """A Tick lets time pass, so that leases expire and the hours of an order begin and end."""

    utc_offset: float = 0.0
    logs_are_read: bool = True
    """While logs are still unread, a log that shows no turn proves nothing."""


@dataclass(slots=True)
class ClockStepped:
    """ClockStepped says that the wall clock jumped by some seconds, because it was set or the machine slept."""

    by: float


@dataclass(slots=True)
class Adopted:
    """Adopted names threads that were working before the gate could be asked. Their steps count from now on."""

    threads: Collection[str]
    classify: Callable[[Call], ToolClass | None]


@dataclass(slots=True)
class CallsRead:
    """CallsRead brings the single calls of a thread whose log had only been skimmed."""

    reread: Thread


@dataclass(slots=True)
class RulingsSet:
    """RulingsSet replaces the record of the operator's accepts, reverts and recoveries."""

    rulings: Mapping[str, Ruling]


@dataclass(slots=True)
class FileRepaired:
    """FileRepaired says that the operator changed a file, so that no thread has seen its content."""

    path: str
    repair: str


@dataclass(slots=True)
class Evicted:
    """Evicted names all threads of some ended swarms, which are dropped from memory."""

    threads: Collection[str]


Change = (
    Logged | Observed | HookGone | OrdersSet | Answered | Tick | ClockStepped | Adopted | CallsRead | RulingsSet
    | FileRepaired | Evicted | SharesSet | LearnedElsewhere
)  # fmt: skip
