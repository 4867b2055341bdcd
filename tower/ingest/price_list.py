"""This module looks models up in the price list that ships with genai-prices. It fetches nothing."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, time
from typing import TYPE_CHECKING, Any, NamedTuple

from tower.config import Price

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import ModelInfo

_SELLERS = {
    r"z[._-]?ai\b.*": "zai",
    r"(zhipu|bigmodel).*": "zhipuai",
    r"deepseek.*": "deepseek",
    r"(azure|foundry).*": "azure",
    r"fireworks.*": "fireworks",
    r"together.*": "together",
}
"""Runtimes and their users spell these providers in ways that the list does not know."""
_RESELLER = "openrouter"
_DECORATION = re.compile(r"\[\w+\]$|:(latest|thinking|nitro|floor|exacto)$|\((low|medium|x?high|max)\)$")
_CLOUD_PREFIX = re.compile(r"^([a-z-]+\.)?(anthropic|openai|deepseek|moonshotai|minimax|zai)\.")
_CLOUD_SUFFIX = re.compile(r"-v\d+(:\d+)?$|@\w+$")
_BEFORE_CLAUDE = re.compile(r".*[-:_](?=claude-)")
_CLAUDE = re.compile(r".*claude-(\d(?:[.-]\d)?)-(opus|sonnet|haiku)")
"""Some gateways put the version before the family."""
_CONTEXTS = {"fast": {"speed": "fast", "service_tier": "fast"}, "batch": {"processing": "batch"}}
"""The list knows any other tier as a `service_tier`."""
_RETIRED_FAST_MODES = {r"claude-opus-4[.-][67]\b": 6.0}
"""The list has dropped the fast mode of these models, which cost this many times the standard rates."""


class Step(NamedTuple):
    """A Step is the price that a whole request pays if its prompt has more tokens than `above`."""

    above: int
    price: Price


class ListPrice(NamedTuple):
    """A ListPrice is what the list says that a model costs at one moment."""

    steps: list[Step]
    """The step of the longest prompts comes first. There is none unless input and output are priced."""
    search_usd: float | None


def load() -> "DataSnapshot":
    """The first call takes about 0.2 s."""
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot()


def find(model: str, provider: str | None) -> "ModelInfo | None":
    """Finds a model as its provider sells it, or else as its maker does, under any spelling of its name."""
    for name, seller in _candidates(_DECORATION.sub("", model.strip().lower()), (provider or "").lower()):
        with suppress(LookupError):
            return load().find_provider_model(name, None, seller, None)[1]
    return None


def _candidates(model: str, provider: str) -> Iterator[tuple[str, str | None]]:
    """Yields names with their sellers, the most exact first. A seller of None stands for the model's maker."""
    path, _, name = model.rpartition("/")
    plain = _CLOUD_SUFFIX.sub("", _CLOUD_PREFIX.sub("", name))
    if _CLOUD_PREFIX.match(name):
        yield name, "aws"
    if provider:
        yield model, _seller(provider)
    if path:
        yield name, _seller(path.partition("/")[0])
    for spelling in dict.fromkeys(
        [model, name, plain, _CLAUDE.sub(r"claude-\2-\1", plain), _BEFORE_CLAUDE.sub("", plain)]
    ):
        # The maker of GLM has two lists. The dearer one is assumed, since a low price would defeat a budget.
        if spelling.startswith("glm-"):
            yield spelling, "zai"
        yield spelling, None
    yield model.removeprefix(f"{_RESELLER}/"), _RESELLER
    if plain.startswith("codex-"):
        yield plain, "openai"


def _seller(provider: str) -> str:
    return next((seller for pattern, seller in _SELLERS.items() if re.fullmatch(pattern, provider)), provider)


def has_peak_hours(info: "ModelInfo") -> bool:
    return isinstance(info.prices, list) and any(hasattr(each.constraint, "start_time") for each in info.prices)


def standard(info: "ModelInfo", moment: datetime) -> ListPrice:
    return _listed(info.get_prices(moment))


def in_tier(info: "ModelInfo", moment: datetime, tier: str) -> ListPrice | None:
    """Returns None if the list has no price for that tier of the model."""
    context = _CONTEXTS.get(tier, {"service_tier": tier})
    variants = [each for each in info.price_variants or () if each.when.items() <= context.items()]
    if variants:
        # The list gives a tier's price from the day on which it was checked, which is the best guess for earlier ones.
        days = [getattr(each.constraint, "start_date", moment.date()) for each in variants]
        return _listed(info.get_prices(max(moment, datetime.combine(min(days), time(), UTC)), context))
    for pattern, factor in _RETIRED_FAST_MODES.items():
        if tier == "fast" and re.search(pattern, info.id):
            return scaled(standard(info, moment), factor)
    return None


def scaled(listed: ListPrice, factor: float) -> ListPrice:
    """Multiplies the prices of tokens. A search costs the same in every tier and region."""
    steps = [Step(above, Price(*(rate * factor for rate in price))) for above, price in listed.steps]
    return ListPrice(steps, listed.search_usd)


def _listed(prices: object) -> ListPrice:
    known = {name: rate for name, rate in vars(prices).items() if rate is not None}
    search_usd = _rate(known["web_searches_kcount"], -1) / 1000 if "web_searches_kcount" in known else None
    if "input_mtok" not in known or "output_mtok" not in known:
        return ListPrice([], search_usd)
    # Without a price of their own, cached tokens cost what any input does.
    cache_read = known.get("cache_read_mtok", known["input_mtok"])
    cache_write = known.get("cache_write_mtok", known["input_mtok"])
    long_cache_write = known.get("cache_write_1h_mtok", cache_write)
    rates = [known["input_mtok"], cache_read, cache_write, known["output_mtok"], long_cache_write]
    starts = sorted({-1, *(tier.start for rate in rates for tier in getattr(rate, "tiers", ()))}, reverse=True)
    return ListPrice([Step(start, Price(*(_rate(rate, start) for rate in rates))) for start in starts], search_usd)


def _rate(rate: Any, start: int) -> float:
    """Returns a rate's value in the step that begins at `start`. A rate is a plain number, or a base with tiers."""
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= start]
    return float(reached[-1] if reached else getattr(rate, "base", rate))
