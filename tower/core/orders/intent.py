"""An intent is what the operator typed or pressed, before its target has been looked up."""

from typing import Literal

from msgspec import Struct

from tower.core.events import ToolClass
from tower.core.orders.measures import Measure
from tower.core.orders.types import Budget, Kind, Order, ToolLimit
from tower.core.units import Hours

Verb = Kind | Literal["resume", "next wave", "default budget", "end quota hold"]


class Intent(Struct, frozen=True):
    """An Intent is a request to place or lift an order. A term that is None stays as the standing order has it."""

    verb: Verb
    target: str
    limit: int | None = None
    off: bool = False
    seconds: float | None = None
    by: int = 0
    """This moves a throttle from its current limit, so that keys pressed in a hurry all count."""
    auto: bool = False
    hours: Hours | None = None
    gap: float | None = None
    confirm: bool | None = None
    tool_class: ToolClass | None = None
    caps: tuple[tuple[Measure, float | None], ...] = ()
    """A cap of None takes that measure out of the budget."""
    reason: str | None = None
    model: str | None = None
    per_day: bool | None = None
    shared: bool | None = None

    @classmethod
    def to_lift(cls, order: Order, target: str) -> "Intent":
        """Returns the intent that lifts this order and no other."""
        if isinstance(order, Budget) and not order.caps:
            return cls("default budget", target)
        if order.source == "tower":
            return cls("end quota hold", target)
        if isinstance(order, ToolLimit):
            return cls(order.kind, target, off=True, tool_class=order.tool_class)
        hours = order.variant if isinstance(order.variant, Hours) else None
        return cls(order.kind, target, off=True, hours=hours, per_day=order.variant == "day", shared=order.is_shared)
