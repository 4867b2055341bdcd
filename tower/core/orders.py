"""What the operator wants of a scope. Only orders are stored; every state is derived from them."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from tower.core.thread import Thread
from tower.core.tree import Tree

Kind = Literal["pause", "throttle", "serialize", "kill"]


class Scope(Struct, frozen=True):
    kind: Literal["thread", "all", "provider", "model"]
    name: str = ""

    def __str__(self) -> str:
        """As it is typed on the command line."""
        return {"thread": self.name, "all": "all"}.get(self.kind) or f"{self.kind}:{self.name}"

    def top(self, tree: Tree) -> Thread | None:
        """The thread named: by its id, or by that of the spawn call that stood in for it when the order was given."""
        if self.kind != "thread":
            return None
        spawned = (thread for thread in tree.threads.values() if thread.spawn_call == self.name)
        return tree.threads.get(self.name) or next(spawned, None)

    def members(self, tree: Tree) -> list[Thread]:
        if self.kind == "thread":
            top = self.top(tree)
            return tree.subtree(top) if top else []
        return [thread for thread in tree.threads.values() if self.holds(tree, thread, set())]

    def holds(self, tree: Tree, thread: Thread, lineage: set[str]) -> bool:
        match self.kind:
            case "thread":
                return self.name in lineage
            case "provider":
                return (thread.provider or "").casefold() == self.name.casefold()
            case "model":
                return (tree.model(thread) or "").casefold() == self.name.casefold()
            case "all":
                return True


class Order(Struct, frozen=True):
    """A scope has at most one order of each kind.

    A kill covers `victims` and their descendants, and not its whole scope, so that `kill all` spares later swarms.
    """

    kind: Kind
    scope: Scope
    label: str
    placed_at: float
    limit: int | None = None
    until: float | None = None
    victims: tuple[str, ...] = ()

    @property
    def key(self) -> tuple[Kind, Scope]:
        return self.kind, self.scope

    def has_lapsed(self, now: float) -> bool:
        return self.until is not None and now >= self.until

    def __str__(self) -> str:
        return f"{self.kind}{'' if self.limit is None else f' {self.limit}'} on {self.label}"


class Change(Struct, frozen=True):
    """One act of the operator, in a form that can be reversed."""

    placed: tuple[Order, ...] = ()
    lifted: tuple[Order, ...] = ()

    def reverse(self) -> "Change":
        """A kill that was lifted does not come back this way: a kill is always asked for, and confirmed."""
        narrowed = {order.key: set(order.victims) for order in self.placed}
        restored = (o for o in self.lifted if o.kind != "kill" or set(o.victims) <= narrowed.get(o.key, set()))
        placed = tuple(restored)
        kept = {order.key for order in self.lifted} - {order.key for order in placed}
        return Change(placed, tuple(order for order in self.placed if order.key not in kept))

    def __str__(self) -> str:
        gone = [order for order in self.lifted if all(order.key != other.key for other in self.placed)]
        parts = [*(f"{order} is lifted" for order in gone), *(f"{order} stands" for order in self.placed)]
        return "; ".join(parts) or "nothing changes, since a kill is never given by undoing"

    def onto(self, orders: Iterable[Order]) -> list[Order]:
        replaced = {order.key for order in (*self.placed, *self.lifted)}
        return [*(order for order in orders if order.key not in replaced), *self.placed]


def covering(orders: Iterable[Order], tree: Tree, thread: Thread) -> list[Order]:
    """The orders that apply to a thread."""
    orders = list(orders)
    if not orders:
        return []
    lineage = {name for member in tree.lineage(thread) for name in (member.id, member.spawn_call) if name}
    return [
        order
        for order in orders
        if (not lineage.isdisjoint(order.victims) if order.kind == "kill" else order.scope.holds(tree, thread, lineage))
    ]


def first(orders: Iterable[Order], kind: Kind) -> Order | None:
    return next((order for order in orders if order.kind == kind), None)
