"""Orders as they are spelled, on the command line, on the screen and in the config alike."""

from collections.abc import Callable, Mapping
from typing import Any, cast, get_args

from msgspec.structs import replace

from tower.core import units
from tower.core.errors import TowerError
from tower.core.events import ToolClass
from tower.core.orders.measures import UNITS, Measure
from tower.core.orders.resolve import Intent, Verb
from tower.core.orders.targets import broad
from tower.core.orders.types import Kind, Order
from tower.core.text import line

_MEASURES: dict[str, Measure] = {measure.replace("_", "-"): measure for measure in UNITS}
_VALUES: dict[str, tuple[str, Callable[[str], object]]] = {
    "for": ("seconds", units.duration),
    "hours": ("hours", units.hours),
    "gap": ("gap", units.pause_length),
}
_SWITCHES = {"confirm": True, "no-confirm": False}
_OPTIONS = {"throttle": ["hours"], "rate": ["hours"], "waves": ["gap", *_SWITCHES], "budget": [*_MEASURES]}
_RULES = ("throttle", "rate", "serialize", "waves", "budget", "tools", "guard")
USAGE = {
    "pause": "pause TARGET",
    "resume": "resume TARGET",
    "kill": "kill TARGET",
    "serialize": "serialize TARGET [off]",
    "guard": "guard TARGET warn|protect",
    "throttle": "throttle TARGET N|auto|off [--hours 13:00-18:00]",
    "rate": "rate TARGET N|off [--hours 13:00-18:00]",
    "waves": "waves TARGET N|next|off [--gap 30s] [--confirm]",
    "tools": "tools TARGET read|write|shared|external N|ask|off",
    "budget": f"budget TARGET [off|default] {' '.join(f'--{name}' for name in _MEASURES)}",
}


def parse(text: str) -> Intent:
    words: list[str] = []
    options: dict[str, str | None] = {}
    typed = iter(text.split())
    for word in typed:
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            options[name] = value if equals or name in _SWITCHES else next(typed, "")
        else:
            words.append(word)
    return intent(words, options)


def rule(text: str) -> Order:
    """An order that stands for as long as it is in the config."""
    asked = parse(text)
    if asked.verb not in _RULES or asked.off or asked.seconds:
        raise TowerError(f"a rule sets one of {', '.join(_RULES)}, and has no off, warn, next, default or --for")
    if (scope := broad(asked.target)) is None:
        raise TowerError(f"a rule's target is all, provider:NAME or model:NAME, not {line(asked.target, 40)!r}")
    order = Order(cast(Kind, asked.verb), scope, line(str(scope)), 0, source="config")
    return asked.onto(replace(order, hours=asked.hours, tool_class=asked.tool_class), None)


def intent(words: list[str], options: Mapping[str, str | None]) -> Intent:
    """`options` go by their names without the dashes. One that is None was not given."""
    if not words or words[0] not in USAGE:
        raise TowerError(f"type one of {', '.join(USAGE)}, then a target, as in: throttle all 4")
    given = {name: value for name, value in options.items() if value is not None}
    if unknown := given.keys() - {"for", *_OPTIONS.get(words[0], ())}:
        raise TowerError(f"{words[0]} has no option --{line(min(unknown), 40)}")
    fields: dict[str, Any] = {_VALUES[name][0]: _VALUES[name][1](given[name]) for name in given.keys() & _VALUES.keys()}
    fields.update(("confirm", _SWITCHES[name]) for name in given if name in _SWITCHES)
    caps = tuple((measure, _cap(measure, given[name])) for name, measure in _MEASURES.items() if name in given)
    return replace(_bare(words, bool(caps)), caps=caps, **fields)


def _bare(words: list[str], has_caps: bool) -> Intent:
    verb = cast(Verb, words[0])
    match words:
        case ["pause" | "resume" | "serialize" | "kill", target]:
            return Intent(verb, target)
        case ["serialize" | "throttle" | "rate" | "waves" | "budget", target, "off"] if not has_caps:
            return Intent(verb, target, off=True)
        case ["guard", target, ("warn" | "protect") as mode]:
            return Intent(verb, target, off=mode == "warn")
        case ["throttle", target, "auto"]:
            return Intent(verb, target, auto=True)
        case ["waves", target, "next"]:
            return Intent("next wave", target)
        case ["throttle" | "rate" | "waves", target, number]:
            return Intent(verb, target, _limit(number, verb))
        case ["tools", target, name, *terms] if name in get_args(ToolClass) and terms:
            about = Intent(verb, target, tool_class=cast(ToolClass, name), off=terms == ["off"])
            limits = [_limit(term, verb) for term in terms if term != "ask" and not about.off]
            return replace(about, limit=min(limits, default=None), confirm="ask" in terms or None)
        case ["budget", target, "default"] if not has_caps:
            return Intent("default budget", target)
        case ["budget", target] if has_caps:
            return Intent(verb, target)
    raise TowerError(f"write it as: {USAGE[verb]}")


def _limit(text: str, verb: str) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) < 10 and int(text) > 0):
        raise TowerError(f"{line(text, 40)!r} is not a limit, which is a whole number from 1 up: {USAGE[verb]}")
    return int(text)


def _cap(measure: Measure, text: str) -> float | None:
    return None if text == "off" else UNITS[measure].parse(text)
