"""This screen shows one thread's transcript in full, below the main facts about the thread."""

from collections.abc import Awaitable, Callable
from typing import ClassVar, NamedTuple

from rich.console import RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.widgets import Input

from tower import keymap
from tower.core.errors import TowerError
from tower.core.text import count
from tower.core.view.totals import Branch
from tower.core.view.types import Detail
from tower.ui import cells
from tower.ui.dialogs.page import Page
from tower.ui.keys import bind
from tower.ui.panes import detail
from tower.ui.panes.pane import Pane
from tower.ui.screens import key_guides
from tower.ui.screens.base import BaseScreen
from tower.ui.transcript import handover
from tower.ui.transcript.feed import Subject
from tower.ui.transcript.widget import TranscriptView


class ThreadFacts(NamedTuple):
    """ThreadFacts are what the screen below knows of a thread, at the moment that it shows."""

    branch: Branch
    detail: Detail | None
    subject: Subject
    now: float
    badge: Text


class ReadScreen(BaseScreen):
    """A ReadScreen shows one thread's transcript. It has no way to reach an agent."""

    ACTIONS = tuple(action for action in keymap.READ_ACTIONS if action not in (keymap.SORT, keymap.QUIT))
    KEY_GUIDE = key_guides.READ
    FILTER_PLACEHOLDER = "words to find"

    def __init__(self, facts: Callable[[], ThreadFacts], clock: Callable[[], float]) -> None:
        super().__init__(clock)
        self._facts = facts
        self._transcript = TranscriptView(has_cursor=True)

    # Drawing

    def compose(self) -> ComposeResult:
        yield Pane(self._heading_lines)
        yield self._transcript
        yield Pane(self._footer_lines)
        yield self._prompt

    def _heading_lines(self, width: int) -> list[Text]:
        facts = self._facts()
        query = self._transcript.query_text
        notes = " · ".join(filter(None, [f"find: {query}" if query else "", self._transcript.status]))
        heading = detail.heading(facts.branch, facts.badge, facts.now, width)
        return [*heading, cells.divider("TRANSCRIPT", notes, width)]

    def update(self) -> None:
        """The screen below calls this whenever it has news."""
        if self.is_mounted:
            self._transcript.show(self._facts().subject)
            self._redraw()

    def on_mount(self) -> None:
        self._transcript.show(self._facts().subject)

    def on_transcript_view_changed(self, event: TranscriptView.Changed) -> None:
        if event.words:
            self.show_message(event.words)
        self._redraw()

    def _start(self, work: Awaitable[None]) -> None:
        async def reporting_failure() -> None:
            try:
                await work
            except TowerError as error:
                self.show_message(str(error), "danger")

        self.run_worker(reporting_failure())

    # The search

    @property
    def _filter_query(self) -> str:
        return self._transcript.query_text

    def _set_filter(self, query: str) -> None:
        self._transcript.highlight(query)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._set_filter(event.value.strip())
        if self._filter_query:
            self._transcript.find(forward=False, is_new=True)

    def _find_again(self, forward: bool) -> None:
        if self._filter_query:
            self._transcript.find(forward)
        else:
            self.show_message(f"nothing is searched for{self.keys.hint(keymap.FILTER, ': {} starts a search')}")

    def action_next_match(self) -> None:
        self._find_again(forward=True)

    def action_last_match(self) -> None:
        self._find_again(forward=False)

    # Other keys

    @property
    def _is_loading(self) -> bool:
        return self._transcript.is_opening or self._transcript.is_seeking

    def action_top(self) -> None:
        self._transcript.go_to_start()

    def action_bottom(self) -> None:
        self._transcript.follow()

    def action_fold(self) -> None:
        self._transcript.set_folded(True)

    def action_unfold(self) -> None:
        self._transcript.set_folded(False)

    def action_toggle_fold(self) -> None:
        self._transcript.set_folded(None)

    def on_scroller_double_clicked(self) -> None:
        self.action_toggle_fold()

    def action_unfold_all(self) -> None:
        self._transcript.toggle_all()

    def action_copy(self) -> None:
        if item := self._transcript.selected:
            self._start(handover.copy(self.app, item.text))
            self.show_message(f"copied {count(len(item.text.splitlines()), 'line')}")

    def action_pager(self) -> None:
        if feed := self._transcript.feed:
            self._start(handover.page(self.app, feed.all_entries()))

    def action_detail(self) -> None:
        def content() -> RenderableType:
            facts = self._facts()
            return detail.page(facts.branch, facts.detail, facts.now)

        self.app.push_screen(Page(cells.breadcrumb(self._facts().branch), content))

    def action_sort(self) -> None:
        """A transcript has only one order."""

    def action_quit(self) -> None:
        """This key closes a thread's page, as it closes a dialog or a pager."""
        self.dismiss()

    BINDINGS: ClassVar[list[BindingType]] = [
        bind(keymap.NEXT_MATCH, action_next_match),
        bind(keymap.LAST_MATCH, action_last_match),
        bind(keymap.FOLD, action_fold),
        bind(keymap.UNFOLD, action_unfold),
        bind(keymap.TOGGLE_FOLD, action_toggle_fold),
        bind(keymap.UNFOLD_ALL, action_unfold_all),
        bind(keymap.COPY, action_copy),
        bind(keymap.PAGER, action_pager),
        bind(keymap.DETAIL, action_detail),
    ]
