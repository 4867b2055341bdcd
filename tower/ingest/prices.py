"""List prices and context sizes, from the config or from the data that ships with genai-prices. Nothing is fetched."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from tower.config import Price
from tower.core import events as ev
from tower.runtimes.common.folding import DAY

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_RATES = ("input_mtok", "cache_read_mtok", "cache_write_mtok", "output_mtok", "cache_write_1h_mtok")


class _Tier(NamedTuple):
    above: int
    """The whole request pays this price if its prompt is longer."""
    price: Price


class Prices:
    """The library takes a third of a millisecond a call, so its rates are kept, by model and day."""

    def __init__(self, own: Mapping[str, Price]) -> None:
        self.own = own
        self._models: dict[str, ModelInfo | None] = {}
        self._tiers: dict[tuple[str, int], list[_Tier]] = {}

    def cost(self, spent: ev.TokensSpent) -> float | None:
        """By the config; else as the runtime logged it; else by the list."""
        if not spent.model or (spent.cost is not None and spent.model not in self.own):
            return spent.cost
        price = self.own.get(spent.model) or self._listed(spent.model, int(spent.at // DAY), spent.prompt)
        if price is None:
            return None
        tokens, long = spent.tokens, spent.long_cache_write
        usd = tokens.input * price.input + tokens.cache_read * price.cache_read
        usd += (tokens.cache_write - long) * price.cache_write
        return (usd + tokens.output * price.output + long * price.long_cache_write) / 1e6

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
            noon = datetime.fromtimestamp(min(max(day, 0), 100_000) * DAY + DAY / 2, UTC)
            self._tiers[model, day] = _tiers(info.get_prices(noon)) if info else []
        return next((tier.price for tier in self._tiers[model, day] if prompt > tier.above), None)


def _tiers(listed: object) -> list[_Tier]:
    """Dearest first. Empty unless both input and output have a price."""
    rates = [vars(listed).get(name) for name in _RATES]
    if rates[0] is None or rates[3] is None:
        return []
    # Without a price of their own, cached tokens cost what any input does.
    rates[1], rates[2] = (rates[0] if rate is None else rate for rate in rates[1:3])
    rates[4] = rates[2] if rates[4] is None else rates[4]
    starts = {-1, *(tier.start for rate in rates for tier in getattr(rate, "tiers", ()))}
    return [_Tier(start, Price(*(_rate(rate, start) for rate in rates))) for start in sorted(starts, reverse=True)]


def _rate(rate: Any, start: int) -> float:
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= start]
    return float(reached[-1] if reached else getattr(rate, "base", rate))
