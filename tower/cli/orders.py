"""This module is `tower orders`. It works with no daemon, and leaves none behind."""

import time

from tower.cli.common import connections, unseen
from tower.cli.common.output import print_json
from tower.core.text import age
from tower.core.view.hosts import qualified
from tower.core.view.types import OrderStatus
from tower.link import messages as msg
from tower.link.documents import of_order

_SOURCE_WORDS = {"config": "from the config", "default": "a default since `tower attach`", "tower": "placed by tower"}


def print_orders(as_json: bool) -> None:
    connections.tolerate_bad_config()
    found = connections.ask(msg.ListOrders(), msg.Orders)
    _print(found.standing, found.enforced, as_json)
    unseen.warn_of(status.order.scope for status in found.standing if not status.reaches)
    connections.report_missed(found.missed)


def _print(statuses: list[OrderStatus], enforced: bool, as_json: bool) -> None:
    given = [entry for entry in statuses if entry.order.source == "operator"]
    rules = [entry for entry in statuses if entry.order.source != "operator"]
    if as_json:
        print_json({"enforced": enforced, "orders": list(map(of_order, given)), "rules": list(map(of_order, rules))})
        return
    if not statuses:
        print("no orders stand")
        return
    print(*map(_describe, [*given, *rules]), sep="\n")
    if enforced:
        return
    if statuses[0].host:
        print("A host's daemon is not running, so its orders are not enforced until `tower --host HOST daemon start`.")
    else:
        print("The daemon is not running, so these are not enforced until `tower daemon start`.")


def _describe(status: OrderStatus) -> str:
    order = status.order
    now = time.time()
    facts = [
        qualified(status.host, str(order.scope)),
        _SOURCE_WORDS.get(order.source) or f"given {age(now - order.placed_at)} ago",
    ]
    if order.until:
        facts.append(f"{age(order.until - now)} left")
    if order.is_adaptive and status.limit:
        facts.append(f"now {status.limit}")
    if status.note:
        facts.append(status.note)
    return f"{order}  ({', '.join(facts)})"
