"""Which lines the tree shows, given the operator's folds, filter and sort. No drawing."""

from collections.abc import Callable, Iterable
from itertools import accumulate, filterfalse, groupby
from operator import attrgetter
from typing import Any

from tower.core.states import State
from tower.core.verdicts import GRAVE, in_words
from tower.core.view.fanout import Fanout
from tower.core.view.totals import Branch, Outline
from tower.core.view.types import Row
from tower.ui.tree.lines import Entry, Group, Lines, Node, owner

_SMALLEST_GROUP = 3
_IS_SETTLED = attrgetter("is_settled")
_SHAPE = attrgetter("state", "unread", "verdicts", "wave", "fanout")
"""The fields of a row that can move a line, in the usual order."""

_URGENCY: tuple[State, ...] = (
    "asking", "failed", "lost", "retrying", "stopping", "pausing", "running", "waiting", "paused", "held", "queued",
    "stale", "killed", "done",
)  # fmt: skip

SORTS: dict[str, Callable[[Branch], Any]] = {
    # Of swarms: live ones first, newest on top. Children stay in spawn order.
    "start": lambda branch: (not branch.live, -branch.row.born),
    "burn": lambda branch: -branch.burn[-1],
    "tokens": lambda branch: -branch.tokens,
    "state": lambda branch: min(map(_URGENCY.index, branch.states), default=len(_URGENCY)),
    "name": lambda branch: branch.row.label.casefold(),
}


class Arrangement:
    """It keeps what it has worked out below each thread, until something there changes."""

    def __init__(self) -> None:
        self.folds: dict[str, bool] = {}
        """What the operator chose. It wins over automatic folding."""
        self.query, self.sort = "", "start"
        self._nodes: dict[Entry | None, Node] = {}
        self._basis: tuple[Outline | None, bool, str, str] = None, False, "", ""
        self._folds: dict[str, bool] = {}
        self._selected: Branch | None = None
        self._pinned: set[Branch] = set()
        self._matching: set[Branch] = set()
        self._kept: set[Branch] = set()
        self._texts: dict[str, tuple[Row, str]] = {}

    def next_sort(self) -> None:
        names = list(SORTS)
        self.sort = names[(names.index(self.sort) + 1) % len(names)]

    def reveal(self, branch: Branch) -> None:
        for above in list(branch.lineage())[1:]:
            self.folds[above.row.id] = False
        if self.query and not self.matches(branch):
            self.query = ""

    def changed(self, changes: list[tuple[Branch, Row | None]], outline: Outline) -> None:
        """Takes what `Outline.follow` returns."""
        for branch, before in changes:
            if before is None or self.query or self.sort != "start" or _SHAPE(before) != _SHAPE(branch.row):
                self._forget(branch)
            else:
                self._forget_sums(branch)
        if self.query:
            touched = {branch for branch, _ in changes}
            matching = {branch for branch in touched if branch.row.id in outline.branches and self.matches(branch)}
            if matching != touched & self._matching:
                self._keep((self._matching - touched) | matching)

    def _forget(self, branch: Branch | None) -> None:
        for above in (*(branch.lineage() if branch else ()), None):
            if node := self._nodes.pop(above, None):
                for group in node.groups:
                    del self._nodes[group]

    def _forget_sums(self, branch: Branch) -> None:
        for below in branch.lineage():
            if (above := below.parent) and above in self._nodes and (above.row.fanout or below.is_settled):
                for group in self._nodes[above].groups:
                    group.sums = None

    def lines(self, outline: Outline, height: int, cursor: str | None) -> Lines:
        """What has finished is folded away only when there is no room for it, and never from under the cursor."""
        waves = (branch.row.fanout.number + 1 for branch in outline.branches.values() if branch.row.fanout)
        crowded = not self.query and (len(outline.branches) >= height or len(outline.branches) + sum(waves) >= height)
        if (basis := (outline, crowded, self.query, self.sort)) != self._basis:
            self._basis, self._nodes = basis, {}
            self._keep(filter(self.matches, outline.branches.values()) if self.query else ())
        for key, _ in self.folds.items() ^ self._folds.items():
            self._forget(outline.branches.get(key) or outline.branches.get(owner(key)))
        self._folds = dict(self.folds)
        if (selected := outline.branches.get(cursor or "")) is not self._selected:
            for branch in filter(_may_be_hidden, filter(None, (self._selected, selected))):
                self._forget(branch)
            self._selected, self._pinned = selected, set(selected.lineage()) if selected else set()
        self._build(outline, crowded)
        # Under a filter, a line for everything would seem to mean only the matches.
        return Lines(outline, self._nodes, with_total=bool(outline.roots and not self.query))

    def _build(self, outline: Outline, crowded: bool) -> None:
        """Without recursion, since a runaway can nest deeper than Python's stack."""
        nodes = self._nodes
        stack: list[tuple[Entry | None, tuple[list[Entry], bool] | None]] = [] if None in nodes else [(None, None)]
        while stack:
            above, known = stack.pop()
            if known is None:
                known = self._below(above, crowded) if above else (list(self._ordered(outline.roots)), False)
                stack += [(above, known), *[(e, None) for e in known[0] if e.children and e not in nodes]]
            else:
                heights = [1 + nodes[entry].starts[-1] if entry.children else 1 for entry in known[0]]
                groups = [entry for entry in known[0] if type(entry) is Group]
                nodes[above] = Node(known[0], [0, *accumulate(heights)], groups, known[1])

    def _below(self, entry: Entry, crowded: bool) -> tuple[list[Entry], bool]:
        """With whether it is folded."""
        if isinstance(entry, Group):
            folded = self.folds.get(entry.key, entry.folded) and self._pinned.isdisjoint(entry.children)
            return [] if folded else list(entry.children), folded
        tidy = crowded and not entry.live and (entry is self._selected or entry not in self._pinned)
        if not self.query and self.folds.get(entry.row.id, tidy):
            return [], True
        shown = self._ordered(entry.children)
        if entry.row.fanout and not self.query:
            return _by_wave(shown, entry.row.fanout, crowded), False
        if not (crowded and entry.live):
            return list(shown), False
        clashing = filter(attrgetter("conflicts_below"), shown) if entry.conflicts_below else ()
        return _grouped(shown, {b for b in (*self._pinned, *clashing) if b.is_settled and b.parent is entry}), False

    def _ordered(self, branches: list[Branch]) -> list[Branch]:
        is_spawn_order = self.sort == "start" and branches and branches[0].above
        kept = filter(self._kept.__contains__, branches) if self.query else branches
        return list(kept) if is_spawn_order else sorted(kept, key=SORTS[self.sort])

    def _keep(self, matching: Iterable[Branch]) -> None:
        """The threads that match the filter, and their ancestors."""
        self._matching = set(matching)
        self._kept, level = set(), self._matching
        while level:
            self._kept |= level
            level = {parent for above in {branch.above for branch in level} if above and (parent := above())}
            level -= self._kept

    def matches(self, branch: Branch) -> bool:
        row = branch.row
        if (known := self._texts.get(row.id)) is None or known[0] is not row:
            files = [file.path.removeprefix(row.cwd) for file in row.files]
            words = row.label, row.state, row.reason, in_words(row.verdicts), row.runtime, row.host, row.model or ""
            known = self._texts[row.id] = row, " ".join((*words, *files)).casefold()
        for word in self.query.casefold().split():
            # Ids are random enough to hold any short word, so only a longer piece of one counts.
            if word not in known[1] and not (len(word) >= 6 and word in row.id):
                return False
        return True


def _may_be_hidden(branch: Branch) -> bool:
    """Only then does it make a difference that the cursor is on it."""
    return not branch.live or any(above.row.fanout for above in branch.lineage())


def _is_doubtful(branch: Branch) -> bool:
    return bool(branch.conflicts_below) or not GRAVE.isdisjoint(branch.row.verdicts)


def _grouped(children: list[Branch], kept: set[Branch]) -> list[Entry]:
    """Failures stay in sight, and so do those that are `kept`. A parent can have tens of thousands of children."""
    done, rest = list(filter(_IS_SETTLED, children)), list(filterfalse(_IS_SETTLED, children))
    if kept:
        done, rest = list(filterfalse(kept.__contains__, done)), list(filter(kept.union(rest).__contains__, children))
    if len(done) < _SMALLEST_GROUP:
        return list(children)
    return [*rest, Group(f"done below {done[0].row.parent}", f"{len(done)} done", done, True, rest)]


def _by_wave(children: list[Branch], fanout: Fanout, crowded: bool) -> list[Entry]:
    """A group for each wave that has begun, and one for all that are to come."""

    def wave(child: Branch) -> int:
        return min(child.row.wave or 0, fanout.number + 1)

    found: list[Entry] = []
    for number, members in groupby(sorted(children, key=lambda child: child.row.wave or 0), key=wave):
        group, queued = list(members), number > fanout.number
        title = f"waves {number}-{fanout.total}" if queued and number < fanout.total else f"wave {number}"
        quiet = all(child.states.keys() <= {"done", "queued"} and not _is_doubtful(child) for child in group)
        key = f"{'queue' if queued else number} below {group[0].row.parent}"
        found += [Group(key, f"{title} ({len(group)})", group, crowded and quiet)] if number else group
    return found
