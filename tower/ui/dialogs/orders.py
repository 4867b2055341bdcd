"""The orders view: what stands, and what each is doing."""

from rich.text import Text

from tower.core.orders.resolve import Intent
from tower.core.text import age, count, line
from tower.core.view.hosts import qualified
from tower.core.view.types import OrderStatus
from tower.ui.theme.styles import ink


def entries(orders: tuple[OrderStatus, ...], now: float) -> list[tuple[Intent, Text]]:
    """Each is keyed by the intent that lifts it."""
    found = []
    for standing in orders:
        order = standing.order
        facts = [count(standing.reaches, "live thread"), f"{standing.holds} held"]
        facts += [f"{age(now - order.placed_at)} old" if order.placed_at else order.source]
        facts += [f"{age(order.until - now)} left"] if order.until else []
        facts += [f"now {standing.limit}"] if order.auto else []
        name = Text(line(f"{standing.host}: " * bool(standing.host) + str(order)), ink("held"))
        name.pad_right(max(0, 32 - name.cell_len))
        text = name.append(f" {', '.join(filter(None, [*facts, standing.note]))}", ink("faint"))
        target = qualified(standing.host, str(order.scope))
        lift = Intent(order.kind, target, off=True, hours=order.hours, tool_class=order.tool_class)
        found.append(
            (Intent("default budget", lift.target) if order.kind == "budget" and not order.caps else lift, text)
        )
    return found
