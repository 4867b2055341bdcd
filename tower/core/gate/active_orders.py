"""This module holds the orders as every part of the gate sees them."""

from collections.abc import Iterable

from msgspec.structs import replace

from tower.core.orders.types import AnyKind, Order, covering, of_kind
from tower.core.thread import Thread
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

    def on_thread(self, thread: Thread) -> list[Order]:
        return covering(self.in_force, self._tree, thread)

    def of_kind_on(self, name: str, kind: type[AnyKind]) -> list[AnyKind]:
        thread = self._tree.threads.get(name)
        return covering(of_kind(self.in_force, kind), self._tree, thread) if thread else []


def as_caller_of(thread: Thread, provider: str, model: str) -> Thread:
    """Returns the thread as orders see it in one request. It is a copy if the thread has called another model since."""
    if provider in ("", thread.provider) and model in ("", thread.model):
        return thread
    return replace(thread, provider=provider or thread.provider, model=model or thread.model)
