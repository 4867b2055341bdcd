"""This module warns of sessions that an order on a provider seems to cover, and does not."""

from collections.abc import Callable, Iterable, Iterator

from tower.core.alerts.kinds import Alert
from tower.core.orders.types import Order
from tower.core.text import line
from tower.core.thread import Thread
from tower.core.tree import Tree


def missed_by_orders(
    orders: Iterable[Order], threads: Iterable[Thread], tree: Tree, is_live: Callable[[Thread], bool]
) -> Iterator[Alert]:
    """Finds live threads that call another provider than their runtime's default, on which an order stands.

    An order of the same kind on the provider that they do call shows that the operator knows.
    """
    on_providers = [order for order in orders if order.scope.kind == "provider"]
    if not on_providers:
        return
    by_session: dict[str, Alert] = {}
    for thread in threads:
        if thread.default_provider in (None, thread.provider) or not is_live(thread):
            continue
        covering = {order.kind for order in on_providers if order.covers(tree, thread, set())}
        for order in on_providers:
            if order.scope.name.casefold() == thread.default_provider and order.kind not in covering:
                session = tree.session(thread)
                words = f"it calls {thread.provider}, so `{order}` does not hold it: use provider:{thread.provider}"
                by_session[session.id] = Alert("unguarded", session.id, line(words), session.born, about="provider")
    yield from by_session.values()
