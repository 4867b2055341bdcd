"""The lines of the tree form a sequence, of which only those that are asked for are ever built."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tower.core.view.totals import Branch, Outline, Sums

ALL_TARGET = "all"
"""This is the key of the top line, and the target of an order for every swarm."""
_MAX_GUIDE_WIDTH = 24
_GROUP_KEY_SEPARATOR = " below "


@dataclass(eq=False, slots=True)
class Group:
    """A Group is a set of siblings that one line stands for, such as a wave or the children that are done."""

    key: str
    title: str
    children: list[Branch]
    folded_by_default: bool
    other_siblings: list[Branch] | None = None
    """Where these are known and few, they make the sums faster to compute."""
    sums: Branch | None = None
    """The sums are computed when the line is first built."""


def group_key(name: str, parent: str | None) -> str:
    return f"{name}{_GROUP_KEY_SEPARATOR}{parent}"


def branch_of(key: str, outline: Outline) -> Branch | None:
    """Returns the thread with this key or, for the key of a group, the thread below which the group lies."""
    return outline.branches.get(key) or outline.branches.get(key.partition(_GROUP_KEY_SEPARATOR)[2])


Entry = Branch | Group


class Node(NamedTuple):
    """A Node lists the entries that are shown directly below one entry, and where their lines start."""

    entries: list[Entry]
    starts: list[int]
    """This holds each entry's line, counted from the first entry's, and at its end the number of lines."""
    groups: list[Group]
    folded: bool


class Line(NamedTuple):
    """A Line is one line of the tree before it is drawn: a thread, a group, or the total of all swarms."""

    key: str
    kind: Literal["all", "thread", "group"]
    branches: list[Branch]
    """This holds the one thread, the members of the group, or every root."""
    sums: Branch
    guide: str = ""
    """These box-drawing characters connect the line to its parent."""
    folded: bool | None = None
    """This is None where there is nothing to fold."""
    title: str = ""

    @property
    def target(self) -> str | None:
        """An order given on this line goes to this target. A group cannot take one."""
        return None if self.kind == "group" else self.key


class Lines:
    """A Lines object is the sequence of the tree's lines. It finds a line by walking down from the roots."""

    def __init__(self, outline: Outline, nodes: Mapping[Entry | None, Node], with_total: bool) -> None:
        """`nodes` has a node for each shown entry that has children, and under None the node of the roots."""
        self._outline = outline
        self._nodes = nodes
        self._first_root_index = 1 if with_total else 0
        self._built: dict[int, Line] = {}

    def __len__(self) -> int:
        return self._first_root_index + self._nodes[None].starts[-1]

    def __iter__(self) -> Iterator[Line]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Line:
        if index not in self._built:
            self._built[index] = self._build(index)
        return self._built[index]

    def _build(self, index: int) -> Line:
        if index < self._first_root_index:
            return Line(ALL_TARGET, "all", self._outline.roots, self._outline.total)
        node = self._nodes[None]
        offset = index - self._first_root_index
        # The indent is empty among the roots, which have no guide.
        indent = ""
        while True:
            position = bisect_right(node.starts, offset) - 1
            entry = node.entries[position]
            is_last = position == len(node.entries) - 1
            offset -= node.starts[position]
            if offset == 0:
                corner = "└" if is_last else "├"
                return self._line_of(entry, indent + corner if indent else "")
            stem = "  " if is_last else "│ "
            indent = (indent + stem)[-_MAX_GUIDE_WIDTH:] if indent else " "
            node = self._nodes[entry]
            offset -= 1

    def _line_of(self, entry: Entry, guide: str) -> Line:
        folded = self._nodes[entry].folded if entry.children else None
        if isinstance(entry, Branch):
            return Line(entry.row.id, "thread", [entry], entry, guide, folded)
        if entry.sums is None:
            entry.sums = Sums(entry.children, entry.other_siblings)
        return Line(entry.key, "group", entry.children, entry.sums, guide, folded, entry.title)

    def find(self, key: str) -> int | None:
        """Returns the index of the line with this key, or None if it is not shown."""
        if key == ALL_TARGET:
            return 0 if self._first_root_index else None
        branch = branch_of(key, self._outline)
        if branch is None:
            return None
        index = self._first_root_index - 1
        for step in reversed([*branch.lineage()]):
            distance = self._distance(step.parent, step)
            if distance is None:
                return None
            index += distance
        if branch.row.id == key:
            return index
        if node := self._nodes.get(branch):
            for group in node.groups:
                if group.key == key:
                    return index + 1 + node.starts[node.entries.index(group)]
        return None

    def _distance(self, parent: Entry | None, child: Entry) -> int | None:
        """Returns how many lines below its parent a child is shown, be it directly or inside a group."""
        node = self._nodes[parent]
        with suppress(ValueError):
            return 1 + node.starts[node.entries.index(child)]
        for group in node.groups:
            inside = self._distance(group, child)
            if inside is not None:
                return 1 + node.starts[node.entries.index(group)] + inside
        return None
