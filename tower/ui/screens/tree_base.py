"""A view on the screen, be it of this moment or of a past one. It has no way to reach an agent."""

from collections.abc import Callable, Iterable

from rich.console import RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.widget import Widget

from tower.core.view.types import Detail, Overview, View
from tower.ui import cells
from tower.ui.dialogs import base as dialogs
from tower.ui.dialogs import files
from tower.ui.panes import alert_bar, detail, header
from tower.ui.panes.pane import Pane
from tower.ui.screens.base import BaseScreen
from tower.ui.tree.widget import ThreadTree

_ROOMY = 30
"""Lines from which the screen has room for the detail pane."""


class TreeScreen(BaseScreen):
    def __init__(self, clock: Callable[[], float]) -> None:
        super().__init__(clock)
        self._view: View | None = None
        self._alert: int | None = None
        self._tree = ThreadTree(self._now)

    def _now(self) -> float:
        """The time that the view is of."""
        raise NotImplementedError

    def _badge(self) -> Text:
        raise NotImplementedError

    def _own_detail(self) -> Detail | None:
        raise NotImplementedError

    def _show(self, view: View) -> None:
        before, self._view = self._view, view
        if before is None or before.rows is not view.rows or before.overview is not view.overview:
            self._tree.show(view)

    @property
    def _overview(self) -> Overview:
        return self._view.overview if self._view else Overview()

    def compose(self) -> ComposeResult:
        yield from map(Pane, (self._header, self._needs, self._heading))
        yield self._tree
        yield from self._below()
        yield from map(Pane, (self._details, self._footer))
        yield self._prompt

    def _below(self) -> Iterable[Widget]:
        return ()

    def _header(self, width: int) -> list[Text]:
        view = self._view or View(0, {}, Overview())
        return header.lines(view, self._tree.outline, self._badge(), self._now(), width)

    def _needs(self, width: int) -> list[Text]:
        return alert_bar.lines(self._overview, self._alert, self._tree.outline, self._now(), width)

    def _notes(self) -> list[str]:
        tree, arrangement = self._tree, self._tree.arrangement
        return [
            f"filter: {arrangement.query}" if arrangement.query else "",
            f"by {arrangement.sort}" if arrangement.sort != "start" else "",
            f"{len(tree.marks)} marked" if tree.marks else "",
            f"{tree.cursor + 1} of {len(tree.lines)}" if len(tree.lines) > tree.size.height > 0 else "",
        ]

    def _heading(self, width: int) -> list[Text]:
        notes = " · ".join(filter(None, self._notes()))
        return [cells.rule("THREADS", notes, width), self._tree.painter(width).heading()]

    def _details(self, width: int) -> list[Text]:
        if not self._tree.lines:
            return []
        return detail.pane(self._tree.branch, self._own_detail(), self._now(), width, self.size.height >= _ROOMY)

    def action_detail(self) -> None:
        if (opened := self._tree.branch) is None:
            self._tree.action_unfold()
            return

        def page() -> RenderableType:
            return detail.page(self._tree.outline.branches.get(opened.row.id, opened), self._own_detail(), self._now())

        self.app.push_screen(dialogs.Page(cells.trail(opened), page))

    def action_files(self) -> None:
        def entries() -> list[tuple[tuple[str, str], Text]]:
            return files.entries(self._view) if self._view else []

        chooser = dialogs.Chooser("Files", "go to the writer", "No thread has written a file.", entries)
        self.app.push_screen(chooser, lambda chosen: self._tree.go_to(chosen[1]) if chosen else None)

    def action_sort(self) -> None:
        self._tree.arrangement.next_sort()
        self._tree.rearrange()

    @property
    def _query(self) -> str:
        return self._tree.arrangement.query

    def _filter(self, query: str) -> None:
        self._tree.filter(query)
