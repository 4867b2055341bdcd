"""These types are all that passes between a host's gate and the server on which hosts share limits.

The gate knows nothing of that server. It reports what it needs, and what it is granted is one more input.
"""

from collections.abc import Mapping
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from tower.core.orders.measures import Measure
from tower.core.orders.types import Budget, Key, Rate, Throttle

Amounts = Mapping[Measure, float]
_Count = Annotated[int, Meta(ge=1, le=10**9)]


class SlotNeed(NamedTuple):
    """A SlotNeed is one host's part in a shared throttle or rate. Under a rate, a request keeps its slot a minute."""

    limit: int
    used: int
    wanted: int
    """These are the slots in use, and one more for each ticket that lacks only a slot."""


class SlotGrant(NamedTuple):
    """A SlotGrant is how many slots of a shared limit this host may use, and how many the other hosts have."""

    slots: int
    elsewhere: int = 0


class AdaptiveState(Struct, frozen=True):
    """An AdaptiveState is what an automatic throttle has learned, which every host that shares it takes over."""

    limit: _Count
    failed_limit: _Count | None
    is_on_trial: bool
    successes_before_retry: _Count


class ProviderHold(Struct, frozen=True):
    """A ProviderHold says that a provider's quota is spent, and until when if that is known."""

    resets_at: Annotated[float, Meta(ge=0, le=10**11)] | None


class SharedNeeds(NamedTuple):
    """SharedNeeds are all that a host has to tell the others."""

    slots: Mapping[Throttle | Rate, SlotNeed]
    day: int
    """This is the local date, in days since 1970."""
    spent: Mapping[Budget, Amounts]
    adaptive: Mapping[Throttle, AdaptiveState]
    holds: Mapping[str, ProviderHold]


class SharedGrants(NamedTuple):
    """SharedGrants are what a host may use of each shared order. It gets no slot under an order that is missing."""

    slots: Mapping[Key, SlotGrant]
    day: int
    spent_elsewhere: Mapping[Key, Amounts]
