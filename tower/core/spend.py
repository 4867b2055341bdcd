"""This module adds up what requests to models have cost."""

from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import astuple

from tower.core.events import Tokens
from tower.core.text import money

K = TypeVar("K")


class Expense(Struct, frozen=True, gc=False, array_like=True):
    """An Expense is the sum of some requests to one model. They lie within one quarter of an hour, and so one day."""

    at: float
    runtime: str
    folder: str
    """This is the folder of the swarm's root, which stands for the project."""
    model: str
    tokens: Tokens
    cost: float
    """This is the cost in dollars of those tokens that have a known price."""
    unpriced: int = 0
    """This many of the tokens have no known price."""
    doubt: str = ""
    """This says why the cost may be too low."""
    host: str = ""


class SpendTotal(Struct, frozen=True):
    """A SpendTotal is the sum of any expenses."""

    tokens: Tokens
    priced_cost: float
    unpriced: int
    doubt: str

    @classmethod
    def of(cls, expenses: list[Expense]) -> "SpendTotal":
        counts = zip(*map(astuple, map(attrgetter("tokens"), expenses)), strict=True)
        cost = sum(map(attrgetter("cost"), expenses))
        unpriced = sum(map(attrgetter("unpriced"), expenses))
        doubt = next(filter(None, map(attrgetter("doubt"), expenses)), "")
        return cls(Tokens(*map(sum, counts)), cost, unpriced, doubt)

    def __add__(self, other: "SpendTotal") -> "SpendTotal":
        cost = self.priced_cost + other.priced_cost
        return SpendTotal(self.tokens + other.tokens, cost, self.unpriced + other.unpriced, self.doubt or other.doubt)

    @property
    def cost(self) -> float | None:
        """This is the cost of the tokens that have a known price, or None if none has."""
        return None if self.unpriced and self.unpriced >= self.tokens.total else self.priced_cost

    @property
    def dollars(self) -> str:
        """Shows the cost, with a plus if the true one may be higher."""
        is_partial = bool(self.unpriced or self.doubt)
        if self.cost is None or self.cost < 1:
            return money(self.cost, is_partial)
        # Unlike a cell of the tree, a sum of spend keeps its cents however large it is.
        return f"{self.cost:.2f}{'+' if is_partial else ''}"


def totals_by(expenses: Iterable[Expense], key: Callable[[Expense], K]) -> dict[K, SpendTotal]:
    groups: dict[K, list[Expense]] = {}
    for expense in expenses:
        groups.setdefault(key(expense), []).append(expense)
    return {name: SpendTotal.of(group) for name, group in groups.items()}


def costliest_first(totals: dict[str, SpendTotal]) -> list[tuple[str, SpendTotal]]:
    return sorted(totals.items(), key=lambda item: (-item[1].priced_cost, -item[1].tokens.total, item[0]))


def unpriced_models(expenses: Iterable[Expense]) -> list[str]:
    return sorted({expense.model or "an unnamed model" for expense in expenses if expense.unpriced})
