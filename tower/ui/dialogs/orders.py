"""The orders dialog lists the standing orders, and what each is doing."""

from rich.text import Text

from tower.core.orders.intent import Intent
from tower.core.text import age, count, line
from tower.core.view.hosts import qualified
from tower.core.view.types import OrderStatus
from tower.ui.theme.styles import fg

_NAME_WIDTH = 32


def entries(orders: tuple[OrderStatus, ...], now: float) -> list[tuple[Intent, Text]]:
    """Returns a line for each order, with the intent that would lift the order."""
    return [(_intent_to_lift(status), _describe(status, now)) for status in orders]


def _describe(status: OrderStatus, now: float) -> Text:
    order = status.order
    facts = [count(status.reaches, "live thread"), f"{status.holds} held"]
    facts.append(f"{age(now - order.placed_at)} old" if order.placed_at else order.source)
    if order.until:
        facts.append(f"{age(order.until - now)} left")
    if order.is_adaptive:
        facts.append(f"now {status.limit}")
    facts.append(status.note)
    text = Text(line(f"{status.host}: {order}" if status.host else str(order)), fg("held"))
    text.pad_right(max(0, _NAME_WIDTH - text.cell_len))
    return text.append(f" {', '.join(filter(None, facts))}", fg("faint"))


def _intent_to_lift(status: OrderStatus) -> Intent:
    return Intent.to_lift(status.order, qualified(status.host, str(status.order.scope)))
