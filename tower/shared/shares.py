"""This module works out what a host may use of each shared order, with the server and without it. It does no I/O."""

from collections.abc import Mapping
from math import inf

from tower.core.orders.types import RATE_WINDOW_S, Budget, Rate, Throttle
from tower.core.sharing import Amounts, SharedGrants, SharedNeeds, SlotGrant, SlotNeed
from tower.shared.memory import ServerMemory
from tower.shared.protocol import LEASE_S, DaySums, ServerReply, SlotClaim, SpendReport
from tower.shared.records import name_of

_CENT_FRACTIONS = 6
"""The server's JSON keeps 14 digits, so a sum is rounded to fewer, and then comes back as it was sent."""


class HostShares:
    """HostShares are the slots that the server has granted a host, and what it has heard of the other hosts' spend."""

    def __init__(self, memory: ServerMemory) -> None:
        self._memory = memory
        self._granted: dict[str, SlotGrant] = {}
        self._lost_at: float | None = None
        self._found_at = -inf
        self._spent_at_loss: dict[str, Amounts] = {}
        self._server_lacks_sums = True

    def lose_server(self, now: float) -> None:
        if self._lost_at is None:
            self._lost_at = now
            self._spent_at_loss = {name: dict(self._own(name)) for name in self._memory.sums}

    def take(self, reply: ServerReply, day: int, now: float) -> None:
        if self._lost_at is not None:
            self._lost_at = None
            self._found_at = now
        is_settling = now - self._found_at < LEASE_S
        self._memory.hosts = max(reply.hosts, self._memory.hosts) if is_settling else reply.hosts
        self._granted = {name: SlotGrant(each.slots, each.elsewhere) for name, each in reply.slots.items()}
        if day == self._memory.day:
            for name, sums in reply.sums.items():
                self._memory.add_sums(name, sums)
            self._server_lacks_sums = any(self._memory.sums[name] != sums for name, sums in reply.sums.items())

    def grants(self, needs: SharedNeeds, now: float) -> SharedGrants:
        """Gives up each slot that is no longer wanted. The gate must have these grants before the server is told."""
        if needs.day != self._memory.day:
            self._memory.day = needs.day
            self._memory.sums = {}
            self._spent_at_loss = {}
        slots = {order.key: self._slots(order, need, now) for order, need in needs.slots.items()}
        spent = {order.key: self._spent_elsewhere(order, own) for order, own in needs.spent.items()}
        return SharedGrants(slots, needs.day, spent)

    def _slots(self, order: Throttle | Rate, need: SlotNeed, now: float) -> SlotGrant:
        name = name_of(order)
        granted = self._granted.get(name, SlotGrant(0))
        if self._lost_at is None:
            self._granted[name] = granted._replace(slots=min(granted.slots, need.wanted, need.limit))
            return self._granted[name]
        share = self._even_share(need.limit)
        # A host that had more than its share needs this time to notice the loss, and to end those requests.
        return SlotGrant(share if now - self._lost_at >= LEASE_S else min(share, granted.slots))

    def _even_share(self, limit: int) -> int:
        return max(1, limit // self._memory.hosts)

    def _own(self, name: str) -> Amounts:
        return self._memory.sums.get(name, {}).get(self._memory.host, {})

    def _spent_elsewhere(self, order: Budget, own: Amounts) -> Amounts:
        name = name_of(order)
        self._memory.add_sums(name, {self._memory.host: {m: round(value, _CENT_FRACTIONS) for m, value in own.items()}})
        others = [amounts for host, amounts in self._memory.sums[name].items() if host != self._memory.host]
        found = {}
        for measure, cap in order.caps:
            spent = sum(amounts.get(measure, 0) for amounts in others)
            if self._lost_at is not None:
                left = max(cap - spent - self._spent_at_loss.get(name, {}).get(measure, 0), 0)
                spent += left - left / self._memory.hosts
            # What this host has reported still counts while its logs are unread, or after they were deleted.
            found[measure] = spent + round(max(self._own(name)[measure] - own[measure], 0), _CENT_FRACTIONS - 1)
        return found

    def claims(self, needs: SharedNeeds, grants: SharedGrants, now: float) -> dict[str, SlotClaim]:
        # Just after a loss, the hosts that have yet to find the server again are still using their even shares.
        is_settling = self._lost_at is not None or now - self._found_at < LEASE_S
        found = {}
        for order, need in needs.slots.items():
            most = self._even_share(need.limit) if is_settling else need.limit
            held = max(need.used, grants.slots[order.key].slots)
            kept_s = RATE_WINDOW_S if isinstance(order, Rate) else LEASE_S
            found[name_of(order)] = SlotClaim(need.limit, held, min(need.wanted, most), int(1000 * kept_s))
        return found

    def spend_reports(self, spent: Mapping[Budget, Amounts]) -> dict[str, SpendReport]:
        found = {}
        for order in spent:
            known = self._memory.sums[name_of(order)]
            hosts = known if self._server_lacks_sums else [self._memory.host]
            sums: DaySums = {host: dict(known[host]) for host in hosts}
            found[name_of(order)] = SpendReport(dict(order.caps), sums)
        return found
