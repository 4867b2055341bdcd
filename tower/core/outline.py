"""A view's rows as a tree with subtree totals, for whoever draws it."""

from collections import Counter
from collections.abc import Iterator
from operator import attrgetter
from typing import get_args
from weakref import ref

from tower.core.states import ENDED, State
from tower.core.views import Row, View

_ALONE: dict[State | None, Counter[State]] = {None: Counter()} | {state: Counter([state]) for state in get_args(State)}
"""Most threads have no children, and share these. None is for a thread whose state is not known yet."""


class Branch:
    """A row, and the sums over it and all below it."""

    __slots__ = (
        "__weakref__", "above", "burn", "children", "conflicts", "conflicts_below", "cost", "files", "log_bytes",
        "log_growth", "partly_priced", "row", "states", "tokens",
    )  # fmt: skip

    def __init__(self, row: Row) -> None:
        self.row = row
        self.above: ref[Branch] | None = None
        """Weak, so that an outline is freed at once and not in a pause of the cycle collector."""
        self.children: list[Branch] = []
        self.states = _ALONE[None if row.unread else row.state]
        self.tokens, self.burn, self.cost, self.files = row.tokens.total, row.burn, row.cost, len(row.files)
        self.partly_priced = row.cost is None and self.tokens > 0
        self.log_bytes, self.log_growth = row.log_bytes, row.log_growth
        self.conflicts = self.conflicts_below = 0
        """Its own, and those with the ones that a fold would hide."""

    @property
    def parent(self) -> "Branch | None":
        return self.above() if self.above else None

    @property
    def live(self) -> bool:
        return not ENDED.issuperset(self.states)

    def lineage(self) -> Iterator["Branch"]:
        branch: Branch | None = self
        while branch:
            yield branch
            branch = branch.parent

    def walk(self) -> list["Branch"]:
        found, stack = [], [self]
        while stack:
            found.append(stack.pop())
            stack += found[-1].children[::-1]
        return found


class Outline:
    def __init__(self, view: View) -> None:
        self.branches = {row.id: Branch(row) for row in sorted(view.rows.values(), key=attrgetter("born", "id"))}
        self.roots: list[Branch] = []
        for branch in self.branches.values():
            if parent := self.branches.get(branch.row.parent or ""):
                branch.above = ref(parent)
            (parent.children if parent else self.roots).append(branch)
        conflicts: dict[str, set[str]] = {}
        for conflict in view.overview.conflicts:
            for thread in conflict.threads:
                conflicts.setdefault(thread, set()).add(conflict.path)
        for root in self.roots:
            _add_up(root, conflicts)


def combined(branches: list[Branch]) -> Branch:
    """The sums over several subtrees, under the row of the first."""
    sums = Branch(branches[0].row)
    _sum_into(sums, branches)
    sums.files = sum(branch.files for branch in branches)
    sums.conflicts_below = sum(branch.conflicts_below for branch in branches)
    return sums


def _sum_into(sums: Branch, parts: list[Branch]) -> None:
    states: Counter[State] = Counter()
    for part in parts:
        for state, number in part.states.items():
            states[state] += number
    costs = [part.cost for part in parts if part.cost is not None]
    sums.states, sums.cost = states, sum(costs) if costs else None
    sums.tokens = sum([part.tokens for part in parts])
    sums.log_bytes = sum([part.log_bytes for part in parts])
    sums.log_growth = sum([part.log_growth for part in parts])
    sums.partly_priced = any(part.partly_priced for part in parts)
    sums.burn = tuple(map(sum, zip(*[part.burn for part in parts], strict=True)))


def _add_up(root: Branch, conflicts: dict[str, set[str]]) -> None:
    files: dict[Branch, set[str]] = {}
    clashes: dict[Branch, set[str]] = {}
    for branch in reversed(root.walk()):
        if own := conflicts.get(branch.row.id):
            clashes[branch], branch.conflicts, branch.conflicts_below = own, len(own), len(own)
        if children := branch.children:
            _sum_into(branch, [branch, *children])
            files[branch] = {file.path for part in (branch, *children) for file in part.row.files}
            files[branch].update(*(files.pop(child) for child in children if child in files))
            clashes[branch] = set(own or ()).union(*(clashes.pop(child) for child in children if child in clashes))
            branch.files, branch.conflicts_below = len(files[branch]), len(clashes[branch])
