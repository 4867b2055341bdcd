"""The orders view: what stands, and what each is doing."""

from rich.text import Text

from tower.core.intents import Intent
from tower.core.text import age, count, line
from tower.core.views import Standing
from tower.ui.cells import fit
from tower.ui.theme import ink


def entries(orders: tuple[Standing, ...], now: float) -> list[tuple[Intent, Text]]:
    """Each is keyed by the intent that lifts it."""
    found = []
    for standing in orders:
        order = standing.order
        facts = [count(standing.reaches, "live thread"), f"{standing.holds} held", f"{age(now - order.placed_at)} old"]
        facts += [f"{age(order.until - now)} left"] if order.until else []
        text = Text.assemble(fit(line(str(order)), 32, ink("held")), (f" {', '.join(facts)}", ink("faint")))
        found.append((Intent(order.kind, str(order.scope), off=True), text))
    return found
