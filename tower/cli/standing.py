"""`tower orders`. It works with no daemon, and leaves none behind."""

import time
from typing import Any

from tower.cli import reaching
from tower.cli.output import host_field, iso, print_json
from tower.core.hosts import qualified
from tower.core.text import age
from tower.core.views import Standing
from tower.link import messages as msg

_SOURCES = {"config": "from the config", "default": "on since attach", "tower": "placed by tower"}
_SOME = "A host's daemon is not running, so its orders hold nothing until `tower --host HOST daemon start`."


def orders(as_json: bool) -> None:
    found = reaching.ask(msg.ListOrders(), msg.Orders)
    _print(found.standing, found.enforced, as_json)
    reaching.report_missed(found.missed)


def _print(standing: list[Standing], enforced: bool, as_json: bool) -> None:
    given = [entry for entry in standing if entry.order.source == "operator"]
    rules = [entry for entry in standing if entry.order.source != "operator"]
    if as_json:
        print_json({"enforced": enforced, "orders": list(map(_fields, given)), "rules": list(map(_fields, rules))})
        return
    print(*map(_words, given) if given else ["no orders stand"], *map(_words, rules), sep="\n")
    if standing and not enforced:
        print(
            "The daemon is not running, so these hold nothing until `tower daemon start`."
            if not standing[0].host
            else _SOME
        )


def _words(standing: Standing) -> str:
    order, now = standing.order, time.time()
    facts = [
        qualified(standing.host, str(order.scope)),
        _SOURCES.get(order.source) or f"given {age(now - order.placed_at)} ago",
    ]
    facts += [f"{age(order.until - now)} left"] if order.until else []
    facts += [f"now {standing.limit}"] if order.auto and standing.limit else []
    return f"{order}  ({', '.join(filter(None, [*facts, standing.note]))})"


def _fields(standing: Standing) -> dict[str, Any]:
    order = standing.order
    terms: dict[str, dict[str, Any]] = {
        "throttle": {"auto": order.auto, "hours": order.hours and str(order.hours)},
        "rate": {"hours": order.hours and str(order.hours)},
        "waves": {"gap": order.gap, "confirm": order.confirm},
        "tools": {"class": order.tool_class, "ask": order.confirm},
        "budget": {"budget": {measure: cap if measure == "usd" else int(cap) for measure, cap in order.caps}},
    }
    return {
        **host_field(standing.host),
        "kind": order.kind,
        "target": str(order.scope),
        "label": order.label,
        "limit": standing.limit,
        "placed_at": iso(order.placed_at) if order.placed_at else None,
        "until": None if order.until is None else iso(order.until),
        "source": order.source,
        "note": standing.note,
    } | terms.get(order.kind, {})
