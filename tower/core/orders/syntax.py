"""This module lists the kinds of order: how each is typed, and how the typed terms become an order."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple, cast, get_args

from msgspec.structs import replace

from tower.core import units
from tower.core.errors import TowerError
from tower.core.events import ToolClass
from tower.core.orders import types
from tower.core.orders.intent import Intent
from tower.core.orders.measures import DAILY, UNITS, Measure
from tower.core.orders.scope import Scope
from tower.core.orders.types import Kind, Order, Source
from tower.core.text import line

MEASURE_OPTIONS: dict[str, Measure] = {measure.replace("_", "-"): measure for measure in UNITS}
KEYWORDS = frozenset({"off", "auto", "next", "default", "warn", "protect", "ask", *get_args(ToolClass)})
"""These words may be typed in any case. Otherwise `model all OFF` would name a model."""
_MAX_DIGITS = 9
_PERCENT = re.compile(r"100|[1-9][0-9]?")
_MODEL_NAME = re.compile(r"\w[\w.:/@+~\[\]-]{0,150}")


def _read_nothing(intent: Intent, words: list[str]) -> Intent | None:
    return None if words else intent


def _read_off(intent: Intent, words: list[str]) -> Intent | None:
    return replace(intent, off=True) if words == ["off"] else _read_nothing(intent, words)


def _read_number(intent: Intent, words: list[str]) -> Intent | None:
    if len(words) != 1:
        return None
    if words == ["off"]:
        return replace(intent, off=True)
    return replace(intent, limit=_limit(words[0], intent))


def _read_guard(intent: Intent, words: list[str]) -> Intent | None:
    return replace(intent, off=words == ["warn"]) if words in (["warn"], ["protect"]) else None


def _read_throttle(intent: Intent, words: list[str]) -> Intent | None:
    return replace(intent, auto=True) if words == ["auto"] else _read_number(intent, words)


def _read_waves(intent: Intent, words: list[str]) -> Intent | None:
    return replace(intent, verb="next wave") if words == ["next"] else _read_number(intent, words)


def _read_tools(intent: Intent, words: list[str]) -> Intent | None:
    if len(words) < 2 or words[0] not in get_args(ToolClass):
        return None
    intent = replace(intent, tool_class=cast(ToolClass, words[0]))
    terms = words[1:]
    if terms == ["off"]:
        return replace(intent, off=True)
    limits = [_limit(term, intent) for term in terms if term != "ask"]
    return replace(intent, limit=min(limits, default=None), confirm=True if "ask" in terms else None)


def _read_quota(intent: Intent, words: list[str]) -> Intent | None:
    if not intent.target.rpartition("/")[2].startswith("provider:"):
        return None
    terms = [word.removesuffix("%") for word in words if word != "%"]
    if len(terms) == 1 and terms != ["off"] and not _PERCENT.fullmatch(terms[0]):
        raise TowerError(f"{line(terms[0], 40)!r} is not a part of the quota: give a whole percent from 1 to 100")
    return _read_number(intent, terms)


def _read_budget(intent: Intent, words: list[str]) -> Intent | None:
    if intent.shared and not intent.per_day:
        raise TowerError("only a daily budget can be shared: add --per day")
    if intent.per_day and (words == ["default"] or any(measure not in DAILY for measure, _ in intent.caps)):
        raise TowerError("a daily budget takes --tokens, --usd or off")
    if intent.caps:
        return _read_nothing(intent, words)
    if words == ["default"]:
        return replace(intent, verb="default budget")
    amount = " ".join(words)
    if units.names_dollars(amount):
        return replace(intent, caps=(("usd", units.dollars(amount)),))
    if amount.lower().endswith("tokens"):
        return replace(intent, caps=(("tokens", units.whole(amount)),))
    return replace(intent, off=True) if words == ["off"] else None


def _read_model(intent: Intent, words: list[str]) -> Intent | None:
    if len(words) != 1:
        return None
    if not _MODEL_NAME.fullmatch(words[0]):
        raise TowerError(f"{line(words[0], 40)!r} is not the name of a model, such as haiku or zai/glm-5")
    return replace(intent, off=True) if words == ["off"] else replace(intent, model=words[0])


def _limit(text: str, intent: Intent) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) <= _MAX_DIGITS and int(text) > 0):
        usage = SYNTAX[intent.verb].usage
        raise TowerError(f"{line(text, 40)!r} is not a limit, which is a whole number from 1 up: {usage}")
    return int(text)


def _given_terms(intent: Intent, order: Order) -> dict[str, Any]:
    """Returns those terms of the intent that were given and that this kind of order has."""
    names = [name for name in order.__struct_fields__ if name in intent.__struct_fields__]
    return {name: getattr(intent, name) for name in names if getattr(intent, name) is not None}


def _throttle_terms(intent: Intent, order: Order) -> dict[str, Any]:
    """A number and `auto` replace each other."""
    return _given_terms(intent, order) | {"limit": intent.limit}


def _budget_terms(intent: Intent, order: Order) -> dict[str, Any]:
    """The caps that the intent does not name stay as they are."""
    caps: dict[Measure, float | None] = dict(cast(types.Budget, order).caps)
    caps.update(intent.caps)
    kept = tuple((measure, caps[measure]) for measure in UNITS if caps.get(measure) is not None)
    return _given_terms(intent, order) | {"caps": kept}


class Syntax(NamedTuple):
    """A Syntax is one row of the table: all that the parser knows about one verb."""

    order_type: type[Order] | None
    usage: str
    read: Callable[[Intent, list[str]], Intent | None]
    """This takes the words after the target. It returns None if they do not fit the usage."""
    options: tuple[str, ...] = ()
    """Every verb also takes `--for`."""
    can_be_rule: bool = False
    terms: Callable[[Intent, Order], dict[str, Any]] = _given_terms
    """This returns the fields of the order that the intent changes."""


_HOURS = "[--hours 13:00-18:00] [--shared]"

SYNTAX: dict[str, Syntax] = {
    "pause": Syntax(types.Pause, "pause TARGET", _read_nothing),
    "resume": Syntax(None, "resume TARGET", _read_nothing),
    "kill": Syntax(types.Kill, "kill TARGET", _read_nothing),
    "serialize": Syntax(types.Serialize, "serialize TARGET [off]", _read_off, can_be_rule=True),
    "guard": Syntax(types.Guard, "guard TARGET warn|protect", _read_guard, can_be_rule=True),
    "model": Syntax(types.ChildModel, "model TARGET NAME|off", _read_model, can_be_rule=True),
    "throttle": Syntax(
        types.Throttle,
        f"throttle TARGET N|auto|off {_HOURS}",
        _read_throttle,
        options=("hours", "shared"),
        can_be_rule=True,
        terms=_throttle_terms,
    ),
    "rate": Syntax(
        types.Rate, f"rate TARGET N|off {_HOURS}", _read_number, options=("hours", "shared"), can_be_rule=True
    ),
    "quota": Syntax(types.QuotaHold, "quota provider:NAME PERCENT|off", _read_quota, can_be_rule=True),
    "waves": Syntax(
        types.Waves,
        "waves TARGET N|next|off [--gap 30s] [--confirm]",
        _read_waves,
        options=("gap", "confirm", "no-confirm"),
        can_be_rule=True,
    ),
    "tools": Syntax(
        types.ToolLimit, "tools TARGET read|write|shared|external N|ask|off", _read_tools, can_be_rule=True
    ),
    "budget": Syntax(
        types.Budget,
        f"budget TARGET [off|default] {' '.join(f'--{name}' for name in MEASURE_OPTIONS)} [--per day] [--shared]",
        _read_budget,
        options=(*MEASURE_OPTIONS, "per", "shared"),
        can_be_rule=True,
        terms=_budget_terms,
    ),
}


def new_order(intent: Intent, scope: Scope, label: str, now: float, source: Source = "operator") -> Order:
    """Returns the order that the intent asks for where none of its kind stands."""
    order_type = SYNTAX[cast(Kind, intent.verb)].order_type
    assert order_type, f"{intent.verb} places no order"
    if intent.shared and scope.kind == "thread":
        raise TowerError("a shared order's target is all, provider:NAME or model:NAME")
    if intent.shared:
        # Every host has to arrive at the same order, however its name was typed.
        scope = Scope(scope.kind, scope.name.casefold())
    until = now + intent.seconds if intent.seconds else None
    return with_terms(order_type(scope, label, now, until, source), intent)


def with_terms(order: Order, intent: Intent) -> Order:
    return replace(order, **SYNTAX[order.kind].terms(intent, order))
