"""One line of the tree, at a given width."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from rich.text import Text

from tower.core.events import Load
from tower.core.states import ENDED, State
from tower.core.text import age, count, line, money, short, size
from tower.core.verdicts import GRAVE
from tower.core.view.totals import Branch
from tower.core.view.types import OrderStatus
from tower.ui import cells
from tower.ui.theme.styles import ink, state_ink
from tower.ui.tree.lines import Line


class Subject(NamedTuple):
    line: Line
    orders: list[OrderStatus]
    """Those given to this very line."""
    mark: str
    is_growing: bool
    """Some of its logs have yet to be read."""

    @property
    def sums(self) -> Branch:
        return self.line.sums


@dataclass(frozen=True)
class Column:
    title: str
    width: int
    needs: int
    """The narrowest screen that has room for it."""
    cell: Callable[[Subject], Text]
    right: bool = True


def _state(subject: Subject) -> Text:
    if subject.line.kind != "group":
        return Text() if subject.line.kind == "all" else cells.state(subject.sums.row)
    states = subject.sums.states
    state: State = next(iter(states)) if len(states) == 1 else "running" if subject.sums.live else "done"
    return Text(state, state_ink(state))


def _gate(subject: Subject) -> Text:
    # Of several throttles, with different hours, the one that is at work.
    by_strictness = sorted(subject.orders, key=lambda entry: -(entry.limit or 0))
    standing = {entry.order.kind: entry for entry in by_strictness if entry.active}
    if "kill" in standing or "pause" in standing:
        return Text("kill", ink("danger")) if "kill" in standing else Text("pause", ink("warning", True))
    if "serialize" in standing:
        return Text("serial", ink("held", True))
    if throttle := standing.get("throttle"):
        return Text(f"{throttle.in_use}/{throttle.limit}", ink("held", True))
    if standing:
        return Text(next(iter(standing)), ink("held", True))
    row = subject.sums.row
    if subject.line.kind != "thread" or row.state in (*ENDED, "stale") or row.control == "past":
        return Text()
    return Text("watch", ink("warning")) if row.control == "watch" else Text("open", ink("faint"))


def _files(subject: Subject) -> Text:
    sums = subject.sums
    clashes = sums.conflicts if subject.line.folded is False else sums.conflicts_below
    return Text.assemble(str(sums.files or ""), (f" !{clashes}" if clashes else "", ink("danger", True)))


def _cost(subject: Subject) -> Text:
    sums = subject.sums
    return Text(money(sums.cost, sums.partly_priced) if sums.tokens else "")


def _context(subject: Subject) -> Text:
    return Text(cells.context_fill(subject.sums.row) if subject.line.kind == "thread" and subject.sums.tokens else "")


def _load(subject: Subject) -> Load | None:
    """A root shows its whole process, and any other thread its own commands."""
    row = subject.sums.row
    gauge = (row.pid and row.host_load) or row.load
    return gauge.now if gauge and gauge.now.processes and subject.line.kind == "thread" else None


COLUMNS = (
    Column("STATE", 8, 0, _state, right=False),
    Column("GATE", 6, 56, _gate, right=False),
    Column("TOKENS", 6, 66, lambda subject: Text(short(subject.sums.tokens) + "+" * subject.is_growing)),
    Column("/MIN", 5, 0, lambda subject: Text(short(subject.sums.burn[-1]) if subject.sums.burn[-1] else "")),
    Column("5 MIN", 5, 100, lambda subject: Text(cells.sparkline(subject.sums.burn), ink("accent"))),
    Column("~$", 7, 108, _cost),
    Column("CTX", 4, 116, _context),
    Column("CPU", 4, 140, lambda subject: Text(cells.cpu(load) if (load := _load(subject)) else "")),
    Column("MEM", 8, 140, lambda subject: Text(size(load.memory) if (load := _load(subject)) else "")),
    Column("FILES", 6, 0, _files),
)


def tally(states: Counter[State]) -> str:
    return ", ".join(f"{number} {state}" for state, number in states.most_common())


class Layout:
    def __init__(self, width: int) -> None:
        self.columns = [column for column in COLUMNS if width >= column.needs]
        free = width - 2 - sum(column.width + 1 for column in self.columns)
        self.name = free if width < 72 else min(44, free // 2 - 1)
        self.now = free - self.name - 2

    def heading(self) -> Text:
        titles = [cells.fit(column.title, column.width, right=column.right) for column in self.columns]
        parts = [Text(" "), cells.fit("THREAD", self.name), *titles, Text(), cells.fit("NOW", self.now)]
        return Text(" ", ink("faint", True)).join(parts if self.now > 0 else parts[:-2])

    def look(self, subject: Subject, now: float) -> object:
        """All that `draw` goes by."""
        entry, sums = subject.line, subject.sums
        figures = sums.row, sums.figures, sums.states, sums.files, sums.conflicts, sums.conflicts_below
        doing = _doing(subject, now) if entry.kind != "thread" else age(now - sums.row.since) * (self.now >= 30)
        return self, entry.kind, entry.guide, entry.folded, entry.title, subject[1:], figures, doing

    def draw(self, subject: Subject, now: float) -> Text:
        entry, mark = subject.line, subject.mark
        figures = [cells.fit(column.cell(subject), column.width, right=column.right) for column in self.columns]
        doing, since = _doing(subject, now)
        doubted = entry.kind == "thread" and GRAVE.intersection(subject.sums.row.verdicts)
        activity = cells.spread(
            Text(doing, ink("danger") if doubted else ""),
            Text(since if self.now >= 30 else "", ink("faint")),
            self.now - 1,
        )
        parts = [Text(mark, ink("accent", True)), cells.fit(self.label(entry), self.name), *figures, Text(), activity]
        return Text(" ", ink("text" if subject.sums.live else "faint")).join(parts)

    def label(self, entry: Line) -> Text:
        if entry.kind == "all":
            return Text("all swarms", ink("accent"))
        guide = entry.guide if len(entry.guide) <= self.name // 2 else "…" + entry.guide[-(self.name // 2) :]
        knob = {None: "─" if guide else "•", True: "▸", False: "▾"}[entry.folded]
        row = entry.branches[0].row
        name = Text.assemble((f"{guide}{knob} ", ink("faint")))
        if entry.kind == "group":
            return name.append(entry.title)
        if row.parent:
            return name.append(line(row.label))
        # Where it runs stays in sight however long the label.
        label, where = Text(line(row.label), "bold"), line(row.host, 12) or row.runtime
        where = f"{row.runtime} {where}" if row.host and self.name >= 28 else where
        label.truncate(max(4, self.name - len(where) - 3), overflow="ellipsis")
        return name + label + Text(f" {where}", ink("faint"))


layout = lru_cache(maxsize=4)(Layout)


def _doing(subject: Subject, now: float) -> tuple[str, str]:
    entry, sums = subject.line, subject.sums
    if entry.kind == "all":
        return count(len(entry.branches), "swarm"), ""
    if entry.kind == "group":
        parent = entry.branches[0].parent
        if not (parent and parent.row.fanout):
            return "", ""
        price = parent.row.fanout.price if (sums.row.wave or 0) > parent.row.fanout.number else ""
        return price or tally(sums.states), ""
    doing, since = cells.reason(sums.row, now)
    if entry.folded and sums.row.state in ("waiting", "done") and not (sums.row.fanout and sums.live):
        doing = tally(sums.states - Counter([sums.row.state]))
    return doing, since
