"""This module decides which lines the tree shows, given the operator's folds, filter and sort. It draws nothing."""

from collections.abc import Callable, Iterable
from itertools import accumulate, filterfalse, groupby
from operator import attrgetter
from typing import Any, NamedTuple

from tower.core.states import State
from tower.core.verdicts import GRAVE, in_words
from tower.core.view.fanout import Fanout
from tower.core.view.totals import Branch, Outline
from tower.core.view.types import Row
from tower.ui.tree.lines import Entry, Group, Lines, Node, branch_of, group_key

_MIN_GROUP_SIZE = 3
_MIN_ID_MATCH_LENGTH = 6
"""Ids are random enough to hold any short word, so only a longer piece of one counts as a match."""

# A parent can have tens of thousands of children, so the loops over them use these getters and run in C.
_is_settled = attrgetter("is_settled")
_has_conflicts = attrgetter("conflicts_below")
_layout_fields = attrgetter("state", "unread", "verdicts", "wave", "fanout", "is_open")
"""Under the default sort and with no filter, only these fields of a row can move its line."""

_STATES_BY_URGENCY: tuple[State, ...] = (
    "asking", "failed", "lost", "retrying", "stopping", "pausing", "running", "waiting", "paused", "held", "queued",
    "stale", "killed", "skipped", "done",
)  # fmt: skip


def _urgency(branch: Branch) -> float:
    rank = min(map(_STATES_BY_URGENCY.index, branch.states), default=len(_STATES_BY_URGENCY))
    # A finished turn comes right after a question.
    return min(rank, 0.5) if branch.row.is_your_turn else rank


DEFAULT_SORT = "start"
SORTS: dict[str, Callable[[Branch], Any]] = {
    # This sorts only the roots, with the live and open ones first and the newest on top. Children stay in spawn order.
    DEFAULT_SORT: lambda branch: (not (branch.live or branch.row.is_open), -branch.row.born),
    "burn": lambda branch: -branch.burn[-1],
    "tokens": lambda branch: -branch.tokens,
    "state": _urgency,
    "name": lambda branch: branch.row.label.casefold(),
}


class _Contents(NamedTuple):
    """A _Contents holds the entries that are shown directly below an entry, and whether that entry is folded."""

    entries: list[Entry]
    folded: bool = False


class Arrangement:
    """An Arrangement holds the operator's folds, filter and sort, and turns an outline into lines.

    It caches a node for each entry that has children, and drops only those nodes that a change can affect.
    """

    def __init__(self) -> None:
        self.folds: dict[str, bool] = {}
        """This says by key what the operator has folded or unfolded. It wins over automatic folding."""
        self.query = ""
        self.sort = DEFAULT_SORT
        self._nodes: dict[Entry | None, Node] = {}
        self._nodes_built_for: tuple[Outline, bool, str, str] | None = None
        self._applied_folds: dict[str, bool] = {}
        self._selected: Branch | None = None
        self._selected_lineage: set[Branch] = set()
        self._matching: set[Branch] = set()
        self._matching_and_ancestors: set[Branch] = set()
        self._search_texts: dict[str, tuple[Row, str]] = {}

    def next_sort(self) -> None:
        names = list(SORTS)
        self.sort = names[(names.index(self.sort) + 1) % len(names)]

    def reveal(self, branch: Branch) -> None:
        """Unfolds the thread's ancestors, and clears a filter that would hide it."""
        _, *ancestors = branch.lineage()
        for ancestor in ancestors:
            self.folds[ancestor.row.id] = False
        if self.query and not self.matches(branch):
            self.query = ""

    def matches(self, branch: Branch) -> bool:
        row = branch.row
        cached = self._search_texts.get(row.id)
        if cached is None or cached[0] is not row:
            cached = self._search_texts[row.id] = row, _search_text(row)
        return matches_query(self.query, cached[1], row.id)

    # Dropping cached nodes

    def changed(self, changes: list[tuple[Branch, Row | None]], outline: Outline) -> None:
        """Drops what is cached about the branches that `Outline.follow` has reported as changed."""
        any_field_moves_lines = bool(self.query) or self.sort != DEFAULT_SORT
        for branch, before in changes:
            if before is None or any_field_moves_lines or _layout_fields(before) != _layout_fields(branch.row):
                self._drop_nodes(branch)
            else:
                self._drop_group_sums(branch)
        if self.query:
            touched = {branch for branch, _ in changes}
            matching = {branch for branch in touched if branch.row.id in outline.branches and self.matches(branch)}
            if matching != touched & self._matching:
                self._set_matching((self._matching - touched) | matching)

    def _drop_nodes(self, branch: Branch | None) -> None:
        """Drops the nodes of the branch, of its ancestors and of their groups, and the node of the roots."""
        lineage = list(branch.lineage()) if branch else []
        for entry in (*lineage, None):
            if node := self._nodes.pop(entry, None):
                for group in node.groups:
                    del self._nodes[group]

    def _drop_group_sums(self, branch: Branch) -> None:
        for member in branch.lineage():
            parent = member.parent
            # Only the children of a fan-out and the settled ones can be in a group.
            if parent and parent in self._nodes and (parent.row.fanout or member.is_settled):
                for group in self._nodes[parent].groups:
                    group.sums = None

    def _apply_folds(self, outline: Outline) -> None:
        for key, _ in self.folds.items() ^ self._applied_folds.items():
            self._drop_nodes(branch_of(key, outline))
        self._applied_folds = dict(self.folds)

    def _select(self, selected: Branch | None) -> None:
        if selected is self._selected:
            return
        for branch in (self._selected, selected):
            if branch and _can_be_auto_folded(branch):
                self._drop_nodes(branch)
        self._selected = selected
        self._selected_lineage = set(selected.lineage()) if selected else set()

    def _set_matching(self, matching: Iterable[Branch]) -> None:
        self._matching = set(matching)
        self._matching_and_ancestors = set()
        level = self._matching
        while level:
            self._matching_and_ancestors |= level
            # Siblings share one weak reference, so each parent is looked up once.
            references = {branch.parent_ref for branch in level}
            parents = {parent for reference in references if reference and (parent := reference())}
            level = parents - self._matching_and_ancestors

    # Building nodes

    def lines(self, outline: Outline, height: int, cursor: str | None) -> Lines:
        """Returns the lines. Finished swarms fold, and other finished work if `height` is too small.

        Nothing is folded away from under the cursor.
        """
        is_crowded = not self.query and _outgrows(outline, height)
        inputs = outline, is_crowded, self.query, self.sort
        if inputs != self._nodes_built_for:
            self._nodes_built_for = inputs
            self._nodes = {}
            self._set_matching(filter(self.matches, outline.branches.values()) if self.query else ())
        self._apply_folds(outline)
        self._select(outline.branches.get(cursor or ""))
        self._build_missing_nodes(outline, is_crowded)
        # Under a filter, a line for all swarms would seem to mean only the matches.
        return Lines(outline, self._nodes, with_total=bool(outline.roots and not self.query))

    def _build_missing_nodes(self, outline: Outline, is_crowded: bool) -> None:
        """Builds children before their parents, without recursion, since a runaway can nest deeper than the stack."""
        nodes = self._nodes
        if None in nodes:
            return
        # An entry is popped twice: first to find its contents, and again once their nodes are built.
        stack: list[tuple[Entry | None, _Contents | None]] = [(None, None)]
        while stack:
            parent, contents = stack.pop()
            if contents is None:
                if parent is None:
                    contents = _Contents(list(self._filtered_and_sorted(outline.roots)))
                else:
                    contents = self._contents_of(parent, is_crowded)
                stack.append((parent, contents))
                stack += [(entry, None) for entry in contents.entries if entry.children and entry not in nodes]
            else:
                heights = [1 + nodes[entry].starts[-1] if entry.children else 1 for entry in contents.entries]
                groups = [entry for entry in contents.entries if type(entry) is Group]
                nodes[parent] = Node(contents.entries, [0, *accumulate(heights)], groups, contents.folded)

    def _contents_of(self, entry: Entry, is_crowded: bool) -> _Contents:
        if self._is_folded(entry, is_crowded):
            return _Contents([], folded=True)
        if isinstance(entry, Group):
            return _Contents(list(entry.children))
        children = self._filtered_and_sorted(entry.children)
        if entry.row.fanout and not self.query:
            return _Contents(_group_by_wave(children, entry.row.fanout, is_crowded))
        if not (is_crowded and entry.live):
            return _Contents(list(children))
        must_show = list(self._selected_lineage)
        if entry.conflicts_below:
            must_show += filter(_has_conflicts, children)
        exempt = {branch for branch in must_show if branch.is_settled and branch.parent is entry}
        return _Contents(_group_settled(children, exempt))

    def _is_folded(self, entry: Entry, is_crowded: bool) -> bool:
        if isinstance(entry, Group):
            is_folded = self.folds.get(entry.key, entry.folded_by_default)
            return is_folded and self._selected_lineage.isdisjoint(entry.children)
        if self.query:
            return False
        is_above_cursor = entry is not self._selected and entry in self._selected_lineage
        folds_when_finished = is_crowded or entry.parent is None
        return self.folds.get(entry.row.id, folds_when_finished and not entry.live and not is_above_cursor)

    def _filtered_and_sorted(self, siblings: list[Branch]) -> list[Branch]:
        keeps_spawn_order = self.sort == DEFAULT_SORT and siblings and siblings[0].parent_ref
        shown = filter(self._matching_and_ancestors.__contains__, siblings) if self.query else siblings
        return list(shown) if keeps_spawn_order else sorted(shown, key=SORTS[self.sort])


def matches_query(query: str, folded_text: str, identifier: str) -> bool:
    """Says whether every word of the query is in the case-folded text or in the id."""
    for word in query.casefold().split():
        if word not in folded_text and not (len(word) >= _MIN_ID_MATCH_LENGTH and word in identifier.casefold()):
            return False
    return True


def _search_text(row: Row) -> str:
    files = [file.path.removeprefix(row.cwd) for file in row.files]
    words = row.label, row.state, row.state_word, row.reason, in_words(row.verdicts), row.title, row.prompt
    places = row.runtime, row.host, row.model or "", row.branch
    return " ".join((*words, *places, *files)).casefold()


def _outgrows(outline: Outline, height: int) -> bool:
    """Says whether the unfolded tree, with its line for each wave, is too tall."""
    threads = len(outline.branches)
    if threads >= height:
        return True
    wave_lines = sum(branch.row.fanout.number + 1 for branch in outline.branches.values() if branch.row.fanout)
    return threads + wave_lines >= height


def _can_be_auto_folded(branch: Branch) -> bool:
    """Only for such a thread does the layout depend on whether the cursor is on it."""
    return not branch.live or any(ancestor.row.fanout for ancestor in branch.lineage())


def _group_settled(children: list[Branch], exempt: set[Branch]) -> list[Entry]:
    """Puts the settled children into one folded group at the end, except those that are exempt."""
    grouped = list(filter(_is_settled, children))
    shown = list(filterfalse(_is_settled, children))
    if exempt:
        grouped = list(filterfalse(exempt.__contains__, grouped))
        shown = list(filter(exempt.union(shown).__contains__, children))
    if len(grouped) < _MIN_GROUP_SIZE:
        return list(children)
    key = group_key("done", grouped[0].row.parent)
    return [*shown, Group(key, f"{len(grouped)} done", grouped, folded_by_default=True, other_siblings=shown)]


def _group_by_wave(children: list[Branch], fanout: Fanout, is_crowded: bool) -> list[Entry]:
    """Makes a group for each wave that has begun, and one for all that are still queued."""

    def group_number(child: Branch) -> int:
        return min(child.row.wave or 0, fanout.number + 1)

    entries: list[Entry] = []
    for number, run in groupby(sorted(children, key=lambda child: child.row.wave or 0), key=group_number):
        members = list(run)
        if number == 0:
            # These children belong to no wave.
            entries += members
            continue
        is_queued = number > fanout.number
        title = f"waves {number}-{fanout.total}" if is_queued and number < fanout.total else f"wave {number}"
        key = group_key("queue" if is_queued else str(number), members[0].row.parent)
        is_folded = is_crowded and all(map(_needs_no_attention, members))
        entries.append(Group(key, f"{title} ({len(members)})", members, is_folded))
    return entries


def _needs_no_attention(branch: Branch) -> bool:
    is_inactive = branch.states.keys() <= {"done", "queued"}
    return is_inactive and not branch.conflicts_below and GRAVE.isdisjoint(branch.row.verdicts)
