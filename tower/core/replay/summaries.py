"""One line of the list of past swarms."""

from msgspec import Struct

from tower.core.tree import Tree


class Figures(Struct, frozen=True):
    tokens: int
    cost: float | None
    partly_priced: bool
    conflicts: int
    launched: tuple[str, ...] = ()
    """Of a plan: the agents of its tasks, which are listed as part of it."""


class Summary(Struct, frozen=True):
    id: str
    runtime: str
    label: str
    cwd: str
    start: float
    end: float
    threads: int
    figures: Figures | None = None
    """None until its logs have been read."""
    logs_gone: bool = False
    host: str = ""


def summarize(root: str, tree: Tree) -> Summary:
    """Of a tree that holds one swarm. The root's own log may be gone."""
    top = tree.threads.get(root) or tree.roots()[0]
    threads = list(tree.threads.values())
    names = {thread.id for thread in threads}
    costs = [thread.cost for thread in threads if thread.tokens.total and not thread.unpriced]
    figures = Figures(
        sum(thread.tokens.total for thread in threads),
        sum(costs) if costs else None,
        any(thread.unpriced for thread in threads),
        sum(len(names.intersection(conflict.threads)) > 1 for conflict in tree.writes.conflicts()),
        tuple(thread.id for thread in threads if tree.is_launched(thread)),
    )
    end = max(max(thread.active_at, thread.born) for thread in threads)
    return Summary(
        root, top.runtime, top.name, top.cwd, top.born, end, sum(not t.is_stand_in for t in threads), figures
    )
