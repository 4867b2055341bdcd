"""Which lines the tree shows, given the operator's folds, filter and sort. No drawing."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, Literal, NamedTuple

from tower.core.fanout import Fanout
from tower.core.outline import Branch, Outline
from tower.core.states import State
from tower.core.verdicts import GRAVE, in_words

EVERYTHING = "all"
_SMALLEST_GROUP = 3
_DEEPEST_GUIDE = 24

_URGENCY: tuple[State, ...] = (
    "asking", "failed", "lost", "retrying", "stopping", "pausing", "running", "waiting", "paused", "held", "queued",
    "stale", "killed", "done",
)  # fmt: skip

SORTS: dict[str, Callable[[Branch], Any]] = {
    # Children in spawn order, and swarms live ones first, newest on top.
    "start": lambda branch: (False, branch.row.born) if branch.above else (not branch.live, -branch.row.born),
    "burn": lambda branch: -branch.burn[-1],
    "tokens": lambda branch: -branch.tokens,
    "state": lambda branch: min(map(_URGENCY.index, branch.states), default=len(_URGENCY)),
    "name": lambda branch: branch.row.label.casefold(),
}


class Line(NamedTuple):
    key: str
    kind: Literal["all", "thread", "group"]
    branches: list[Branch]
    """The thread; or the siblings that a group stands for; or every root."""
    guide: str = ""
    folded: bool | None = None
    """None where there is nothing to fold."""
    title: str = ""

    @property
    def target(self) -> str | None:
        return None if self.kind == "group" else self.key


class Group(NamedTuple):
    key: str
    title: str
    branches: list[Branch]
    folded: bool
    """Unless the operator has chosen otherwise."""


@dataclass
class Arrangement:
    folds: dict[str, bool] = field(default_factory=dict)
    """What the operator chose. It wins over automatic folding."""
    query: str = ""
    sort: str = "start"

    def next_sort(self) -> None:
        names = list(SORTS)
        self.sort = names[(names.index(self.sort) + 1) % len(names)]

    def reveal(self, branch: Branch) -> None:
        for above in list(branch.lineage())[1:]:
            self.folds[above.row.id] = False
        if self.query and not self.matches(branch):
            self.query = ""

    def lines(self, outline: Outline, height: int, cursor: str | None) -> list[Line]:
        """What has finished is folded away only when there is no room for it, and never from under the cursor."""
        selected = outline.branches.get(cursor or "")
        pinned = set(selected.lineage()) if selected else set()
        waves = (branch.row.fanout.number + 1 for branch in outline.branches.values() if branch.row.fanout)
        crowded = not self.query and (len(outline.branches) >= height or len(outline.branches) + sum(waves) >= height)
        kept = self._kept(outline)
        # Under a filter, a line for everything would seem to mean only the matches.
        lines = [Line(EVERYTHING, "all", outline.roots)] if outline.roots and not self.query else []
        stack: list[tuple[Branch | Group, str, str]] = [
            (root, "", " ") for root in reversed(self._ordered(outline.roots, kept))
        ]
        while stack:
            entry, guide, below = stack.pop()
            if not (isinstance(entry, Group) or entry.children):
                lines.append(Line(entry.row.id, "thread", [entry], guide))
                continue
            if isinstance(entry, Group):
                folded = pinned.isdisjoint(entry.branches) and self.folds.get(entry.key, entry.folded)
                lines.append(Line(entry.key, "group", entry.branches, guide, folded, entry.title))
                children: list[Branch | Group] = [] if folded else list(entry.branches)
            else:
                tidy = crowded and not entry.live and (entry is selected or entry not in pinned)
                folded = not self.query and self.folds.get(entry.row.id, tidy)
                lines.append(Line(entry.row.id, "thread", [entry], guide, folded))
                shown = [] if folded else self._ordered(entry.children, kept)
                if entry.row.fanout and not self.query:
                    children = _by_wave(shown, entry.row.fanout, crowded)
                else:
                    children = _grouped(shown, pinned) if crowded and entry.live else list(shown)
            below = below[-_DEEPEST_GUIDE:]
            stack += [(child, below + "└", below + "  ") for child in children[-1:]]
            fork, trunk = below + "├", below + "│ "
            stack += [(child, fork, trunk) for child in children[-2::-1]]
        return lines

    def _ordered(self, branches: list[Branch], kept: set[Branch] | None) -> list[Branch]:
        return sorted((branch for branch in branches if kept is None or branch in kept), key=SORTS[self.sort])

    def _kept(self, outline: Outline) -> set[Branch] | None:
        """The threads that match the filter, and their ancestors."""
        if not self.query:
            return None
        kept: set[Branch] = set()
        for branch in filter(self.matches, outline.branches.values()):
            for above in branch.lineage():
                if above in kept:
                    break
                kept.add(above)
        return kept

    def matches(self, branch: Branch) -> bool:
        row = branch.row
        files = (file.path.removeprefix(row.cwd) for file in row.files)
        text = " ".join(
            (row.label, row.state, row.reason, in_words(row.verdicts), row.runtime, row.host, row.model or "", *files)
        ).casefold()
        # Ids are random enough to hold any short word, so only a longer piece of one counts.
        return all(word in text or (len(word) >= 6 and word in row.id) for word in self.query.casefold().split())


def _is_doubtful(branch: Branch) -> bool:
    return bool(branch.conflicts_below or GRAVE.intersection(branch.row.verdicts))


def _grouped(children: list[Branch], pinned: set[Branch]) -> list[Branch | Group]:
    """Failures and conflicts stay in sight."""
    done = [c for c in children if c.states.keys() == {"done"} and not _is_doubtful(c) and c not in pinned]
    if len(done) < _SMALLEST_GROUP:
        return list(children)
    hidden = set(done)
    return [
        *(child for child in children if child not in hidden),
        Group(f"done below {done[0].row.parent}", f"{len(done)} done", done, True),
    ]


def _by_wave(children: list[Branch], fanout: Fanout, crowded: bool) -> list[Branch | Group]:
    """A group for each wave that has begun, and one for all that are to come."""

    def wave(child: Branch) -> int:
        return min(child.row.wave or 0, fanout.number + 1)

    found: list[Branch | Group] = []
    for number, members in groupby(sorted(children, key=lambda child: child.row.wave or 0), key=wave):
        group, queued = list(members), number > fanout.number
        title = f"waves {number}-{fanout.total}" if queued and number < fanout.total else f"wave {number}"
        quiet = all(child.states.keys() <= {"done", "queued"} and not _is_doubtful(child) for child in group)
        key = f"{'queue' if queued else number} below {group[0].row.parent}"
        found += [Group(key, f"{title} ({len(group)})", group, crowded and quiet)] if number else group
    return found
