"""`tower orders`. It works with no daemon, and leaves none behind."""

import asyncio
import os
import time
from typing import Any

from tower import config
from tower.cli.output import HOST, iso, print_json
from tower.core.orders import Order, with_rules
from tower.core.text import age
from tower.core.views import Standing
from tower.daemon import lifecycle
from tower.link import messages as msg
from tower.link.client import Client
from tower.paths import Paths

_SOURCES = {"config": "from the config", "default": "on since attach", "tower": "placed by tower"}


def orders(as_json: bool) -> None:
    standing, enforced = asyncio.run(_standing())
    given = [entry for entry in standing if entry.order.source == "operator"]
    rules = [entry for entry in standing if entry.order.source != "operator"]
    if as_json:
        print_json({"enforced": enforced, "orders": list(map(_fields, given)), "rules": list(map(_fields, rules))})
        return
    print(*map(_words, given) if given else ["no orders stand"], *map(_words, rules), sep="\n")
    if standing and not enforced:
        print("The daemon is not running, so these hold nothing until `tower daemon start`.")


async def _standing() -> tuple[list[Standing], bool]:
    paths = Paths(os.environ)
    settings = config.load(paths.config)
    if await lifecycle.greet(paths):
        return (await Client(paths.socket).ask(msg.ListOrders(), msg.Orders)).standing, True

    from tower.actions.attaching import Attachments
    from tower.runtimes import registry
    from tower.store.database import open_store

    stored: list[Order] = []
    if paths.database.exists():
        async with open_store(paths.database) as store:
            stored, _ = await store.load()
    attached = any(reach.attached for reach in Attachments(paths, registry.load(os.environ)).reaches(None))
    found = with_rules([order for order in stored if not order.has_lapsed(time.time())], settings.standing(attached))
    return [Standing(order, str(order.scope), 0, 0, None, order.limit, "") for order in found], False


def _words(standing: Standing) -> str:
    order, now = standing.order, time.time()
    facts = [str(order.scope), _SOURCES.get(order.source) or f"given {age(now - order.placed_at)} ago"]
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
        "host": HOST,
        "kind": order.kind,
        "target": str(order.scope),
        "label": order.label,
        "limit": standing.limit,
        "placed_at": iso(order.placed_at) if order.placed_at else None,
        "until": None if order.until is None else iso(order.until),
        "source": order.source,
        "note": standing.note,
    } | terms.get(order.kind, {})
