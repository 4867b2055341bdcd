"""A view's rows as a tree with subtree totals, for whoever draws it."""

from bisect import insort
from collections import Counter
from collections.abc import Iterator, Sequence
from operator import add, attrgetter, sub
from typing import Any, get_args
from weakref import ref

from tower.core.conflicts import Conflict
from tower.core.states import ENDED, State
from tower.core.verdicts import GRAVE
from tower.core.view.types import Row, View, differing

_ALONE: dict[State | None, Counter[State]] = {None: Counter()} | {state: Counter([state]) for state in get_args(State)}
"""Most threads have no children, and share these. None is for a thread whose state is not known yet."""
_BY_BIRTH = attrgetter("born", "id")
_PLACE = attrgetter("parent", "born")
_FEW = 100
"""With more changes than this, and than a quarter of the rows, it is faster to start anew."""


def _figures(row: Row) -> tuple[Any, ...]:
    """All that adds up, in the order in which a branch reads it."""
    tokens, is_priced = row.tokens.total, row.cost is not None
    counts = is_priced, tokens > 0 and not is_priced, not row.log_bytes
    return tokens, row.cost or 0, *counts, row.log_bytes, row.log_growth, *row.burn


def _state(row: Row) -> Counter[State]:
    return _ALONE[None if row.unread else row.state]


class Branch:
    """A row, and the sums over it and all below it."""

    __slots__ = (
        "__weakref__",
        "above",
        "children",
        "conflicts",
        "conflicts_below",
        "figures",
        "is_settled",
        "paths",
        "row",
        "states",
    )

    def __init__(self, row: Row) -> None:
        self.row, self.states, self.figures = row, _state(row), _figures(row)
        self.above: ref[Branch] | None = None
        """Weak, so that an outline is freed at once and not in a pause of the cycle collector."""
        self.children: list[Branch] = []
        """In spawn order."""
        self.is_settled = row.state == "done" and not row.unread and GRAVE.isdisjoint(row.verdicts)
        """It and all below it are done, and it has no grave verdict."""
        self.paths: set[str] | None = None
        self.conflicts = self.conflicts_below = 0
        """Its own, and those with the ones that a fold would hide."""

    @property
    def tokens(self) -> int:
        return int(self.figures[0])

    @property
    def cost(self) -> float | None:
        return float(self.figures[1]) if self.figures[2] else None

    @property
    def partly_priced(self) -> bool:
        return bool(self.figures[3])

    @property
    def lacks_a_log(self) -> bool:
        """While logs are being read, this says that its totals are still growing."""
        return bool(self.figures[4])

    @property
    def log_bytes(self) -> int:
        return int(self.figures[5])

    @property
    def log_growth(self) -> int:
        return int(self.figures[6])

    @property
    def burn(self) -> tuple[int, ...]:
        return self.figures[7:]

    @property
    def files(self) -> int:
        if self.children and self.paths is None:
            self.paths = {file.path for branch in self.walk() for file in branch.row.files}
        return len(self.row.files if self.paths is None else self.paths)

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
            found.append(branch := stack.pop())
            if branch.children:
                stack += branch.children[::-1]
        return found


class Sums(Branch):
    """Over several subtrees, under the row of the first."""

    __slots__ = ("_files",)

    def __init__(self, branches: Sequence[Branch], others: Sequence[Branch] | None = None) -> None:
        """`others` are all their other siblings. If those are few, it is faster to take them from the parent's sums."""
        super().__init__(branches[0].row)
        if others is not None and len(others) < len(branches) and (parent := branches[0].parent):
            _sum_into(self, [Branch(parent.row), *others])
            self.states, self.figures = parent.states - self.states, tuple(map(sub, parent.figures, self.figures))
        else:
            _sum_into(self, branches)
        self._files = sum([part.files if part.children else len(part.row.files) for part in branches])
        self.conflicts_below = sum(map(attrgetter("conflicts_below"), branches))

    @property
    def files(self) -> int:
        return self._files


def _judge(branch: Branch) -> None:
    branch.is_settled = branch.states.keys() == {"done"} and GRAVE.isdisjoint(branch.row.verdicts)


def _sum_into(sums: Branch, parts: Sequence[Branch]) -> None:
    states: Counter[State] = Counter()
    shared = dict(zip(map(id, own := list(map(attrgetter("states"), parts))), own, strict=True))
    for key, times in Counter(map(id, own)).items():
        for state, number in shared[key].items():
            states[state] += number * times
    sums.states, sums.figures = states, tuple(map(sum, zip(*map(attrgetter("figures"), parts), strict=True)))


class Outline:
    def __init__(self, view: View) -> None:
        self.branches = {row.id: Branch(row) for row in sorted(view.rows.values(), key=_BY_BIRTH)}
        self.roots: list[Branch] = []
        self._rows = view.rows
        self.at_work = Counter([(row.host, row.runtime) for row in view.rows.values() if row.state not in ENDED])
        """By host and runtime."""
        self._conflicts: tuple[Conflict, ...] = ()
        self._clashing: list[Branch] = []
        self._total: Branch | None = None
        for branch in self.branches.values():
            self._hang(branch)
        for branch in (branch for root in self.roots for branch in reversed(root.walk()) if branch.children):
            _sum_into(branch, [branch, *branch.children])
            _judge(branch)
        self._mark(view.overview.conflicts)

    @property
    def total(self) -> Branch:
        """There must be a root."""
        self._total = self._total or Sums(self.roots)
        return self._total

    def follow(self, view: View) -> list[tuple[Branch, Row | None]] | None:
        """Takes on a later view. Returns each branch that changed, with its row before if only that did.

        Returns None, and is of no more use, if the view is too different.
        """
        known = self.branches
        if len(names := differing(self._rows, view.rows)) > max(_FEW, len(known) // 4):
            return None
        rows = sorted((view.rows[name] for name in names if name in view.rows), key=_BY_BIRTH)
        fresh = {row.id: Branch(row) for row in rows if row.id not in known}
        gone = [known[name] for name in names if name not in view.rows]
        moved = any(row.id in known and _PLACE(known[row.id].row) != _PLACE(row) for row in rows)
        if moved or any(branch.children for branch in gone):
            return None
        changed: list[tuple[Branch, Row | None]] = [(branch, None) for branch in gone]
        for branch in gone:
            self._change(known.pop(branch.row.id), branch.row, None)
            (branch.parent.children if branch.parent else self.roots).remove(branch)
        known |= fresh
        self._rows = view.rows
        for branch in fresh.values():
            branch.states, branch.figures = Counter(), (0,) * len(branch.figures)
            self._hang(branch)
        for row in rows:
            branch = known[row.id]
            changed.append((branch, before := None if row.id in fresh else branch.row))
            self._change(branch, before, row)
        if view.overview.conflicts != self._conflicts or (self._conflicts and (fresh or gone)):
            changed += [(branch, None) for branch in (*self._clashing, *self._mark(view.overview.conflicts))]
        self._total = None if changed else self._total
        return changed

    def _hang(self, branch: Branch) -> None:
        if parent := self.branches.get(branch.row.parent or ""):
            branch.above = ref(parent)
        siblings = parent.children if parent else self.roots
        if siblings and _BY_BIRTH(siblings[-1].row) > _BY_BIRTH(branch.row):
            insort(siblings, branch, key=lambda sibling: _BY_BIRTH(sibling.row))
        else:
            siblings.append(branch)

    def _change(self, branch: Branch, old: Row | None, new: Row | None) -> None:
        branch.row, nothing = new or branch.row, (0,) * len(branch.figures)
        step = tuple(map(sub, _figures(new) if new else nothing, _figures(old) if old else nothing))
        left, entered = _state(old) if old else _ALONE[None], _state(new) if new else _ALONE[None]
        lost, written = ({file.path for file in row.files} if row else set() for row in (old, new))
        for row, sign in ((old, -1), (new, 1)):
            if row and row.state not in ENDED:
                self.at_work[row.host, row.runtime] += sign
        for above in branch.lineage():
            above.figures = tuple(map(add, above.figures, step))
            if left is not entered:
                above.states = above.states - left + entered
            _judge(above)
            if above.paths is not None:
                above.paths.update(written)
                above.paths = above.paths if lost <= written else None

    def _mark(self, conflicts: tuple[Conflict, ...]) -> list[Branch]:
        for branch in self._clashing:
            branch.conflicts = branch.conflicts_below = 0
        below: dict[Branch, set[str]] = {}
        for conflict in conflicts:
            for branch in filter(None, map(self.branches.get, set(conflict.threads))):
                branch.conflicts += 1
                for above in branch.lineage():
                    if conflict.path in below.setdefault(above, set()):
                        break
                    below[above].add(conflict.path)
                    above.conflicts_below += 1
        self._conflicts, self._clashing = conflicts, list(below)
        return self._clashing
