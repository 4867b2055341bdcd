"""This module reads an order as it is typed.

A command, a line on the screen and a rule in the config use the same words.
"""

from collections.abc import Mapping
from typing import cast

from tower.core import units
from tower.core.errors import TowerError
from tower.core.orders.intent import Intent, Verb
from tower.core.orders.measures import UNITS, Measure
from tower.core.orders.syntax import KEYWORDS, MEASURE_OPTIONS, SYNTAX, new_order
from tower.core.orders.targets import broad
from tower.core.orders.types import Order
from tower.core.text import line

USAGE = {verb: syntax.usage for verb, syntax in SYNTAX.items()}

_SWITCHES = {"confirm": True, "no-confirm": False}
_WITHOUT_VALUE = (*_SWITCHES, "shared")


def parse(text: str) -> Intent:
    words: list[str] = []
    options: dict[str, str | None] = {}
    typed = iter(units.with_whole_values(text.split()))
    for word in typed:
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            options[name] = value if equals or name in _WITHOUT_VALUE else next(typed, "")
        else:
            words.append(word)
    return intent(words, options)


def rule(text: str) -> Order:
    """Reads an order that stands for as long as it is in the config."""
    asked = parse(text)
    verbs = [verb for verb, syntax in SYNTAX.items() if syntax.can_be_rule]
    if asked.verb not in verbs or asked.off or asked.seconds:
        raise TowerError(f"a rule sets one of {', '.join(verbs)}, and has no off, warn, next, default or --for")
    if asked.shared:
        raise TowerError("a shared order is kept on the server, and not in a config: give it once, as a command")
    scope = broad(asked.target)
    if scope is None:
        raise TowerError(f"a rule's target is all, provider:NAME or model:NAME, not {line(asked.target, 40)!r}")
    return new_order(asked, scope, line(str(scope)), 0, "config")


def intent(words: list[str], options: Mapping[str, str | None]) -> Intent:
    """`options` are keyed by their names without the dashes. One that is None was not given."""
    if not words or words[0].lower() not in SYNTAX:
        raise TowerError(f"type one of {', '.join(SYNTAX)}, then a target, as in: throttle all 4")
    verb = cast(Verb, words[0].lower())
    syntax = SYNTAX[verb]
    given = {name: value for name, value in options.items() if value is not None}
    if unknown := given.keys() - {"for", *syntax.options}:
        raise TowerError(f"{verb} has no option --{line(min(unknown), 40)}")
    found = None
    if len(words) > 1:
        terms = [word.lower() if word.lower() in KEYWORDS else word for word in words[2:]]
        found = syntax.read(_with_options(verb, words[1], given), terms)
    if found is None:
        raise TowerError(f"write it as: {syntax.usage}")
    return found


def _with_options(verb: Verb, target: str, given: Mapping[str, str]) -> Intent:
    switches = [_SWITCHES[name] for name in given if name in _SWITCHES]
    caps = [(measure, _cap(measure, given[name])) for name, measure in MEASURE_OPTIONS.items() if name in given]
    if given.get("per", "day").strip().lower() != "day":
        raise TowerError("--per takes only day")
    return Intent(
        verb,
        target,
        seconds=units.duration(given["for"]) if "for" in given else None,
        hours=units.hours(given["hours"]) if "hours" in given else None,
        gap=units.pause_length(given["gap"]) if "gap" in given else None,
        confirm=switches[-1] if switches else None,
        caps=tuple(caps),
        per_day=True if "per" in given else None,
        shared=True if "shared" in given else None,
    )


def _cap(measure: Measure, text: str) -> float | None:
    return None if text.lower() == "off" else UNITS[measure].parse(text)
