"""This module estimates what it costs to start a child.

That cost is its first request, which carries the system prompt and every tool.
"""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import NamedTuple

from tower.core.thread import Startup, Thread
from tower.core.tree import Tree

_MAX_SAMPLED_THREADS = 500

Project = tuple[str, str]
"""A Project is a runtime and a folder, which between them decide the size of a first request."""


class Estimate(NamedTuple):
    """An Estimate is the likely cost of starting one child, with what it is based on in words."""

    each: Startup
    basis: str


def learn(tree: Tree, known: Mapping[Project, Startup]) -> dict[Project, Startup]:
    """Returns the known costs together with those in the tree, oldest first."""
    learned = dict(known)
    for parent in sorted(tree.parents(), key=lambda thread: thread.born):
        if not parent.is_planned and (typical := _median(tree.unsorted_children(parent))):
            learned.pop((parent.runtime, parent.cwd), None)
            learned[parent.runtime, parent.cwd] = typical
    return learned


def estimate(parent: Thread, tree: Tree, known: Mapping[Project, Startup]) -> Estimate | None:
    if typical := _median(tree.unsorted_children(parent)):
        return Estimate(typical, "their siblings")
    on_this_runtime = [typical for (runtime, _), typical in known.items() if runtime == parent.runtime]
    if on_this_runtime:
        return Estimate(known.get((parent.runtime, parent.cwd), on_this_runtime[-1]), "earlier runs")
    return Estimate(parent.startup, "the parent's own start") if parent.startup else None


def _median(threads: Iterable[Thread]) -> Startup | None:
    sample = islice((thread.startup for thread in threads if thread.startup), _MAX_SAMPLED_THREADS)
    measured = sorted(sample, key=lambda startup: startup.tokens)
    return measured[len(measured) // 2] if measured else None
