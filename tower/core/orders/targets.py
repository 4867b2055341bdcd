"""This module turns a target, as it was typed, into the scope that it names."""

from collections.abc import Iterable

from tower.core.errors import TowerError
from tower.core.orders.scope import EVERYTHING, Scope
from tower.core.orders.types import Order
from tower.core.text import count, line, listing
from tower.core.tree import Tree


class UnknownTarget(TowerError):
    """An UnknownTarget says that no known thread has the id that was typed."""


def broad(target: str) -> Scope | None:
    """Returns None for a target that names a thread."""
    kind, colon, name = target.partition(":")
    if colon and kind in ("provider", "model"):
        if not name:
            raise TowerError(f"{target!r} needs a name after the colon")
        return Scope("provider" if kind == "provider" else "model", name)
    return EVERYTHING if target == "all" else None


def resolve(target: str, ids: Iterable[str]) -> Scope:
    """A thread may be named by its whole id, or by a start or an end that no other id has."""
    if scope := broad(target):
        return scope
    matches = sorted({id for id in ids if target and (id.startswith(target) or id.endswith(target))})
    if target in matches:
        return Scope("thread", target)
    if len(matches) == 1:
        return Scope("thread", matches[0])
    if matches:
        raise TowerError(f"{line(target)!r} matches {count(len(matches), 'thread')}: {listing(matches, 3)}")
    raise UnknownTarget(
        f"no thread matches {line(target)!r}: a target is an id from `tower ls`, all, provider:NAME or model:NAME"
    )


def scope_of(target: str, tree: Tree, orders: Iterable[Order]) -> Scope:
    """A thread under an order can be named even when its log is gone, so that the order can always be lifted."""
    if scope := broad(target):
        return scope
    under_orders = [order.scope.name for order in orders if order.scope.kind == "thread"]
    scope = resolve(target, [*tree.threads, *under_orders])
    thread = tree.threads.get(scope.name)
    # An order that was given to a child before it had an id stands under the id of its spawn call.
    if thread and thread.spawn_call in under_orders:
        return Scope("thread", thread.spawn_call or "")
    return scope
