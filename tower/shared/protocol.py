"""These types are what a host passes to `exchange.lua`, and what it gets back. They hold no text of an agent's."""

from typing import Annotated

from msgspec import Meta, Struct

from tower.core.orders.measures import Measure

LEASE_S = 6.0
"""A host that has not been heard for this long loses its slots."""
RENEWAL_S = 2.0
TURN_S = 2.0
"""A slot that does not divide evenly stays this long with one host, since to move it leaves it idle for a moment."""

_Count = Annotated[int, Meta(ge=0, le=10**9)]
DaySums = dict[str, dict[Measure, Annotated[float, Meta(ge=0, le=10**18)]]]
"""These are what each host has spent today under one budget."""


class Versioned(Struct, frozen=True):
    """A Versioned value is one record on the server. Its value is JSON, or empty once the record has been lifted."""

    revision: Annotated[int, Meta(ge=0, le=10**14)] = 0
    value: str = ""


class SlotClaim(Struct, frozen=True):
    """A SlotClaim renews the slots that a host holds under one limit, and says how many it could use."""

    limit: int
    held: int
    wanted: int
    kept_ms: int
    """The slots count for this long if the host is not heard again."""


class SpendReport(Struct, frozen=True):
    """A SpendReport adds to the sums of one daily budget."""

    caps: dict[Measure, float]
    sums: DaySums


class HostReport(Struct, frozen=True):
    """A HostReport is the request of one exchange. Each mapping is keyed by the name of a record."""

    host: str
    edition: str | None
    """This is the edition of the records that the host has seen."""
    edits: dict[str, Versioned]
    copies: dict[str, Versioned]
    slots: dict[str, SlotClaim]
    day: int
    spend: dict[str, SpendReport]
    prefix: str = ""
    lease_ms: int = int(1000 * LEASE_S)
    turn_ms: int = int(1000 * TURN_S)


class Allotment(Struct, frozen=True):
    """An Allotment answers a claim. A host holds more slots than it may use until those requests have ended."""

    slots: _Count
    held: _Count
    elsewhere: _Count


class ServerReply(Struct, frozen=True):
    """A ServerReply is the answer in one exchange. It has the records only if they have changed."""

    hosts: Annotated[int, Meta(ge=1, le=10**6)]
    edition: str
    slots: dict[str, Allotment]
    sums: dict[str, DaySums]
    records: Annotated[dict[str, Versioned], Meta(max_length=10_000)] | None = None
