"""What it costs merely to start a child: its first request, which carries the whole system prompt and every tool."""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from tower.core.thread import Startup, Thread
from tower.core.tree import Tree

_SAMPLE = 500
Place = tuple[str, str]
"""A runtime and a project folder, which between them decide the size of that request."""


class Estimate(NamedTuple):
    each: Startup
    basis: str


class Startups:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self.known: dict[Place, Startup] = {}
        """From earlier runs, oldest first."""

    def learn(self) -> bool:
        """True if there is something new to keep."""
        before = dict(self.known)
        for parent in sorted(self._tree.parents(), key=lambda thread: thread.born):
            if not parent.is_planned and (typical := _median(self._tree.brood(parent))):
                self.known.pop((parent.runtime, parent.cwd), None)
                self.known[parent.runtime, parent.cwd] = typical
        return self.known != before

    def estimate(self, parent: Thread) -> Estimate | None:
        if typical := _median(self._tree.brood(parent)):
            return Estimate(typical, "their siblings")
        elsewhere = (typical for (runtime, _), typical in reversed(self.known.items()) if runtime == parent.runtime)
        if typical := self.known.get((parent.runtime, parent.cwd)) or next(elsewhere, None):
            return Estimate(typical, "earlier runs")
        return Estimate(parent.startup, "the parent's own start") if parent.startup else None


def _median(threads: Iterable[Thread]) -> Startup | None:
    measured = sorted(
        islice((thread.startup for thread in threads if thread.startup), _SAMPLE), key=lambda startup: startup.tokens
    )
    return measured[len(measured) // 2] if measured else None
