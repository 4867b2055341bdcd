"""The lines of the tree as a sequence, of which only those that are asked for are ever made."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tower.core.view.totals import Branch, Outline, Sums

EVERYTHING = "all"
_DEEPEST_GUIDE = 24


@dataclass(eq=False, slots=True)
class Group:
    """Siblings that one line stands for."""

    key: str
    title: str
    children: list[Branch]
    folded: bool
    """Unless the operator has chosen otherwise."""
    others: list[Branch] | None = None
    """The rest of the siblings, if they are at hand."""
    sums: Branch | None = None


Entry = Branch | Group


class Node(NamedTuple):
    """What is shown below an entry."""

    entries: list[Entry]
    starts: list[int]
    """The line of each, counted from the first, and then the number of lines."""
    groups: list[Group]
    folded: bool


class Line(NamedTuple):
    key: str
    kind: Literal["all", "thread", "group"]
    branches: list[Branch]
    """The thread; or the siblings that a group stands for; or every root."""
    sums: Branch
    guide: str = ""
    folded: bool | None = None
    """None where there is nothing to fold."""
    title: str = ""

    @property
    def target(self) -> str | None:
        return None if self.kind == "group" else self.key


class Lines:
    def __init__(self, outline: Outline, nodes: Mapping[Entry | None, Node], with_total: bool) -> None:
        """The node of None holds the roots."""
        self._outline, self._nodes, self._first = outline, nodes, int(with_total)
        self._made: dict[int, Line] = {}

    def __len__(self) -> int:
        return self._first + self._nodes[None].starts[-1]

    def __iter__(self) -> Iterator[Line]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Line:
        if index not in self._made:
            self._made[index] = self._line(index)
        return self._made[index]

    def _line(self, index: int) -> Line:
        if index < self._first:
            return Line(EVERYTHING, "all", self._outline.roots, self._outline.total)
        node, rest, below = self._nodes[None], index - self._first, None
        while True:
            place = bisect_right(node.starts, rest) - 1
            entry, is_last, rest = node.entries[place], place == len(node.entries) - 1, rest - node.starts[place]
            if not rest:
                return self._of(entry, "" if below is None else below + ("└" if is_last else "├"))
            below = " " if below is None else (below + ("  " if is_last else "│ "))[-_DEEPEST_GUIDE:]
            node, rest = self._nodes[entry], rest - 1

    def _of(self, entry: Entry, guide: str) -> Line:
        folded = self._nodes[entry].folded if entry.children else None
        if isinstance(entry, Branch):
            return Line(entry.row.id, "thread", [entry], entry, guide, folded)
        entry.sums = entry.sums or Sums(entry.children, entry.others)
        return Line(entry.key, "group", entry.children, entry.sums, guide, folded, entry.title)

    def find(self, key: str) -> int | None:
        """None if it is not shown."""
        if key == EVERYTHING:
            return 0 if self._first else None
        branch = self._outline.branches.get(key) or self._outline.branches.get(owner(key))
        if branch is None:
            return None
        index = self._first - 1
        for below in reversed([*branch.lineage()]):
            if (step := self._step(below.parent, below)) is None:
                return None
            index += step
        if branch.row.id == key:
            return index
        groups = (entry for entry in (self._nodes[branch].groups if branch in self._nodes else ()) if entry.key == key)
        return index + step if (group := next(groups, None)) and (step := self._step(branch, group)) else None

    def _step(self, above: Entry | None, below: Entry) -> int | None:
        """How many lines further down it is."""
        node = self._nodes[above]
        with suppress(ValueError):
            return 1 + node.starts[node.entries.index(below)]
        for group in node.groups:
            if (inside := self._step(group, below)) is not None:
                return 1 + node.starts[node.entries.index(group)] + inside
        return None


def owner(group_key: str) -> str:
    """The thread below which a group lies."""
    return group_key.partition(" below ")[2]
