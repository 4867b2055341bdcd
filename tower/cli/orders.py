"""`tower orders`. It works with no daemon, and leaves none behind."""

import time

from tower.cli.common import connections
from tower.cli.common.output import print_json
from tower.core.text import age
from tower.core.view.hosts import qualified
from tower.core.view.types import OrderStatus
from tower.link import messages as msg
from tower.link.documents import of_order

_SOURCES = {"config": "from the config", "default": "on since attach", "tower": "placed by tower"}
_SOME = "A host's daemon is not running, so its orders hold nothing until `tower --host HOST daemon start`."


def orders(as_json: bool) -> None:
    connections.tolerate_bad_config()
    found = connections.ask(msg.ListOrders(), msg.Orders)
    _print(found.standing, found.enforced, as_json)
    connections.report_missed(found.missed)


def _print(standing: list[OrderStatus], enforced: bool, as_json: bool) -> None:
    given = [entry for entry in standing if entry.order.source == "operator"]
    rules = [entry for entry in standing if entry.order.source != "operator"]
    if as_json:
        print_json({"enforced": enforced, "orders": list(map(of_order, given)), "rules": list(map(of_order, rules))})
        return
    print(*map(_words, [*given, *rules]) if standing else ["no orders stand"], sep="\n")
    if standing and not enforced:
        print(
            "The daemon is not running, so these hold nothing until `tower daemon start`."
            if not standing[0].host
            else _SOME
        )


def _words(standing: OrderStatus) -> str:
    order, now = standing.order, time.time()
    facts = [
        qualified(standing.host, str(order.scope)),
        _SOURCES.get(order.source) or f"given {age(now - order.placed_at)} ago",
    ]
    facts += [f"{age(order.until - now)} left"] if order.until else []
    facts += [f"now {standing.limit}"] if order.auto and standing.limit else []
    return f"{order}  ({', '.join(filter(None, [*facts, standing.note]))})"
