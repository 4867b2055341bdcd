"""This module has one class for each kind of order. Only orders are stored, and every state is derived from them.

To add a kind, write its class here and its row in `syntax.py`. Tags and field names are stored in `tower.db` and in
recordings, so a change to one needs a migration.
"""

from collections.abc import Iterable
from typing import Annotated, Literal, TypeVar, cast

from msgspec import Struct

from tower.core.events import ToolClass
from tower.core.export_policy import KEPT, ExportContext, ExportPolicy, Public
from tower.core.orders.measures import Caps, amount
from tower.core.orders.scope import EVERYTHING, Scope
from tower.core.text import age
from tower.core.thread import Thread
from tower.core.tree import Tree
from tower.core.units import Hours

RATE_WINDOW_S = 61.0
"""This is a minute and a second to spare, since requests do not all take equally long to reach the provider."""

Kind = Literal["pause", "throttle", "serialize", "kill", "rate", "waves", "tools", "budget", "quota", "guard", "model"]

Source = Literal["operator", "config", "default", "tower"]
"""This says who gave an order. Only the operator's orders are stored."""

Variant = Hours | ToolClass | Literal["day"] | None
"""This tells apart the orders of one kind that may stand on one scope at the same time."""

Layer = Literal["host", "shared", "default", "tower"]
"""Orders of different layers stand side by side, so a host can have a stricter limit than the one that it shares."""

Key = tuple[Kind, Scope, Variant, Layer]
"""A new order replaces the standing order that has the same key."""


def _export_label(label: str, order: "BaseOrder", context: ExportContext) -> str:
    """A label may be a session's title, so an export names the scope anew."""
    if order.scope.kind == "thread":
        return context.thread_name(order.scope.name)
    return DEFAULT_BUDGET.label if order.source == "default" else str(order.scope)


class BaseOrder(Struct, frozen=True, cache_hash=True, tag_field="kind"):
    """A BaseOrder holds what all kinds of order have in common. An order is what the operator wants of a scope."""

    scope: Scope
    label: Annotated[str, ExportPolicy(_export_label)]
    """This is the scope's name for people, such as the title of its top thread."""
    placed_at: float
    until: float | None = None
    source: Source = "operator"
    by_default_provider: bool = False
    """An earlier release stored this order, when each thread counted for its runtime's default provider."""

    @property
    def kind(self) -> Kind:
        return cast(Kind, self.__struct_config__.tag)

    @property
    def key(self) -> Key:
        return self.kind, self.scope, self.variant, self.layer

    @property
    def layer(self) -> Layer:
        if self.source == "default" or self.source == "tower":
            return self.source
        return "shared" if self.is_shared else "host"

    @property
    def is_shared(self) -> bool:
        """Says whether the limit is one for all hosts that name the same server."""
        return False

    @property
    def variant(self) -> Variant:
        return None

    @property
    def options(self) -> str:
        """Returns the options that a command needs in order to name a daily or a shared order."""
        needed = {"--per day": self.variant == "day", "--shared": self.is_shared}
        return " ".join(option for option, is_needed in needed.items() if is_needed)

    @property
    def fixed_limit(self) -> int | None:
        """Returns the number that the order sets, if it sets one."""
        return None

    @property
    def is_adaptive(self) -> bool:
        """Says whether tower chooses the limit."""
        return False

    def has_lapsed(self, now: float) -> bool:
        return self.until is not None and now >= self.until

    def applies_at(self, local_time: float) -> bool:
        return not isinstance(self.variant, Hours) or self.variant.include(local_time)

    def covers(self, tree: Tree, thread: Thread, lineage: set[str]) -> bool:
        if self.by_default_provider and thread.default_provider == self.scope.name.casefold():
            return True
        return self.scope.includes(tree, thread, lineage)

    def terms(self) -> str:
        """Returns the order in words, without its scope."""
        return self.kind

    def json_terms(self) -> dict[str, object]:
        """Returns the fields that only this kind has in `tower orders --json`."""
        return {}

    def __str__(self) -> str:
        words = f"{self.terms()} on {self.label}"
        if isinstance(self.variant, Hours):
            words += f" at {self.variant}"
        return f"shared {words}" if self.is_shared else words


class Pause(BaseOrder, frozen=True, tag="pause"):
    """A Pause stops each thread in its scope at the thread's next step."""


class Kill(BaseOrder, frozen=True, tag="kill"):
    """A Kill stops the threads that were in its scope when it was given, and their descendants.

    It does not cover the rest of its scope, so `kill all` spares later swarms.
    """

    victims: Annotated[tuple[str, ...], KEPT] = ()
    reason: str = ""
    """The parents of the victims are told these words of the operator's."""

    @property
    def advice(self) -> str:
        """Returns what a parent is told to do about the kill."""
        if self.reason:
            return f"The user has this reason and instruction for you: {self.reason}"
        return "Do not restart or replace it."

    def covers(self, tree: Tree, thread: Thread, lineage: set[str]) -> bool:
        return not lineage.isdisjoint(self.victims)


class Serialize(BaseOrder, frozen=True, tag="serialize"):
    """A Serialize lets one thread in its scope work at a time."""


class Guard(BaseOrder, frozen=True, tag="guard"):
    """A Guard refuses a write that would lose another thread's work."""

    def terms(self) -> str:
        return "guard protect"


class QuotaHold(BaseOrder, frozen=True, tag="quota"):
    """A QuotaHold stops a provider's requests while its quota is spent. Tower gives this order itself.

    One that the user gives has a `limit`. It holds nothing itself, but makes the quota count as spent at that percent.
    """

    limit: int | None = None

    @property
    def fixed_limit(self) -> int | None:
        return self.limit

    def terms(self) -> str:
        return f"quota {self.limit}%" if self.limit else "quota hold"


class Throttle(BaseOrder, frozen=True, tag="throttle"):
    """A Throttle limits how many model requests are in flight in its scope."""

    limit: int | None = None
    auto: bool = False
    hours: Hours | None = None
    shared: bool = False

    @property
    def is_shared(self) -> bool:
        return self.shared

    @property
    def variant(self) -> Variant:
        return self.hours

    @property
    def fixed_limit(self) -> int | None:
        return self.limit

    @property
    def is_adaptive(self) -> bool:
        return self.auto

    def terms(self) -> str:
        return "throttle auto" if self.auto else f"throttle {self.limit}"

    def json_terms(self) -> dict[str, object]:
        return {"auto": self.auto, "hours": str(self.hours) if self.hours else None}


class Rate(BaseOrder, frozen=True, tag="rate"):
    """A Rate limits how many model requests its scope sends in any minute."""

    limit: int = 1
    hours: Hours | None = None
    shared: bool = False

    @property
    def is_shared(self) -> bool:
        return self.shared

    @property
    def variant(self) -> Variant:
        return self.hours

    @property
    def fixed_limit(self) -> int:
        return self.limit

    def terms(self) -> str:
        return f"rate {self.limit}/min"

    def json_terms(self) -> dict[str, object]:
        return {"hours": str(self.hours) if self.hours else None}


class Waves(BaseOrder, frozen=True, tag="waves"):
    """A Waves order starts the children of each parent in its scope a few at a time."""

    limit: int = 1
    gap: float = 0.0
    confirm: bool = False

    @property
    def fixed_limit(self) -> int:
        return self.limit

    def terms(self) -> str:
        options = []
        if self.gap:
            options.append(f"{age(self.gap)} apart")
        if self.confirm:
            options.append("each on your word")
        return f"waves {self.limit} ({', '.join(options)})" if options else f"waves {self.limit}"

    def json_terms(self) -> dict[str, object]:
        return {"gap": self.gap, "confirm": self.confirm}


class ToolLimit(BaseOrder, frozen=True, tag="tools"):
    """A ToolLimit limits how many calls of one class run at once, or has each wait for the operator, or both."""

    tool_class: ToolClass = "shared"
    limit: int | None = None
    confirm: bool = False

    @property
    def variant(self) -> Variant:
        return self.tool_class

    @property
    def fixed_limit(self) -> int | None:
        return self.limit

    def terms(self) -> str:
        words = ["tools", self.tool_class]
        if self.limit:
            words.append(str(self.limit))
        if self.confirm:
            words.append("ask")
        return " ".join(words)

    def json_terms(self) -> dict[str, object]:
        return {"class": self.tool_class, "ask": self.confirm}


class Budget(BaseOrder, frozen=True, tag="budget"):
    """A Budget caps what a subtree may use. One without caps switches the default budget off.

    A daily one caps what all threads in its scope use together on each local day.
    """

    caps: Caps = ()
    per_day: bool = False
    shared: bool = False

    @property
    def is_shared(self) -> bool:
        return self.shared

    @property
    def variant(self) -> Variant:
        return "day" if self.per_day else None

    def terms(self) -> str:
        if not self.caps:
            return "no budget"
        caps = ", ".join(amount(measure, cap) for measure, cap in self.caps)
        if self.per_day:
            return f"budget of {caps} a day"
        return f"default budget of {caps}" if self.source == "default" else f"budget of {caps}"

    def json_terms(self) -> dict[str, object]:
        caps = {measure: cap if measure == "usd" else int(cap) for measure, cap in self.caps}
        return {"budget": caps, "per": "day"} if self.per_day else {"budget": caps}


class ChildModel(BaseOrder, frozen=True, tag="model"):
    """A ChildModel names the model of each child that a thread in its scope spawns from now on. It holds nothing."""

    model: Public = ""

    def terms(self) -> str:
        return f"model {self.model} for new children"

    def json_terms(self) -> dict[str, object]:
        return {"model": self.model}


Order = Pause | Kill | Serialize | Guard | QuotaHold | Throttle | Rate | Waves | ToolLimit | Budget | ChildModel

AnyKind = TypeVar("AnyKind", bound=BaseOrder)

DEFAULT_BUDGET = Budget(
    EVERYTHING, "each swarm", 0, source="default", caps=(("spawns", 200), ("depth", 5), ("log_bytes", 20 << 30))
)


def with_rules(orders: list[Order], rules: Iterable[Order]) -> list[Order]:
    """Adds the config's rules to the orders. An order takes the place of the rule that has the same key."""
    given = {order.key for order in orders}
    return [*orders, *(rule for rule in rules if rule.key not in given)]


def covering(orders: list[AnyKind], tree: Tree, thread: Thread) -> list[AnyKind]:
    """Returns those of the orders that apply to a thread."""
    if not orders:
        return []
    lineage = set()
    for member in tree.lineage(thread):
        lineage.add(member.id)
        # An order that was given to a queued spawn names the child by its spawn call.
        if member.spawn_call:
            lineage.add(member.spawn_call)
    return [order for order in orders if order.covers(tree, thread, lineage)]


def of_kind(orders: Iterable[Order], kind: type[AnyKind]) -> list[AnyKind]:
    return [order for order in orders if isinstance(order, kind)]


def first(orders: Iterable[Order], kind: type[AnyKind]) -> AnyKind | None:
    for order in orders:
        if isinstance(order, kind):
            return order
    return None
