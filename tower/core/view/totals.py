"""This module turns the rows of a view into a tree with a total for each subtree, for whoever draws or reports it."""

from bisect import insort
from collections import Counter
from collections.abc import Iterator, Sequence
from heapq import nsmallest
from operator import add, attrgetter, sub
from typing import Any, get_args
from weakref import ref

from tower.core.conflicts import Conflict
from tower.core.states import ENDED, State
from tower.core.verdicts import FLAWS, GRAVE
from tower.core.view.types import Row, View, differing

_MAX_INCREMENTAL_ROWS = 100
"""If more rows than this have changed, and more than a quarter of all, a new outline is faster than an update."""

# Most threads have no children, and share these counters. So a branch's `states` is replaced, and never changed.
_NO_STATES: Counter[State] = Counter()
_SINGLE_STATES: dict[State, Counter[State]] = {state: Counter([state]) for state in get_args(State)}

_BROKEN_OFF = "failed", "lost"
_FLAWS_IN_ORDER = *_BROKEN_OFF, *FLAWS, ""

_spawn_order = attrgetter("born", "id")
_tree_position = attrgetter("parent", "born")

# A branch keeps its sums in one flat tuple, so that `map` and `zip` can add thousands of them quickly.
_TOKENS, _COST, _PRICED_THREADS, _UNPRICED_THREADS, _UNREAD_LOGS, _LOG_BYTES, _LOG_GROWTH, _FIRST_BURN = range(8)


def _own_figures(row: Row) -> tuple[Any, ...]:
    """Returns the figures of one row that add up over a subtree, in the order of the indexes above."""
    tokens = row.tokens.total
    is_priced = row.cost is not None
    is_unpriced = (tokens > 0 and not is_priced) or bool(row.cost_doubt)
    return tokens, row.cost or 0, is_priced, is_unpriced, not row.log_bytes, row.log_bytes, row.log_growth, *row.burn


def _own_states(row: Row | None) -> Counter[State]:
    """A thread whose log is still to be read has no known state, and is not counted."""
    return _NO_STATES if row is None or row.unread else _SINGLE_STATES[row.state]


def flaw(row: Row) -> str:
    """Returns the worst that is known of a thread's work: a verdict, or else the state of one that broke off."""
    if row.state in _BROKEN_OFF and "unfinished" in row.verdicts:
        return row.state
    return next((verdict for verdict in row.verdicts if verdict in FLAWS), "")


def _by_flaw(branch: "Branch") -> tuple[int, float, str]:
    return _FLAWS_IN_ORDER.index(flaw(branch.row)), branch.row.born, branch.row.id


class Branch:
    """A Branch is one thread's row, with its children and the sums over its whole subtree."""

    __slots__ = (
        "__weakref__",
        "_paths",
        "_worst_below",
        "children",
        "conflicts",
        "conflicts_below",
        "figures",
        "is_settled",
        "parent_ref",
        "row",
        "states",
    )

    def __init__(self, row: Row) -> None:
        self.row = row
        self.states = _own_states(row)
        """This counts the threads of the subtree by state."""
        self.figures = _own_figures(row)
        self.parent_ref: ref[Branch] | None = None
        """The reference is weak, so that an outline is freed at once and not in a pause of the cycle collector."""
        self.children: list[Branch] = []
        """The children are in spawn order."""
        self.is_settled = row.state == "done" and not row.unread and GRAVE.isdisjoint(row.verdicts)
        """A branch is settled if its whole subtree is done and its own thread has no grave verdict."""
        self.conflicts = 0
        """This counts the conflicts of the thread itself."""
        self.conflicts_below: frozenset[tuple[str, str]] = frozenset()
        """These are the hosts and paths of the files in conflict in the whole subtree, which a fold would hide."""
        self._paths: set[str] | None = None
        """The paths that the subtree has written are collected only once `files` is asked for."""
        self._worst_below: list[Branch] | None = None
        """This holds the result of `worst_below`, or nothing, once that has been asked for."""

    @property
    def tokens(self) -> int:
        return int(self.figures[_TOKENS])

    @property
    def cost(self) -> float | None:
        return float(self.figures[_COST]) if self.figures[_PRICED_THREADS] else None

    @property
    def partly_priced(self) -> bool:
        return bool(self.figures[_UNPRICED_THREADS])

    @property
    def has_unread_log(self) -> bool:
        """While logs are being read, this says that the subtree's totals are still growing."""
        return bool(self.figures[_UNREAD_LOGS])

    @property
    def log_bytes(self) -> int:
        return int(self.figures[_LOG_BYTES])

    @property
    def log_growth(self) -> int:
        return int(self.figures[_LOG_GROWTH])

    @property
    def burn(self) -> tuple[int, ...]:
        """This holds the tokens of each of the last few minutes, with the latest at the end."""
        return self.figures[_FIRST_BURN:]

    @property
    def files(self) -> int:
        """This counts the distinct files that the subtree has written."""
        if self.children and self._paths is None:
            self._paths = {file.path for branch in self.walk() for file in branch.row.files}
        return len(self.row.files if self._paths is None else self._paths)

    @property
    def worst_below(self) -> "Branch | None":
        """This is the descendant whose work has the worst flaw, if any has one."""
        if self._worst_below is None:
            flawed = (branch for branch in self.walk()[1:] if branch.row.verdicts and flaw(branch.row))
            self._worst_below = nsmallest(1, flawed, key=_by_flaw)
        return self._worst_below[0] if self._worst_below else None

    def _note_flaw(self, descendant: "Branch", is_flawed: bool) -> None:
        """Takes the news that a descendant's flaw has changed."""
        if self._worst_below is None or descendant in self._worst_below:
            self._worst_below = None
        elif is_flawed:
            self._worst_below = nsmallest(1, [*self._worst_below, descendant], key=_by_flaw)

    @property
    def parent(self) -> "Branch | None":
        return self.parent_ref() if self.parent_ref else None

    @property
    def live(self) -> bool:
        return not ENDED.issuperset(self.states)

    def lineage(self) -> Iterator["Branch"]:
        """Yields this branch, and then each ancestor up to the root."""
        branch: Branch | None = self
        while branch:
            yield branch
            branch = branch.parent

    def walk(self) -> list["Branch"]:
        """Returns the whole subtree in the order in which it is drawn, with each parent before its children."""
        found = []
        stack = [self]
        while stack:
            branch = stack.pop()
            found.append(branch)
            if branch.children:
                stack += branch.children[::-1]
        return found

    def _set_sums(self, parts: Sequence["Branch"]) -> None:
        # Most parts share a few counters, so each distinct counter is added once, times the number of its users.
        counters = list(map(attrgetter("states"), parts))
        counters_by_id = dict(zip(map(id, counters), counters, strict=True))
        states: Counter[State] = Counter()
        for counter_id, users in Counter(map(id, counters)).items():
            for state, number in counters_by_id[counter_id].items():
                states[state] += number * users
        self.figures = tuple(map(sum, zip(*map(attrgetter("figures"), parts), strict=True)))
        self.states = states

    def _update_is_settled(self) -> None:
        self.is_settled = self.states.keys() == {"done"} and GRAVE.isdisjoint(self.row.verdicts)


class Sums(Branch):
    """A Sums is the total of several sibling subtrees. It reads like a branch, and has the row of the first."""

    __slots__ = ("_files",)

    def __init__(self, branches: Sequence[Branch], others: Sequence[Branch] | None = None) -> None:
        """`others` are all the remaining siblings. If those are fewer, they are subtracted from the parent's sums."""
        super().__init__(branches[0].row)
        parent = branches[0].parent
        if parent and others is not None and len(others) < len(branches):
            self._set_sums([Branch(parent.row), *others])
            self.states = parent.states - self.states
            self.figures = tuple(map(sub, parent.figures, self.figures))
        else:
            self._set_sums(branches)
        self._files = sum([part.files if part.children else len(part.row.files) for part in branches])
        self.conflicts_below = frozenset().union(*filter(None, map(attrgetter("conflicts_below"), branches)))

    @property
    def files(self) -> int:
        return self._files


class Outline:
    """An Outline is the tree of branches for one view. It can follow later views at the cost of what has changed."""

    def __init__(self, view: View) -> None:
        self.branches = {row.id: Branch(row) for row in sorted(view.rows.values(), key=_spawn_order)}
        self.roots: list[Branch] = []
        self.live_threads = Counter([(row.host, row.runtime) for row in view.rows.values() if row.state not in ENDED])
        """This counts the threads that have not ended, by host and runtime."""
        self._rows = view.rows
        self._conflicts: tuple[Conflict, ...] = ()
        self._in_conflict: list[Branch] = []
        self._total: Branch | None = None
        for branch in self.branches.values():
            self._link_to_parent(branch)
        for root in self.roots:
            for branch in reversed(root.walk()):
                if branch.children:
                    branch._set_sums([branch, *branch.children])
                    branch._update_is_settled()
        self._count_conflicts(view.overview.conflicts)

    @property
    def total(self) -> Branch:
        """This is the sum over all swarms. It may be asked for only if there is a root."""
        if self._total is None:
            self._total = Sums(self.roots)
        return self._total

    def follow(self, view: View) -> list[tuple[Branch, Row | None]] | None:
        """Updates the outline to a later view, and returns each branch that changed.

        A branch comes with its previous row if only the row changed, and with None if it came, went or had its
        conflicts counted again. If the view is too different, the result is None and a new outline must be built.
        """
        changed_ids = differing(self._rows, view.rows)
        if len(changed_ids) > max(_MAX_INCREMENTAL_ROWS, len(self.branches) // 4):
            return None
        rows = sorted((view.rows[thread] for thread in changed_ids if thread in view.rows), key=_spawn_order)
        removed = [self.branches[thread] for thread in changed_ids if thread not in view.rows]
        if any(map(self._has_moved, rows)) or any(branch.children for branch in removed):
            return None

        self._rows = view.rows
        changes: list[tuple[Branch, Row | None]] = []
        for branch in removed:
            self._remove(branch)
            changes.append((branch, None))
        added = self._add_empty_branches(rows)
        for row in rows:
            branch = self.branches[row.id]
            previous = None if row.id in added else branch.row
            self._replace_row(branch, previous, row)
            changes.append((branch, previous))
        if view.overview.conflicts != self._conflicts or (self._conflicts and (added or removed)):
            were_in_conflict = self._in_conflict
            self._count_conflicts(view.overview.conflicts)
            changes += [(branch, None) for branch in (*were_in_conflict, *self._in_conflict)]
        if changes:
            self._total = None
        return changes

    def _has_moved(self, row: Row) -> bool:
        known = self.branches.get(row.id)
        return known is not None and _tree_position(known.row) != _tree_position(row)

    def _remove(self, leaf: Branch) -> None:
        del self.branches[leaf.row.id]
        self._replace_row(leaf, leaf.row, None)
        siblings = leaf.parent.children if leaf.parent else self.roots
        siblings.remove(leaf)

    def _add_empty_branches(self, rows: list[Row]) -> dict[str, Branch]:
        """Links a branch for each new row into the tree. Its sums stay zero until `_replace_row` adds the row."""
        added = {row.id: Branch(row) for row in rows if row.id not in self.branches}
        self.branches |= added
        for branch in added.values():
            branch.states = _NO_STATES
            branch.figures = (0,) * len(branch.figures)
            self._link_to_parent(branch)
        return added

    def _link_to_parent(self, branch: Branch) -> None:
        siblings = self.roots
        if parent := self.branches.get(branch.row.parent or ""):
            branch.parent_ref = ref(parent)
            siblings = parent.children
        if siblings and _spawn_order(siblings[-1].row) > _spawn_order(branch.row):
            insort(siblings, branch, key=lambda sibling: _spawn_order(sibling.row))
        else:
            siblings.append(branch)

    def _replace_row(self, branch: Branch, old: Row | None, new: Row | None) -> None:
        """Takes the old row out of the sums of the branch and its ancestors, and puts the new one in."""
        if new:
            branch.row = new
        if old and old.state not in ENDED:
            self.live_threads[old.host, old.runtime] -= 1
        if new and new.state not in ENDED:
            self.live_threads[new.host, new.runtime] += 1
        zeros = (0,) * len(branch.figures)
        difference = tuple(map(sub, _own_figures(new) if new else zeros, _own_figures(old) if old else zeros))
        old_states = _own_states(old)
        new_states = _own_states(new)
        old_paths = {file.path for file in old.files} if old else set()
        new_paths = {file.path for file in new.files} if new else set()
        old_flaw = flaw(old) if old else ""
        new_flaw = flaw(new) if new else ""
        for ancestor in branch.lineage():
            if old_flaw != new_flaw and ancestor is not branch:
                ancestor._note_flaw(branch, bool(new_flaw))
            ancestor.figures = tuple(map(add, ancestor.figures, difference))
            if old_states is not new_states:
                ancestor.states = ancestor.states - old_states + new_states
            ancestor._update_is_settled()
            if ancestor._paths is None:
                continue
            if old_paths <= new_paths:
                ancestor._paths.update(new_paths)
            else:
                # Another thread may have written the path that went, so the set has to be collected again.
                ancestor._paths = None

    def _count_conflicts(self, conflicts: tuple[Conflict, ...]) -> None:
        for branch in self._in_conflict:
            branch.conflicts = 0
            branch.conflicts_below = frozenset()
        paths_below: dict[Branch, set[tuple[str, str]]] = {}
        for conflict in conflicts:
            for branch in filter(None, map(self.branches.get, set(conflict.threads))):
                branch.conflicts += 1
                for ancestor in branch.lineage():
                    paths = paths_below.setdefault(ancestor, set())
                    if (conflict.host, conflict.path) in paths:
                        break
                    paths.add((conflict.host, conflict.path))
        for branch, paths in paths_below.items():
            branch.conflicts_below = frozenset(paths)
        self._conflicts = conflicts
        self._in_conflict = list(paths_below)
