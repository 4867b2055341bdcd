"""From a target as it was typed to the scope that it names."""

from collections.abc import Iterable

from tower.core.errors import TowerError
from tower.core.orders.types import Scope
from tower.core.text import count, line, listing
from tower.core.view.snapshot import Snapshot


class UnknownTarget(TowerError):
    pass


def broad(target: str) -> Scope | None:
    """None for a target that names a thread."""
    kind, colon, name = target.partition(":")
    if colon and kind in ("provider", "model"):
        if not name:
            raise TowerError(f"{target!r} needs a name after the colon")
        return Scope("provider" if kind == "provider" else "model", name)
    return Scope("all") if target == "all" else None


def resolve(target: str, ids: Iterable[str]) -> Scope:
    if scope := broad(target):
        return scope
    matches = sorted({id for id in ids if target and (id.startswith(target) or id.endswith(target))})
    if target in matches or len(matches) == 1:
        return Scope("thread", target if target in matches else matches[0])
    if matches:
        raise TowerError(f"{line(target)!r} matches {count(len(matches), 'thread')}: {listing(matches, 3)}")
    raise UnknownTarget(
        f"no thread matches {line(target)!r}: a target is an id from `tower ls`, all, provider:NAME or model:NAME"
    )


def scope_of(target: str, snapshot: Snapshot) -> Scope:
    """An order can be named even when its thread's log is gone, so that it can always be lifted."""
    ordered = [order.scope.name for order in snapshot.gate.orders if order.scope.kind == "thread"]
    scope = resolve(target, [*snapshot.tree.threads, *ordered])
    thread = snapshot.tree.threads.get(scope.name) if scope.kind == "thread" else None
    # An order given to a child before it had an id stands under the id of its spawn call.
    return (
        Scope("thread", thread.spawn_call) if thread and thread.spawn_call and thread.spawn_call in ordered else scope
    )
