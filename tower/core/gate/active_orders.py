"""The orders as all parts of the gate see them."""

from typing import NamedTuple

from tower.core.orders.types import Kind, Order, covering
from tower.core.tree import Tree


class Obstacle(NamedTuple):
    """Why a ticket waits. With no order it waits only a moment, for the gate to learn something."""

    order: Order | None
    why: str = ""
    keeps_floor: bool = False
    """The wait ends by itself, whatever else is held, so a serialized thread need not step aside."""


MOMENT = Obstacle(None, keeps_floor=True)


class Rules:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self.orders: list[Order] = []
        self.in_force: list[Order] = []
        """Without those whose hours have not come."""
        self.utc_offset = 0.0

    def refresh(self, now: float) -> None:
        local = now + self.utc_offset
        self.in_force = [order for order in self.orders if order.hours is None or order.hours.include(local)]

    def on(self, thread: str, *kinds: Kind) -> list[Order]:
        orders = [order for order in self.in_force if order.kind in kinds] if kinds else self.in_force
        return covering(orders, self._tree, self._tree.threads[thread]) if thread in self._tree.threads else []
