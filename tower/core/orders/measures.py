"""A measure is something that a budget can limit. This module says how each is typed and how it is shown."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from tower.core import units
from tower.core.text import money, short, size

Measure = Literal["tokens", "usd", "spawns", "depth", "tool_calls", "log_bytes"]
Caps = tuple[tuple[Measure, float], ...]

DAILY: tuple[Measure, ...] = ("tokens", "usd")
"""A daily budget can cap these."""
PAUSING: tuple[Measure, ...] = ("tokens", "usd", "log_bytes")
"""A subtree pauses when it reaches its cap on one of these."""


class Unit(NamedTuple):
    """A Unit says how the amounts of one measure are read and written."""

    parse: Callable[[str], float]
    show: Callable[[float], str]
    phrase: str


UNITS: dict[Measure, Unit] = {
    "tokens": Unit(units.whole, short, "{} tokens"),
    "usd": Unit(units.dollars, lambda usd: f"${money(usd)}", "{}"),
    "spawns": Unit(units.whole, short, "{} spawns"),
    "depth": Unit(units.whole, short, "depth {}"),
    "tool_calls": Unit(units.whole, short, "{} tool calls"),
    "log_bytes": Unit(units.byte_count, size, "{} of logs"),
}


def amount(measure: Measure, value: float) -> str:
    return UNITS[measure].phrase.format(UNITS[measure].show(value))


def share(measure: Measure, used: float, cap: float) -> str:
    """Returns words such as `4.54M of 8.00M tokens`."""
    unit = UNITS[measure]
    return unit.phrase.format(f"{unit.show(used)} of {unit.show(cap)}")
