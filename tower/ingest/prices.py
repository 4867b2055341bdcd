"""This module works out what a request cost, and says where that is only an estimate."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from operator import add
from typing import NamedTuple

from msgspec.structs import replace

from tower.config import Price
from tower.core import events as ev
from tower.ingest import price_list
from tower.ingest.price_list import ListPrice, Step
from tower.ingest.spend import cost_of
from tower.runtimes.common.request_run import RequestRun

_DAY_S = 86_400
_PEAK_HOURS_STEP_S = 900
_LAST_PRICED_AT = 100_000 * _DAY_S
"""A damaged log can hold any time, and a later one than this might not be a valid date."""

_REGION_FACTORS = {"": 1.0, "us": 1.1}
_DISCOUNT_TIERS = ("batch", "flex")
_FAST_SUFFIX = "-fast"

# What has no price is counted at what its kind usually costs, so that a budget is not left blind to it.
_USUAL_TIER_FACTOR = 2.0
_USUAL_REGION_FACTOR = 1.1
_USUAL_SEARCH_USD = 0.01

_STANDARD = ev.Terms()

Quote = tuple[float | None, str]
"""A Quote is a cost in dollars, with the reason why it is only an estimate, if it is."""


class _Rates(NamedTuple):
    """_Rates are the prices of a _Tariff during one period."""

    steps: list[Step]
    search_usd: float | None
    doubt: str


class _Tariff:
    """A _Tariff is what one model costs from one provider on one set of terms.

    The list takes a third of a millisecond a call, so its rates are kept for each period in which they cannot change.
    """

    def __init__(self, model: str, provider: str | None, terms: ev.Terms, configured: Mapping[str, Price]) -> None:
        self._model = model
        self._exact = configured.get(":".join(filter(None, [model, terms.tier, terms.region])))
        self._base = configured.get(model)
        self.is_configured = bool(self._exact or self._base)
        self._info = price_list.find(model, provider)
        if model.endswith(_FAST_SUFFIX) and not (self._base or (self._info and "fast" in self._info.id)):
            # Some gateways sell a fast mode as a model, whose name the list would take for the standard one.
            self._info = price_list.find(model.removesuffix(_FAST_SUFFIX), provider)
            terms = replace(terms, tier="fast")
        self._terms = terms
        self.context_window = self._info.context_window if self._info else None
        self._period_s = _PEAK_HOURS_STEP_S if self._info and price_list.has_peak_hours(self._info) else _DAY_S
        self._rates: dict[float, _Rates] = {}

    def at(self, moment: float) -> _Rates:
        period = moment // self._period_s
        if period not in self._rates:
            start = min(max(period * self._period_s, 0), _LAST_PRICED_AT)
            self._rates[period] = self._look_up(datetime.fromtimestamp(start, UTC))
        return self._rates[period]

    def common_rates(self, moments: Sequence[float]) -> _Rates | None:
        """Returns the rates that hold at all these moments, or None if they differ."""
        rates = self.at(min(moments))
        is_one_period = rates is self.at(max(moments))
        return rates if is_one_period or all(self.at(moment) == rates for moment in moments) else None

    def _look_up(self, moment: datetime) -> _Rates:
        terms = self._terms
        standard = price_list.standard(self._info, moment) if self._info else ListPrice([], None)
        unpriced = [terms.tool] if terms.tool else []
        if self._exact:
            return self._with_doubt(ListPrice([Step(-1, self._exact)], standard.search_usd), unpriced)
        base = ListPrice([Step(-1, self._base)], standard.search_usd) if self._base else standard
        listed = base
        if terms.tier:
            tiered = price_list.in_tier(self._info, moment, terms.tier) if self._info else None
            if tiered is None or not (standard.steps and standard.steps[-1].price.output):
                listed = price_list.scaled(base, 1.0 if terms.tier in _DISCOUNT_TIERS else _USUAL_TIER_FACTOR)
                unpriced.append(f"the tier {terms.tier}")
            elif self._base:
                listed = price_list.scaled(base, tiered.steps[-1].price.output / standard.steps[-1].price.output)
            else:
                listed = tiered
        if terms.region not in _REGION_FACTORS:
            unpriced.append(f"the region {terms.region}")
        listed = price_list.scaled(listed, _REGION_FACTORS.get(terms.region, _USUAL_REGION_FACTOR))
        return self._with_doubt(listed, unpriced)

    def _with_doubt(self, listed: ListPrice, unpriced: list[str]) -> _Rates:
        return _Rates(*listed, _doubt(" and ".join(unpriced), self._model) if unpriced else "")


class Prices:
    """A Prices is the config's prices together with the list's."""

    def __init__(self, configured: Mapping[str, Price]) -> None:
        self.configured = configured
        self._tariffs: dict[tuple[str, str | None, ev.Terms | None], _Tariff] = {}

    def cost(self, spent: ev.TokensSpent) -> float | None:
        return self.quote(spent)[0]

    def quote(self, spent: ev.TokensSpent) -> Quote:
        """A configured price wins over the logged cost, and that over the list price."""
        if not spent.model:
            return spent.cost, spent.doubt
        tariff = self._tariffs.get((spent.model, spent.provider, spent.terms)) or self._tariff(spent.model, spent)
        if spent.cost is not None and not tariff.is_configured:
            return spent.cost, spent.doubt
        steps, search_usd, doubt = tariff.at(spent.at)
        for above, price in steps:
            if spent.prompt > above:
                usd = cost_of(spent.tokens, spent.long_cache_write, price)
                if not spent.searches:
                    return usd, doubt
                if search_usd is None:
                    return usd + spent.searches * _USUAL_SEARCH_USD, doubt or _doubt("web searches", spent.model)
                return usd + spent.searches * search_usd, doubt
        return None, ""

    def price_of(self, run: RequestRun) -> Price | None:
        """Returns the price of a run's requests, or None unless all have the same one, of which there is no doubt."""
        if not run.like.model or run.like.doubt:
            return None
        rates = self._tariff(run.like.model, run.like).common_rates(run.times)
        if rates is None or rates.doubt or not rates.steps:
            return None
        *higher, lowest = rates.steps
        # Most runs stay far below the second step, so an upper bound saves adding up each prompt.
        if not higher or max(run.input) + max(run.cache_read) + max(run.cache_write) <= higher[-1].above:
            return lowest.price
        prompts = list(map(add, map(add, run.input, run.cache_read), run.cache_write))
        longest = max(prompts)
        step = next(step for step in rates.steps if longest > step.above)
        return step.price if min(prompts) > step.above else None

    def context_window(self, spent: ev.TokensSpent) -> int | None:
        return self._tariff(spent.model, spent).context_window if spent.model else None

    def _tariff(self, model: str, spent: ev.TokensSpent) -> _Tariff:
        key = model, spent.provider, spent.terms
        if key not in self._tariffs:
            self._tariffs[key] = _Tariff(model, spent.provider, spent.terms or _STANDARD, self.configured)
        return self._tariffs[key]


def _doubt(what: str, model: str) -> str:
    return f"no price is known for {what} on {model}"
