"""The live screen and the replay screen share what is here: they draw a view as a tree of threads."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType

from tower import keymap
from tower.core.spend import SpendTotal
from tower.core.view.totals import Branch
from tower.core.view.types import Detail, Overview, View
from tower.ui import cells
from tower.ui.dialogs import files
from tower.ui.dialogs.chooser import Chooser
from tower.ui.keys import bind
from tower.ui.panes import detail, header, split
from tower.ui.panes.pane import Pane
from tower.ui.screens.base import BaseScreen
from tower.ui.screens.read import ReadScreen, ThreadFacts
from tower.ui.theme.styles import fg
from tower.ui.transcript.feed import Subject
from tower.ui.transcript.widget import TranscriptView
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
        self._heading = Pane(self._heading_lines, self._tree_width)
        self._transcript = TranscriptView(has_cursor=False)
        self._wants_transcript = True
        self._read_screen: ReadScreen | None = None

    @cached_property
    def _split(self) -> split.Split:
        of_tree = self._heading, self._tree, *self._panes_below_tree()
        return split.Split(of_tree, (Pane(self._detail_lines, self._thread_pane_width), self._transcript))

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

    def _subject(self, branch: Branch) -> Subject:
        raise NotImplementedError

    def _new_read_screen(self, facts: Callable[[], ThreadFacts]) -> ReadScreen:
        return ReadScreen(facts, self._clock)

    def _lines_kept_for_tree(self) -> int | None:
        """Returns how many lines the transcript must leave to the tree, or None if there is to be no transcript."""
        return len(self._tree.lines) or None

    def _today(self) -> SpendTotal | None:
        """Returns what has been spent today, if the screen shows that."""
        return None

    def _line_renderer(self, width: int) -> LineRenderer:
        return column_renderer(width)

    def _panes_below_tree(self) -> Iterable[Pane]:
        return ()

    # Drawing

    def compose(self) -> ComposeResult:
        yield Pane(self._header_lines)
        yield Pane(self._alert_lines)
        yield self._split
        yield Pane(self._footer_lines)
        yield self._prompt

    def _tree_width(self) -> int:
        return self._split.shares.tree_width if self._split.shares.position == "beside" else self.app.size.width

    def _thread_pane_width(self) -> int:
        """Beside the tree, one cell goes to the line between the two."""
        width = self.app.size.width
        return width - self._tree_width() - 1 if self._split.shares.position == "beside" else width

    @property
    def _has_full_detail(self) -> bool:
        return self.size.height >= _FULL_DETAIL_MIN_HEIGHT

    def _divide_room(self) -> bool:
        """Returns whether the shares have changed."""
        fixed_lines = sum(pane.line_count for pane in (self._heading, *self._panes_below_tree()))
        tree_lines = self._lines_kept_for_tree() if self._wants_transcript else None
        detail_lines = detail.height(self._has_full_detail)
        before = self._split.shares
        shares = split.divide(self.app.size.width, self._split.size.height, fixed_lines, detail_lines, tree_lines)
        self._split.apply(shares)
        self._tree.set_room(max(1, shares.tree_room))
        return shares != before

    def _redraw(self) -> None:
        if not self.app.is_running:
            return
        if self._read_screen:
            self._transcript.show(None)
            self._read_screen.update()
            return
        self._show_transcript()
        super()._redraw()
        if self._divide_room():
            self._show_transcript()
            super()._redraw()

    def _show_transcript(self) -> None:
        branch = self._tree.branch_or_wave_parent
        is_shown = self._split.shares.position != "hidden"
        self._transcript.show(self._subject(branch) if branch and is_shown else None)

    def on_split_resized(self) -> None:
        self._redraw()

    def on_transcript_view_changed(self) -> None:
        self._redraw()

    def _show_view(self, view: View) -> None:
        previous = self._view
        self._view = view
        if previous is None or previous.rows is not view.rows or previous.overview is not view.overview:
            self._tree.show(view)
            # If the panes followed the tree by a message, as after a key, each view would take two frames.
            self._redraw()

    @property
    def _overview(self) -> Overview:
        return self._view.overview if self._view else Overview()

    def _header_lines(self, width: int) -> list[Text]:
        view = self._view or View(0, {}, Overview())
        return header.lines(view, self._tree.outline, self._badge(), self.keys, self._view_time(), width, self._today())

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
        lines = [cells.divider("THREADS", notes, width), self._line_renderer(width).heading()]
        if self._filter_query and not self._tree.lines:
            lines.append(Text("  Nothing matches.", fg("faint")))
        return lines

    def _detail_lines(self, width: int) -> list[Text]:
        if not self._tree.lines:
            return []
        now = self._view_time()
        if self._split.shares.position == "hidden":
            return detail.lines(self._tree.branch, self._selected_detail(), now, width, self._has_full_detail)
        if branch := self._tree.branch_or_wave_parent:
            return detail.above_transcript(branch, self._transcript.status, now, width)
        return [Text("─" * width, fg("faint")), Text(" Select a thread to read it here.", fg("faint"))]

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

    async def action_detail(self) -> None:
        """Opens the selected thread's own screen. On a line that stands for a group, it unfolds the group."""
        opened = self._tree.branch
        if opened is None:
            self._tree.unfold()
            return

        def facts() -> ThreadFacts:
            # The outline may be rebuilt while the screen is open, and a queued spawn gets a new id when it starts.
            selected = self._tree.branch
            has_started = selected and selected.row.spawn_call == opened.row.id
            branch = selected if selected and has_started else self._tree.outline.branches.get(opened.row.id, opened)
            own_detail = self._selected_detail() if branch is selected else None
            return ThreadFacts(branch, own_detail, self._subject(branch), self._view_time(), self._badge())

        def closed(_: None) -> None:
            self._read_screen = None
            self._tree.is_covered = False
            self._tree.repaint()
            self._redraw()

        self._read_screen = self._new_read_screen(facts)
        self._tree.is_covered = True
        await self.app.push_screen(self._read_screen, closed)

    def action_transcript(self) -> None:
        self._wants_transcript = not self._wants_transcript
        self._redraw()
        if self._wants_transcript and self._split.shares.position == "hidden":
            self.show_message("the tree leaves no room for the transcript: enter opens it in full")

    async def on_scroller_double_clicked(self) -> None:
        await self.action_detail()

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
        bind(keymap.TRANSCRIPT, action_transcript),
        bind(keymap.FILES, action_files),
        bind(keymap.ORDERS, action_orders),
    ]
