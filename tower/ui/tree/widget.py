"""The tree pane."""

import sys
from collections.abc import Callable
from contextlib import nullcontext

from rich.text import Text

from tower.core.view.totals import Branch, Outline
from tower.core.view.types import OrderStatus, Overview, View
from tower.slices import unwalked
from tower.ui.panes.scroller import Scroller
from tower.ui.tree.columns import Layout, Subject, layout
from tower.ui.tree.fold_sort import Arrangement
from tower.ui.tree.lines import Line

_CROWD = 5000


class ThreadTree(Scroller):
    def __init__(self, clock: Callable[[], float]) -> None:
        super().__init__()
        self._clock = clock
        self.painter: Callable[[int], Layout] = layout
        self.tidy = True
        """Whether what has finished is folded away when there is no room for it."""
        self.arrangement = Arrangement()
        self.outline = Outline(View(0, {}, Overview()))
        self.lines = self.arrangement.lines(self.outline, 0, None)
        self._is_reading = False
        self.marks: dict[str, None] = {}
        self._orders: dict[str, list[OrderStatus]] = {}

    @property
    def length(self) -> int:
        return len(self.lines)

    @property
    def selected(self) -> Line | None:
        return self.lines[self.cursor] if self.lines else None

    @property
    def branch(self) -> Branch | None:
        return self.selected.branches[0] if self.selected and self.selected.kind == "thread" else None

    @property
    def waves_parent(self) -> Branch | None:
        """Where the cursor is on a wave: the thread that it belongs to."""
        parent = self.selected.branches[0].parent if self.selected and self.selected.kind == "group" else None
        return parent if parent and parent.row.fanout else None

    def orders_on(self, target: str) -> list[OrderStatus]:
        return self._orders.get(target, [])

    def show(self, view: View) -> None:
        before, above = self.selected, self._lineage()
        if (changes := self.outline.follow(view)) is None:
            with unwalked() if len(view.rows) > _CROWD else nullcontext():
                self.outline = Outline(view)
        else:
            self.arrangement.changed(changes, self.outline)
        self._orders, self._is_reading = {}, view.overview.progress is not None
        for standing in view.overview.orders:
            if standing.order.source != "default":
                self._orders.setdefault(standing.target, []).append(standing)
        self.marks = {key: None for key in self.marks if key in self.outline.branches}
        self._arrange(before, above)

    def rearrange(self, onto: str | None = None) -> None:
        self._arrange(self.selected, self._lineage(), onto)

    def _lineage(self) -> list[str]:
        return [branch.row.id for branch in self.selected.branches[0].lineage()] if self.selected else []

    def _arrange(self, before: Line | None, above: list[str], onto: str | None = None) -> None:
        """The cursor stays on its thread, and where scrolling allows, at its height on the screen."""
        height = self.cursor - self.scroll_offset.y
        key = onto or (before.key if before else None)
        if key and key not in self.outline.branches and before and before.kind == "thread":
            # A queued spawn has become a thread with an id of its own.
            key = next((name for name, b in self.outline.branches.items() if b.row.spawn_call == key), key)
        self.lines = self.arrangement.lines(self.outline, self.size.height if self.tidy else sys.maxsize, key)
        positions = (self.lines.find(name) for name in (key, *above) if name)
        # Never onto "all swarms" by accident: a key meant for one thread would reach every one.
        found = next((position for position in positions if position is not None), max(1, self.cursor))
        self.cursor = min(found, max(0, len(self.lines) - 1))
        self.resize_to(len(self.lines))
        if self.cursor - height != self.scroll_offset.y or self.scroll_offset.y > self.max_scroll_y:
            self.scroll_to(y=self.cursor - height, animate=False, immediate=True)
        if onto:
            self.place(self.cursor)
        self.repaint()
        self.post_message(self.Moved())

    def filter(self, query: str) -> None:
        """The cursor goes to the first match, since the next key is likely meant for it."""
        self.arrangement.query = query
        self.rearrange()
        matches = (e.key for e in self.lines if e.kind == "thread" and self.arrangement.matches(e.branches[0]))
        if self.selected:
            self.rearrange(onto=next(matches) if query else self.selected.key)

    def go_to(self, thread: str) -> None:
        if branch := self.outline.branches.get(thread):
            self.arrangement.reveal(branch)
            self.rearrange(onto=thread)

    def action_fold(self) -> None:
        """Folds the line, or goes up to its parent."""
        if (entry := self.selected) and entry.folded is False:
            self.arrangement.folds[entry.key] = True
            self.rearrange()
        elif entry and entry.kind != "all" and (parent := entry.branches[0].parent):
            self.rearrange(onto=parent.row.id)

    def action_unfold(self) -> None:
        if (entry := self.selected) and entry.folded:
            self.arrangement.folds[entry.key] = False
            self.rearrange()
        elif entry and entry.folded is False:
            self.action_move(1)

    def action_mark(self) -> None:
        if branch := self.branch:
            if self.marks.pop(branch.row.id, True):
                self.marks[branch.row.id] = None
            self.action_move(1)

    def on_resize(self) -> None:
        self.rearrange(onto=self.selected.key if self.selected else None)

    def _subject(self, index: int) -> Subject:
        entry = self.lines[index]
        mark = "*" if entry.key in self.marks else ">" if index == self.cursor else " "
        return Subject(entry, self.orders_on(entry.key), mark, self._is_reading and entry.sums.lacks_a_log)

    def look(self, index: int) -> object:
        return self.painter(self._width).look(self._subject(index), self._clock())

    def draw(self, index: int, width: int) -> Text:
        return self.painter(width).draw(self._subject(index), self._clock())

    def targets(self) -> list[str]:
        """What a key acts on: the marked threads, or else the line under the cursor."""
        if self.marks:
            return list(self.marks)
        return [self.selected.target] if self.selected and self.selected.target else []
