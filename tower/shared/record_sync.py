"""This module keeps a host's shared orders, automatic limits and quota holds equal to the server's records."""

import asyncio
import time
from collections.abc import Mapping
from typing import Protocol

from tower.core.orders.change import OrderChange
from tower.core.sharing import AdaptiveState, ProviderHold
from tower.host.changes import LearnedElsewhere
from tower.host.driver import ModelDriver
from tower.shared import records
from tower.shared.protocol import Versioned
from tower.shared.records import Content, SharedOrder


class OrderKeeper(Protocol):
    """An OrderKeeper is the owner of a host's standing orders."""

    lock: asyncio.Lock

    async def take_over(self, change: OrderChange) -> None: ...


class RecordSync:
    """A RecordSync finds what has changed here since the last exchange, and applies what has changed on the server.

    An edit is found by comparing, and not by being told. So an undo, or an order from before a restart, is one too.
    """

    def __init__(self, driver: ModelDriver, orders: OrderKeeper, known: dict[str, Versioned]) -> None:
        self._driver = driver
        self._orders = orders
        self._known = known
        self._agreed: dict[str, Content | None] = {name: self._on_server(name) for name in known}
        """This is what the host had when it last agreed with the server."""
        self.copies: dict[str, Versioned] = {}
        """The server lacks these records, or has older ones."""
        # Only orders are stored, so after a restart the gate has to learn the rest again.
        self._teach_gate({name for name in known if not name.startswith(records.ORDER)})

    def _here(self) -> dict[str, Content]:
        return records.of_host(self._driver.model.orders, self._driver.model.shared_needs())

    def _on_server(self, name: str) -> Content | None:
        content = records.decode(name, self._known[name].value) if name in self._known else None
        return None if records.has_lapsed(content, time.time()) else content

    def edits(self) -> dict[str, Content | None]:
        here = self._here()
        now = time.time()
        self._agreed = {name: old for name, old in self._agreed.items() if old and not records.has_lapsed(old, now)}
        names = here.keys() | self._agreed.keys()
        changed = (name for name in names if here.get(name) != self._agreed.get(name))
        return {name: here.get(name) for name in changed if not records.has_lapsed(here.get(name), now)}

    def encode(self, edits: Mapping[str, Content | None]) -> dict[str, Versioned]:
        """Each edit names the revision that it replaces, since a server that was emptied no longer knows it."""
        revisions = {name: self._known.get(name, Versioned()).revision for name in edits}
        return {name: Versioned(revisions[name], records.encode(content)) for name, content in edits.items()}

    async def take(self, sent: Mapping[str, Content | None], listed: Mapping[str, Versioned]) -> None:
        """Takes all records of the server, as they are after the edits that were sent."""
        self._agreed |= sent
        newer = {name for name, each in listed.items() if each.revision > self._known.get(name, Versioned()).revision}
        self._known |= {name: listed[name] for name in newer}
        self.copies = {name: each for name, each in self._known.items() if each != listed.get(name)}
        async with self._orders.lock:
            # What has been changed here meanwhile is newer still, and goes out with the next exchange.
            newer -= self.edits().keys()
            orders = {name for name in newer if name.startswith(records.ORDER)}
            await self._take_orders(orders)
            states = {name.replace(records.ORDER, records.ADAPTIVE, 1) for name in orders}
            self._teach_gate((newer - orders) | states)

    async def _take_orders(self, names: set[str]) -> None:
        here = self._here()
        theirs = {name: self._on_server(name) for name in names}
        differing = [name for name in names if theirs[name] != here.get(name)]
        placed = tuple(order for name in differing if isinstance(order := theirs[name], SharedOrder))
        lifted = tuple(order for name in differing if isinstance(order := here.get(name), SharedOrder))
        self._agreed |= theirs
        if placed or lifted:
            await self._orders.take_over(OrderChange(placed, lifted))

    def _teach_gate(self, names: set[str]) -> None:
        adaptive = {}
        for order in self._driver.model.shared_needs().adaptive:
            name = records.name_of(order, records.ADAPTIVE)
            if name in names and isinstance(state := self._on_server(name), AdaptiveState):
                adaptive[order.key] = state
        holds = {}
        for name in names:
            if name.startswith(records.HOLD):
                hold = self._on_server(name)
                holds[name.removeprefix(records.HOLD)] = hold if isinstance(hold, ProviderHold) else None
        self._driver.apply(LearnedElsewhere(adaptive, holds))
        # A state whose order has not come yet, or has gone, must not look as if it was lifted here.
        here = self._here()
        self._agreed |= {name: self._on_server(name) if name in here else None for name in names}
