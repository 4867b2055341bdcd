"""This widget shows the tree of threads."""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

from rich.text import Text

from tower.core.orders.types import Kind
from tower.core.view.hosts import LOCAL, bare, qualified
from tower.core.view.totals import Branch, Outline
from tower.core.view.types import OrderStatus, Overview, View
from tower.cycle_collector import gc_suspended
from tower.ui.panes.scroller import Scroller
from tower.ui.tree.columns import LineContent, LineRenderer
from tower.ui.tree.fold_sort import Arrangement
from tower.ui.tree.lines import Line

_LARGE_VIEW_ROWS = 5000
"""The outline of a larger view is built with the cycle collector off, which would walk it again and again."""


class ThreadTree(Scroller):
    """A ThreadTree shows a view's threads as a foldable tree. It owns the cursor and the marks."""

    def __init__(self, clock: Callable[[], float], renderer_for_width: Callable[[int], LineRenderer]) -> None:
        super().__init__()
        self._clock = clock
        self._renderer_for_width = renderer_for_width
        self.arrangement = Arrangement()
        self.outline = Outline(View(0, {}, Overview()))
        self.overview = Overview()
        self.lines = self.arrangement.lines(self.outline, 0, None)
        self.marks: dict[str, None] = {}
        """These are the ids of the marked threads. A dict keeps the order in which they were marked."""
        self._auto_folds = True
        self._room = 0
        self._logs_are_being_read = False
        self._trend_peak = 0
        self._orders_by_target: dict[str, list[OrderStatus]] = {}

    # The selection

    @property
    def selected(self) -> Line | None:
        return self.lines[self.cursor] if self.lines else None

    @property
    def branch(self) -> Branch | None:
        """This is the thread under the cursor. It is None on a group and on the line for all swarms."""
        selected = self.selected
        return selected.branches[0] if selected and selected.kind == "thread" else None

    @property
    def branch_or_wave_parent(self) -> Branch | None:
        """This is the thread under the cursor or, on the line of a wave, the thread that spawns the wave."""
        selected = self.selected
        if selected and selected.kind == "group":
            parent = selected.branches[0].parent
            return parent if parent and parent.row.fanout else None
        return self.branch

    def targets(self) -> list[str]:
        """Returns what a key acts on: the marked threads, or else the line under the cursor."""
        if self.marks:
            return list(self.marks)
        selected = self.selected
        return [selected.target] if selected and selected.target else []

    def orders_on(self, target: str) -> list[OrderStatus]:
        return self._orders_by_target.get(target, [])

    def has_order(self, target: str, *kinds: Kind) -> bool:
        return any(status.order.kind in kinds for status in self.orders_on(target))

    def selection_has_order(self, *kinds: Kind) -> bool:
        """Says whether every selected target has an order of one of these kinds."""
        return all(self.has_order(target, *kinds) for target in self.targets())

    # What the operator does

    def go_to(self, thread: str) -> None:
        if branch := self.outline.branches.get(thread):
            self.arrangement.reveal(branch)
            self._rearrange(move_to=thread)

    def filter(self, query: str) -> None:
        """Sets the filter. The cursor goes to the first match, since the next key is likely meant for it."""
        self.arrangement.query = query
        self._rearrange()
        if self.selected is None:
            return
        if query:
            threads = (line for line in self.lines if line.kind == "thread")
            first_match = next(line for line in threads if self.arrangement.matches(line.branches[0]))
            self._rearrange(move_to=first_match.key)
        else:
            self._rearrange(move_to=self.selected.key)

    def next_sort(self) -> None:
        self.arrangement.next_sort()
        self._rearrange()

    def set_auto_fold(self, is_on: bool) -> None:
        """Sets whether finished work is folded away when there is no room for it."""
        self._auto_folds = is_on
        self._rearrange()

    def set_room(self, lines: int) -> None:
        """Sets how many lines the tree may take before it folds finished work. Its present height may be less."""
        if lines != self._room:
            self._room = lines
            self._rearrange()

    def fold(self) -> None:
        """Folds the selected line. If it is folded or has no children, the cursor goes to its parent."""
        selected = self.selected
        if selected is None or selected.kind == "all":
            return
        if selected.folded is False:
            self.arrangement.folds[selected.key] = True
            self._rearrange()
        elif parent := selected.branches[0].parent:
            self._rearrange(move_to=parent.row.id)

    def unfold(self) -> None:
        """Unfolds the selected line. If it is unfolded, the cursor goes to its first child."""
        selected = self.selected
        if selected is None or selected.folded is None:
            return
        if selected.folded:
            self.arrangement.folds[selected.key] = False
            self._rearrange()
        else:
            self.move_cursor(1)

    def toggle_mark(self) -> None:
        if self.branch is None:
            return
        thread = self.branch.row.id
        if thread in self.marks:
            del self.marks[thread]
        else:
            self.marks[thread] = None
        self.move_cursor(1)

    def clear_marks(self) -> None:
        self.marks.clear()

    # Keeping the lines up to date

    def show(self, view: View) -> None:
        """Takes a new view. It posts no message, since the caller knows that the lines have changed."""
        # The lines are built lazily from the outline, so the selection has to be read before that changes.
        previous = self.selected
        fallbacks = self._selected_lineage()
        if bool(view.overview.hosts) != bool(self.overview.hosts):
            # The first remote host has come or the last has gone, so this machine's ids gain or lose its name.
            respell = partial(qualified if view.overview.hosts else bare, LOCAL)
            fallbacks = list(map(respell, fallbacks))
            self.marks = dict.fromkeys(map(respell, self.marks))
            self.arrangement.folds.update({respell(key): fold for key, fold in self.arrangement.folds.items()})
        changes = self.outline.follow(view)
        if changes is None:
            with gc_suspended() if len(view.rows) > _LARGE_VIEW_ROWS else nullcontext():
                self.outline = Outline(view)
        else:
            self.arrangement.changed(changes, self.outline)
        self.overview = view.overview
        self._logs_are_being_read = view.overview.progress is not None
        self._trend_peak = max([max(root.burn) for root in self.outline.roots], default=0)
        self._orders_by_target = {}
        for status in view.overview.orders:
            if status.order.source != "default":
                self._orders_by_target.setdefault(status.target, []).append(status)
        self.marks = {thread: None for thread in self.marks if thread in self.outline.branches}
        self._update_lines(previous, fallbacks)

    def on_resize(self) -> None:
        self._rearrange(move_to=self.selected.key if self.selected else None)

    def _rearrange(self, move_to: str | None = None) -> None:
        self._update_lines(self.selected, self._selected_lineage(), move_to)
        self.post_message(self.Moved())

    def _selected_lineage(self) -> list[str]:
        selected = self.selected
        return [branch.row.id for branch in selected.branches[0].lineage()] if selected else []

    def _update_lines(self, previous: Line | None, fallbacks: list[str], move_to: str | None = None) -> None:
        """Arranges the lines again.

        The cursor goes to `move_to` or stays on its line, at the same height on the screen where scrolling allows. If
        that line is gone, it goes to the first of the `fallbacks` that is shown.
        """
        screen_row = self.cursor - self.scroll_offset.y
        key = move_to or (previous.key if previous else None)
        if key and key not in self.outline.branches and previous and previous.kind == "thread":
            key = self._thread_spawned_by(key) or key
        height = (self._room or self.size.height) if self._auto_folds else sys.maxsize
        self.lines = self.arrangement.lines(self.outline, height, key)
        self.cursor = min(self._first_shown([key, *fallbacks]), max(0, len(self.lines) - 1))
        self.update_virtual_size()
        top = self.cursor - screen_row
        if top != self.scroll_offset.y or self.scroll_offset.y > self.max_scroll_y:
            self.scroll_to(y=top, animate=False, immediate=True)
        if move_to:
            self.place_cursor(self.cursor)
        self.repaint()

    def _thread_spawned_by(self, spawn_call: str) -> str | None:
        """A queued spawn has the id of its call until it starts, and then becomes a thread with an id of its own."""
        branches = self.outline.branches.values()
        return next((branch.row.id for branch in branches if branch.row.spawn_call == spawn_call), None)

    def _first_shown(self, keys: list[str | None]) -> int:
        for key in keys:
            index = self.lines.find(key) if key else None
            if index is not None:
                return index
        # The cursor must not land on "all swarms" by accident, where a key meant for one thread would reach them all.
        return max(1, self.cursor)

    # Drawing

    @property
    def length(self) -> int:
        return len(self.lines)

    def content_key(self, index: int) -> object:
        return self._renderer_for_width(self._width).content_key(self._line_content(index), self._clock())

    def draw(self, index: int, width: int) -> Text:
        return self._renderer_for_width(width).draw(self._line_content(index), self._clock())

    def _line_content(self, index: int) -> LineContent:
        line = self.lines[index]
        marker = " "
        if line.key in self.marks:
            marker = "*"
        elif index == self.cursor:
            marker = ">"
        is_growing = self._logs_are_being_read and line.sums.has_unread_log
        return LineContent(line, self.orders_on(line.key), marker, is_growing, self._trend_peak)
