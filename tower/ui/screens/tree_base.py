"""The live screen and the replay screen share what is here: they draw a view as a tree of threads."""

from collections.abc import Callable, Iterable
from typing import ClassVar

from rich.console import RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.widget import Widget

from tower import keymap
from tower.core.view.types import Detail, Overview, View
from tower.ui import cells
from tower.ui.dialogs import files
from tower.ui.dialogs.chooser import Chooser
from tower.ui.dialogs.page import Page
from tower.ui.keys import bind
from tower.ui.panes import detail, header
from tower.ui.panes.pane import Pane
from tower.ui.screens.base import BaseScreen
from tower.ui.tree.columns import LineRenderer, column_renderer
from tower.ui.tree.fold_sort import DEFAULT_SORT
from tower.ui.tree.widget import ThreadTree

_FULL_DETAIL_MIN_HEIGHT = 30
"""A screen with fewer lines than this shows only one line of detail below the tree."""


class TreeScreen(BaseScreen):
    """A TreeScreen draws a view, either of this moment or of a past one. It has no way to reach an agent."""

    FILTER_PLACEHOLDER = "name, state, model or file"

    def __init__(self, clock: Callable[[], float]) -> None:
        super().__init__(clock)
        self._view: View | None = None
        self._tree = ThreadTree(self._view_time, self._line_renderer)

    # What a subclass supplies

    def _view_time(self) -> float:
        """Returns the moment that the screen shows. Ages are counted up to it."""
        raise NotImplementedError

    def _badge(self) -> Text:
        """Returns the mode and the time, for the top right corner."""
        raise NotImplementedError

    def _alert_lines(self, width: int) -> list[Text]:
        raise NotImplementedError

    def _selected_detail(self) -> Detail | None:
        """Returns the detail of the thread under the cursor, if it is at hand."""
        raise NotImplementedError

    def _line_renderer(self, width: int) -> LineRenderer:
        return column_renderer(width)

    def _widgets_below_tree(self) -> Iterable[Widget]:
        return ()

    # Drawing

    def compose(self) -> ComposeResult:
        yield Pane(self._header_lines)
        yield Pane(self._alert_lines)
        yield Pane(self._heading_lines)
        yield self._tree
        yield from self._widgets_below_tree()
        yield Pane(self._detail_lines)
        yield Pane(self._footer_lines)
        yield self._prompt

    def _show_view(self, view: View) -> None:
        previous = self._view
        self._view = view
        if previous is None or previous.rows is not view.rows or previous.overview is not view.overview:
            self._tree.show(view)

    @property
    def _overview(self) -> Overview:
        return self._view.overview if self._view else Overview()

    def _header_lines(self, width: int) -> list[Text]:
        view = self._view or View(0, {}, Overview())
        return header.lines(view, self._tree.outline, self._badge(), self.keys, self._view_time(), width)

    def _heading_notes(self) -> list[str]:
        tree = self._tree
        notes = []
        if tree.arrangement.query:
            notes.append(f"filter: {tree.arrangement.query}")
        if tree.arrangement.sort != DEFAULT_SORT:
            notes.append(f"by {tree.arrangement.sort}")
        if tree.marks:
            notes.append(f"{len(tree.marks)} marked")
        if len(tree.lines) > tree.size.height > 0:
            notes.append(f"{tree.cursor + 1} of {len(tree.lines)}")
        return notes

    def _heading_lines(self, width: int) -> list[Text]:
        notes = " · ".join(self._heading_notes())
        return [cells.divider("THREADS", notes, width), self._line_renderer(width).heading()]

    def _detail_lines(self, width: int) -> list[Text]:
        if not self._tree.lines:
            return []
        is_full = self.size.height >= _FULL_DETAIL_MIN_HEIGHT
        return detail.lines(self._tree.branch, self._selected_detail(), self._view_time(), width, is_full)

    # The filter

    @property
    def _filter_query(self) -> str:
        return self._tree.arrangement.query

    def _set_filter(self, query: str) -> None:
        self._tree.filter(query)

    # Keys

    def action_fold(self) -> None:
        self._tree.fold()

    def action_unfold(self) -> None:
        self._tree.unfold()

    def action_detail(self) -> None:
        """Opens the selected thread's page. On a line that stands for a group, it unfolds the group."""
        opened = self._tree.branch
        if opened is None:
            self._tree.unfold()
            return

        def content() -> RenderableType:
            # The outline may be rebuilt while the page is open.
            branch = self._tree.outline.branches.get(opened.row.id, opened)
            return detail.page(branch, self._selected_detail(), self._view_time())

        self.app.push_screen(Page(cells.breadcrumb(opened), content))

    def on_scroller_double_clicked(self) -> None:
        self.action_detail()

    def action_files(self) -> None:
        def entries() -> list[tuple[files.Write, Text]]:
            return files.entries(self._view) if self._view else []

        def go_to_writer(chosen: files.Write | None) -> None:
            if chosen:
                self._tree.go_to(chosen.thread)

        self.app.push_screen(
            Chooser("Files", "go to the writer", "No thread has written a file.", entries), go_to_writer
        )

    def action_orders(self) -> None:
        raise NotImplementedError

    def action_sort(self) -> None:
        self._tree.next_sort()

    BINDINGS: ClassVar[list[BindingType]] = [
        bind(keymap.FOLD, action_fold),
        bind(keymap.UNFOLD, action_unfold),
        bind(keymap.DETAIL, action_detail),
        bind(keymap.FILES, action_files),
        bind(keymap.ORDERS, action_orders),
    ]
