"""A view's rows as a tree with subtree totals, for whoever draws it."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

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

    def total(self, figure: Callable[[Branch], int]) -> int:
        return sum(map(figure, self.roots))

    def cost(self) -> tuple[float | None, bool]:
        """And whether some spend has no price."""
        known = [root.cost for root in self.roots if root.cost is not None]
        return sum(known) if known else None, any(root.partly_priced for root in self.roots)


def _add_up(root: Branch, conflicts: dict[str, set[str]]) -> None:
    files: dict[Branch, set[str]] = {}
    clashes: dict[Branch, set[str]] = {}
    for branch in reversed(root.walk()):
        row, children = branch.row, branch.children
        branch.states[row.state] += 1
        for child in children:
            branch.states.update(child.states)
        branch.tokens = row.tokens.total + sum(child.tokens for child in children)
        branch.burn = tuple(map(sum, zip(row.burn, *(child.burn for child in children), strict=True)))
        costs = [cost for cost in (row.cost, *(child.cost for child in children)) if cost is not None]
        branch.cost = sum(costs) if costs else None
        branch.partly_priced = (row.cost is None and row.tokens.total > 0) or any(c.partly_priced for c in children)
        branch.log_bytes = row.log_bytes + sum(child.log_bytes for child in children)
        files[branch] = {file.path for file in row.files}.union(*(files.pop(child) for child in children))
        clashes[branch] = conflicts.get(row.id, set()).union(*(clashes.pop(child) for child in children))
        branch.files, branch.conflicts_below = len(files[branch]), len(clashes[branch])
        branch.conflicts = len(conflicts.get(row.id, ()))
