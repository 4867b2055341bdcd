"""This module sums a swarm up for the list of past swarms. Summaries are stored, by the names of their fields."""

from msgspec import Struct

from tower.core.tree import Tree


class Figures(Struct, frozen=True):
    """Figures are the totals of a swarm, which are known only once all its logs have been read."""

    tokens: int
    cost: float | None
    partly_priced: bool
    conflicts: int
    launched: tuple[str, ...] = ()
    """A plan has the agents of its tasks here, and they are listed as a part of it."""


class Summary(Struct, frozen=True):
    """A Summary is one line in the list of past swarms."""

    id: str
    runtime: str
    label: str
    cwd: str
    start: float
    end: float
    threads: int
    figures: Figures | None = None
    """The figures are None until the swarm's logs have been read."""
    logs_gone: bool = False
    host: str = ""


def summarize(root: str, tree: Tree) -> Summary:
    """Sums up a tree that holds one swarm. If the root's log is gone, the oldest thread with no parent names it."""
    top = tree.threads.get(root) or tree.roots()[0]
    threads = list(tree.threads.values())
    costs = [thread.cost for thread in threads if thread.tokens.total and not thread.unpriced]
    figures = Figures(
        tokens=sum(thread.tokens.total for thread in threads),
        cost=sum(costs) if costs else None,
        partly_priced=any(thread.unpriced or thread.cost_doubt for thread in threads),
        conflicts=len(tree.writes.conflicts()),
        launched=tuple(thread.id for thread in threads if tree.is_launched(thread)),
    )
    end = max(max(thread.active_at, thread.born) for thread in threads)
    real_threads = sum(not thread.is_stand_in for thread in threads)
    return Summary(root, top.runtime, top.name, top.cwd, top.born, end, real_threads, figures)
