"""This module turns a host's shared state into named records, and checks the records that others have written.

Whatever a record says, it becomes a limit or nothing. No record can pause, kill, tell or answer a thread.
"""

from collections.abc import Iterable
from contextlib import suppress
from math import isfinite

import msgspec
from msgspec.structs import replace

from tower.core.orders.measures import DAILY
from tower.core.orders.types import Budget, Order, Rate, Throttle
from tower.core.sharing import AdaptiveState, ProviderHold, SharedNeeds
from tower.core.text import line
from tower.core.units import MINUTES_PER_DAY

SharedOrder = Throttle | Rate | Budget
Content = SharedOrder | AdaptiveState | ProviderHold

ORDER, ADAPTIVE, HOLD = "order ", "auto ", "hold "
"""The name of a record starts with one of these."""
_MAX_NAME_LENGTH = 200
_MAX_LIMIT = 10**9
_LAST_MOMENT = 10**11


def name_of(order: Order, prefix: str = ORDER) -> str:
    return f"{prefix}{order.kind} {order.scope} {order.variant or ''}".strip()


def of_host(orders: Iterable[Order], needs: SharedNeeds) -> dict[str, Content]:
    found: dict[str, Content] = {
        name_of(order): order for order in orders if isinstance(order, SharedOrder) and order.shared
    }
    found |= {name_of(order, ADAPTIVE): state for order, state in needs.adaptive.items()}
    return found | {HOLD + provider: hold for provider, hold in needs.holds.items()}


def encode(content: Content | None) -> str:
    return msgspec.json.encode(content).decode() if content else ""


def decode(name: str, value: str) -> Content | None:
    """Returns None for a record that is lifted or not sound, or of a kind that only a later tower knows."""
    if line(name, _MAX_NAME_LENGTH) != name:
        return None
    with suppress(msgspec.DecodeError):
        if name.startswith(ADAPTIVE):
            return msgspec.json.decode(value, type=AdaptiveState)
        if name.startswith(HOLD):
            return msgspec.json.decode(value, type=ProviderHold)
        order: SharedOrder = msgspec.json.decode(value, type=SharedOrder)
        if _is_sound(order) and name_of(order) == name:
            return replace(order, label=line(order.label, _MAX_NAME_LENGTH), source="operator")
    return None


def _is_sound(order: SharedOrder) -> bool:
    has_dates = all(0 <= moment <= _LAST_MOMENT for moment in (order.placed_at, order.until or 0))
    if not (order.shared and has_dates) or order.scope.kind == "thread":
        return False
    if isinstance(order, Budget):
        has_sound_caps = all(measure in DAILY and isfinite(cap) and cap >= 0 for measure, cap in order.caps)
        return order.per_day and bool(order.caps) and has_sound_caps
    if order.hours and not all(0 <= minute <= MINUTES_PER_DAY for minute in (order.hours.start, order.hours.end)):
        return False
    return order.is_adaptive or 1 <= (order.limit or 0) <= _MAX_LIMIT


def has_lapsed(content: Content | None, now: float) -> bool:
    """Each host drops such a record by itself, which is no edit."""
    if isinstance(content, ProviderHold):
        return content.resets_at is not None and now >= content.resets_at
    return isinstance(content, SharedOrder) and content.has_lapsed(now)
