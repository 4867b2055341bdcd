"""What the operator wants of a scope. Only orders are stored; every state is derived from them."""

from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import Struct

from tower.core.events import ToolClass
from tower.core.export_policy import KEPT, ExportContext, ExportPolicy, Public
from tower.core.orders.measures import Caps, amount
from tower.core.text import age
from tower.core.thread import Thread
from tower.core.tree import Tree
from tower.core.units import Hours

Kind = Literal["pause", "throttle", "serialize", "kill", "rate", "waves", "tools", "budget", "quota", "guard"]
Source = Literal["operator", "config", "default", "tower"]
"""Only the operator's orders are stored. Tower's own is the hold on a provider whose quota is spent."""


class Scope(Struct, frozen=True):
    kind: Literal["thread", "all", "provider", "model"]
    name: Public = ""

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


Key = tuple[Kind, Scope, Hours | None, ToolClass | None, bool]


def _export_label(label: str, order: "Order", context: ExportContext) -> str:
    """A label may be a session's title, so an export names the scope anew."""
    if order.scope.kind == "thread":
        return context.thread_name(order.scope.name)
    return DEFAULT_BUDGET.label if order.source == "default" else str(order.scope)


class Order(Struct, frozen=True, cache_hash=True):
    """A scope has at most one order of each kind, for each span of hours and each class of tool.

    A kill covers `victims` and their descendants, and not its whole scope, so that `kill all` spares later swarms.
    """

    kind: Kind
    scope: Scope
    label: Annotated[str, ExportPolicy(_export_label)]
    placed_at: float
    limit: int | None = None
    until: float | None = None
    victims: Annotated[tuple[str, ...], KEPT] = ()
    auto: bool = False
    hours: Hours | None = None
    gap: float = 0.0
    confirm: bool = False
    """Each wave, or each call, waits for the operator."""
    tool_class: ToolClass | None = None
    caps: Caps = ()
    """A budget without any switches the default one off."""
    source: Source = "operator"

    @property
    def key(self) -> Key:
        return self.kind, self.scope, self.hours, self.tool_class, self.source == "default"

    def has_lapsed(self, now: float) -> bool:
        return self.until is not None and now >= self.until

    def __str__(self) -> str:
        return f"{self._terms()} on {self.label}{f' at {self.hours}' if self.hours else ''}"

    def _terms(self) -> str:
        match self.kind:
            case "budget":
                caps = ", ".join(amount(*cap) for cap in self.caps)
                return f"{'default ' * (self.source == 'default')}budget of {caps}" if caps else "no budget"
            case "throttle" | "rate":
                return f"{self.kind} {'auto' if self.auto else self.limit}{'/min' * (self.kind == 'rate')}"
            case "waves":
                options = ", ".join([f"{age(self.gap)} apart"] * bool(self.gap) + ["each on your word"] * self.confirm)
                return f"waves {self.limit}{f' ({options})' if options else ''}"
            case "tools":
                return f"tools {self.tool_class}{f' {self.limit}' if self.limit else ''}{' ask' * self.confirm}"
        return {"quota": "quota hold", "guard": "guard protect"}.get(self.kind, self.kind)


DEFAULT_BUDGET = Order(
    "budget", Scope("all"), "each swarm", 0, source="default",
    caps=(("spawns", 200), ("depth", 5), ("log_bytes", 20 << 30)),
)  # fmt: skip


class OrderChange(Struct, frozen=True):
    """One act of the operator, in a form that can be reversed."""

    placed: tuple[Order, ...] = ()
    lifted: tuple[Order, ...] = ()
    repair: str = ""
    """Or instead, the name under which an accept, a revert or a recovery is kept; `about` says of what."""
    about: str = ""
    id: str = ""
    """The daemon sets this when it records the change, so that a client can ask to undo this very one."""

    def overlaps(self, other: "OrderChange") -> bool:
        """Tells whether undoing one of the two changes could disturb the other."""
        if self.repair and other.repair:
            return True
        keys = {order.key for order in (*self.placed, *self.lifted)}
        return any(order.key in keys for order in (*other.placed, *other.lifted))

    def reverse(self) -> "OrderChange":
        """A kill that was lifted does not come back this way: a kill is always asked for, and confirmed."""
        narrowed = {order.key: set(order.victims) for order in self.placed}
        restored = (o for o in self.lifted if o.kind != "kill" or set(o.victims) <= narrowed.get(o.key, set()))
        placed = tuple(restored)
        kept = {order.key for order in self.lifted} - {order.key for order in placed}
        return OrderChange(
            placed, tuple(order for order in self.placed if order.key not in kept), self.repair, self.about
        )

    def __str__(self) -> str:
        if self.repair:
            return f"the {self.repair.split()[0]} of {self.about}"
        gone = [order for order in self.lifted if all(order.key != other.key for other in self.placed)]
        parts = [*(f"{order} is lifted" for order in gone), *(f"{order} stands" for order in self.placed)]
        return "; ".join(parts) or "nothing changes, since a kill is never given by undoing"

    def onto(self, orders: Iterable[Order]) -> list[Order]:
        replaced = {order.key for order in (*self.placed, *self.lifted)}
        return [*(order for order in orders if order.key not in replaced), *self.placed]


def with_rules(orders: list[Order], rules: Iterable[Order]) -> list[Order]:
    """An order takes the place of the config's rule of the same kind on the same target, for as long as it stands."""
    given = {order.key for order in orders}
    return [*orders, *(rule for rule in rules if rule.key not in given)]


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
