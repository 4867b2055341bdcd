"""This module holds the orders as every part of the gate sees them."""

from collections.abc import Iterable

from tower.core.orders.types import AnyKind, Order, covering, of_kind
from tower.core.tree import Tree


class ActiveOrders:
    """ActiveOrders are the standing orders, and those among them whose hours have come."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self.standing: list[Order] = []
        self.in_force: list[Order] = []

    def update(self, standing: Iterable[Order], local_time: float) -> bool:
        """Returns True if the orders have changed, or which of them are in force."""
        before = self.standing, self.in_force
        self.standing = list(standing)
        self.in_force = [order for order in self.standing if order.applies_at(local_time)]
        return before != (self.standing, self.in_force)

    def on(self, name: str) -> list[Order]:
        """Returns the orders in force that cover a thread."""
        thread = self._tree.threads.get(name)
        return covering(self.in_force, self._tree, thread) if thread else []

    def of_kind_on(self, name: str, kind: type[AnyKind]) -> list[AnyKind]:
        thread = self._tree.threads.get(name)
        return covering(of_kind(self.in_force, kind), self._tree, thread) if thread else []
