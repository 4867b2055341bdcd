"""This module knows what models cost and how large their contexts are. It fetches nothing."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from tower.config import Price
from tower.core import events as ev

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

DAY_S = 86_400
_LAST_PRICED_DAY = 100_000
"""A damaged log can hold any time, and a later day than this might not be a valid date."""


class _Tier(NamedTuple):
    """A _Tier is the price that a whole request pays if its prompt has more tokens than `above`."""

    above: int
    price: Price


class Prices:
    """A Prices is the price list: the config's prices, and those that ship with genai-prices.

    The library takes a third of a millisecond a call, so its rates are cached by model and day.
    """

    def __init__(self, configured: Mapping[str, Price]) -> None:
        self.configured = configured
        self._models: dict[str, ModelInfo | None] = {}
        self._tiers: dict[tuple[str, int], list[_Tier]] = {}

    def cost(self, spent: ev.TokensSpent) -> float | None:
        """Returns the cost in dollars. A configured price wins over the logged cost, and that over the list price."""
        if not spent.model or (spent.cost is not None and spent.model not in self.configured):
            return spent.cost
        price = self.configured.get(spent.model) or self._listed(spent.model, int(spent.at // DAY_S), spent.prompt)
        if price is None:
            return None
        tokens = spent.tokens
        micro_usd = (
            tokens.input * price.input
            + tokens.cache_read * price.cache_read
            + (tokens.cache_write - spent.long_cache_write) * price.cache_write
            + tokens.output * price.output
            + spent.long_cache_write * price.long_cache_write
        )
        return micro_usd / 1e6

    def context_window(self, model: str) -> int | None:
        info = self._model(model)
        return info.context_window if info else None

    def _model(self, model: str) -> "ModelInfo | None":
        if model not in self._models:
            from genai_prices.data_snapshot import get_snapshot

            try:
                self._models[model] = get_snapshot().find_provider_model(model, None, None, None)[1]
            except LookupError:
                self._models[model] = None
        return self._models[model]

    def _listed(self, model: str, day: int, prompt: int) -> Price | None:
        if (model, day) not in self._tiers:
            info = self._model(model)
            noon = datetime.fromtimestamp(min(max(day, 0), _LAST_PRICED_DAY) * DAY_S + DAY_S / 2, UTC)
            self._tiers[model, day] = _tiers(info.get_prices(noon)) if info else []
        return next((tier.price for tier in self._tiers[model, day] if prompt > tier.above), None)


def _tiers(listed: object) -> list[_Tier]:
    """Returns a model's tiers, that of the longest prompts first. It has none unless input and output are priced."""
    known = {name: rate for name, rate in vars(listed).items() if rate is not None}
    if "input_mtok" not in known or "output_mtok" not in known:
        return []
    # Without a price of their own, cached tokens cost what any input does.
    cache_read = known.get("cache_read_mtok", known["input_mtok"])
    cache_write = known.get("cache_write_mtok", known["input_mtok"])
    long_cache_write = known.get("cache_write_1h_mtok", cache_write)
    rates = [known["input_mtok"], cache_read, cache_write, known["output_mtok"], long_cache_write]
    starts = {-1, *(tier.start for rate in rates for tier in getattr(rate, "tiers", ()))}
    return [_Tier(start, Price(*(_rate(rate, start) for rate in rates))) for start in sorted(starts, reverse=True)]


def _rate(rate: Any, start: int) -> float:
    """Returns a rate's value in the tier that begins at `start`. A rate is a plain number, or a base with tiers."""
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= start]
    return float(reached[-1] if reached else getattr(rate, "base", rate))
