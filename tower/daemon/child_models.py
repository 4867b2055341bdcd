"""This module applies the order that chooses the model of later children. Each runtime says what it can use."""

from tower.core.errors import TowerError
from tower.core.orders.types import ChildModel, covering, of_kind
from tower.core.thread import Thread
from tower.core.tree import Tree
from tower.host.monitor import Monitor
from tower.runtimes.base import ModelChoice

_BROAD_SCOPES = ("model", "provider", "all")
"""These come after every subtree, the narrowest first."""


async def for_child_of(parent: Thread, monitor: Monitor) -> str:
    """Returns the model of a child that is being spawned, or nothing if its parent and runtime are to choose.

    The narrowest order wins. One that names a model of another runtime is passed over.
    """
    orders = covering(of_kind(monitor.model.orders, ChildModel), monitor.tree, parent)
    for order in _narrowest_first(orders, parent, monitor.tree):
        choice = await _choose(order, parent, monitor)
        if choice.model:
            return choice.model
    return ""


def _narrowest_first(orders: list[ChildModel], parent: Thread, tree: Tree) -> list[ChildModel]:
    places = [*tree.lineage(parent), *_BROAD_SCOPES]
    return sorted(orders, key=lambda order: places.index(order.scope.top(tree) or order.scope.kind))


async def check(order: ChildModel, monitor: Monitor) -> list[str]:
    """Returns what the operator should know of a new order. It raises if the named thread cannot use the model."""
    top = order.scope.top(monitor.tree)
    parents = monitor.snapshot().live_members(order.scope)
    if top and top.client is not None:
        parents.append(top)
    by_runtime = {each.runtime: each for each in reversed(parents) if not (each.is_planned or each.is_stand_in)}
    choices = [await _choose(order, parent, monitor) for parent in by_runtime.values()]
    if top and choices and not any(choice.model for choice in choices):
        raise TowerError("; ".join(choice.note for choice in choices))
    return [choice.note for choice in choices if choice.note]


async def _choose(order: ChildModel, parent: Thread, monitor: Monitor) -> ModelChoice:
    if parent.process is None:
        # The process knows the models, and a session that has only just begun has not been matched to one yet.
        await monitor.processes.check()
    return await monitor.runtimes[parent.runtime].child_model(order.model, parent)
