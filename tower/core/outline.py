"""A view's rows as a tree with subtree totals, for whoever draws it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import add

from tower.core.burn import IDLE
from tower.core.states import ENDED, State
from tower.core.views import Row, View


@dataclass(slots=True, eq=False)
class Branch:
    """A row, and the sums over it and all below it."""

    row: Row
    parent: "Branch | None" = None
    children: list["Branch"] = field(default_factory=list)
    states: Counter[State] = field(default_factory=Counter)
    tokens: int = 0
    burn: tuple[int, ...] = IDLE
    cost: float | None = None
    partly_priced: bool = False
    files: int = 0
    conflicts: int = 0
    """Its own; `conflicts_below` has those that a fold would hide."""
    conflicts_below: int = 0
    log_bytes: int = 0
    log_growth: int = 0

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
            stack.extend(reversed(found[-1].children))
        return found


class Outline:
    def __init__(self, view: View) -> None:
        self.branches = {row.id: Branch(row) for row in sorted(view.rows.values(), key=lambda row: (row.born, row.id))}
        self.roots: list[Branch] = []
        for branch in self.branches.values():
            branch.parent = self.branches.get(branch.row.parent or "")
            (branch.parent.children if branch.parent else self.roots).append(branch)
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
    for part in parts:
        sums.states.update(part.states)
        sums.tokens += part.tokens
        sums.log_bytes += part.log_bytes
        sums.log_growth += part.log_growth
        sums.partly_priced |= part.partly_priced
        if part.burn != IDLE:
            sums.burn = tuple(map(add, sums.burn, part.burn))
        if part.cost is not None:
            sums.cost = (sums.cost or 0) + part.cost


def _add_up(root: Branch, conflicts: dict[str, set[str]]) -> None:
    files: dict[Branch, set[str]] = {}
    clashes: dict[Branch, set[str]] = {}
    for branch in reversed(root.walk()):
        row, children = branch.row, branch.children
        branch.states.update([] if row.unread else [row.state])
        branch.tokens, branch.burn, branch.cost, branch.log_bytes = row.tokens.total, row.burn, row.cost, row.log_bytes
        branch.log_growth = row.log_growth
        branch.partly_priced = row.cost is None and branch.tokens > 0
        _sum_into(branch, children)
        files[branch] = {file.path for file in row.files}.union(*(files.pop(child) for child in children))
        clashes[branch] = conflicts.get(row.id, set()).union(*(clashes.pop(child) for child in children))
        branch.files, branch.conflicts_below = len(files[branch]), len(clashes[branch])
        branch.conflicts = len(conflicts.get(row.id, ()))
