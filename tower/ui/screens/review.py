"""This screen shows threads and their files on the left, a diff on the right, and the verdict above."""

from collections.abc import Callable
from contextlib import suppress
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal

from tower import keymap
from tower.core.errors import TowerError
from tower.core.text import count, line, printable
from tower.core.transcript import Entry
from tower.core.view.hosts import qualified
from tower.core.view.review import Review, ThreadReview
from tower.link import messages as msg
from tower.link.client import ReadTranscript
from tower.ui import cells
from tower.ui.keys import bind
from tower.ui.panes.pane import Pane
from tower.ui.panes.scroller import Scroller
from tower.ui.review import items, page
from tower.ui.review.widgets import DiffView, ItemList
from tower.ui.screens import key_guides
from tower.ui.screens.base import BaseScreen
from tower.ui.theme.styles import fg

_ROWS_PER_OUTPUT_LINE = 6
"""The failing output above takes one line for each so many of the screen's."""
_ENTRIES_AROUND_A_CHECK = 30


class ReviewScreen(BaseScreen):
    """A ReviewScreen shows the evidence on some threads' work. It has no way to change a file or reach an agent."""

    ACTIONS = tuple(
        each for each in keymap.REVIEW_ACTIONS if not each.is_control and each not in (keymap.SORT, keymap.QUIT)
    )
    KEY_GUIDE = key_guides.REVIEW
    FILTER_PLACEHOLDER = "a thread, a path, or words in a diff"

    def __init__(self, title: str, review: Review, read: ReadTranscript | None, clock: Callable[[], float]) -> None:
        super().__init__(clock)
        self._title = title
        self._review = review
        self._read = read
        self._query = ""
        self._list = ItemList()
        self._diff = DiffView()
        self._shown: items.ReviewItem | None = None
        self._check_outputs: dict[str, str] = {}

    @property
    def _scroller(self) -> Scroller:
        return self._diff if self.focused is self._diff else self._list

    # Drawing

    def compose(self) -> ComposeResult:
        yield Pane(self._heading_lines)
        yield Horizontal(self._list, self._diff, id="halves")
        yield Pane(self._footer_lines)
        yield self._prompt

    def on_mount(self) -> None:
        self._list.show(self._review, self._query)

    def on_resize(self) -> None:
        self._list.styles.width = self._list_width

    @property
    def _list_width(self) -> int:
        return min(48, max(26, self.app.size.width // 3))

    @property
    def _thread(self) -> ThreadReview | None:
        return self._list.selected.thread if self._list.selected else None

    def _heading_lines(self, width: int) -> list[Text]:
        """The heading keeps its height from one item to the next, so that the lists below do not jump."""
        threads = self._review.threads
        files = count(sum(len(thread.files) for thread in threads), "file")
        lines = [cells.divider(f"REVIEW {self._title}", f"{count(len(threads), 'thread')}, {files}", width)]
        has_failure = any(thread.check_output or (thread.check and thread.check.exit_code) for thread in threads)
        room = self.app.size.height // _ROWS_PER_OUTPUT_LINE if has_failure else 0
        facts = list(self._facts(room))
        lines += [Text(" ") + text for text in facts] + [Text()] * (3 + room - len(facts))
        left = cells.divider(f"FILES /{self._query}" if self._query else "FILES", "", self._list_width - 1)
        return [*lines, Text.assemble(left, ("┬", fg("faint")), cells.divider("DIFF", "", width - self._list_width))]

    def _facts(self, room: int) -> list[Text]:
        item = self._list.selected
        if item and item.conflict:
            parties = ", ".join(dict.fromkeys(name for name, _ in item.conflict.edits))
            hint = self.keys.hint(keymap.CONFLICT_MERGE, "{} makes the proposed merge") if item.conflict.merge else ""
            facts = [("Conflict", f"{item.conflict.conflict.kind} of {items.label(item, self._review)[0].plain[2:]}")]
            return [page.field(name, line(words, 400)) for name, words in [*facts, ("Between", parties), ("", hint)]]
        if (thread := self._thread) is None:
            return []
        printed = [printable(text) for text in self._check_output(thread).splitlines() if text.strip()]
        output = [page.field("", Text(text, fg("danger"))) for text in printed[-room:]] if room else []
        answer = page.field("Answer", line(thread.answer, 400) or "none")
        return [page.field("Verdict", page.verdicts(thread)), page.field("Check", page.check(thread)), *output, answer]

    def _check_output(self, thread: ThreadReview) -> str:
        return thread.check_output or self._check_outputs.get(thread.thread, "")

    def on_scroller_moved(self) -> None:
        self._show_selected_item()

    def _show_selected_item(self) -> None:
        item = self._list.selected
        if item is not self._shown:
            is_same = item is not None and self._shown is not None and item.key == self._shown.key
            self._shown = item
            self._show_document(from_top=not is_same)
            thread = self._thread
            if thread and thread.check and thread.check.exit_code and thread.thread not in self._check_outputs:
                self._check_outputs[thread.thread] = ""
                self.run_worker(self._fetch_check_output(thread))

    def _show_document(self, from_top: bool) -> None:
        item = self._list.selected
        output = self._check_output(item.thread) if item and item.thread else ""
        self._diff.show(items.document(item, self._review, output) if item else [], from_top)

    async def _fetch_check_output(self, thread: ThreadReview) -> None:
        """What a command printed is in the thread's log, and is not kept anywhere else."""
        if self._read is None or thread.check is None or thread.check_output:
            return
        request = msg.Read(self._target(thread), until=thread.check.at + 1, wanted=_ENTRIES_AROUND_A_CHECK)
        with suppress(TowerError):
            entries = (await self._read(request)).excerpt.entries
            self._check_outputs[thread.thread] = _output_of(thread.check.command, thread.check.at, entries)
            self._show_document(from_top=False)
            self._redraw()

    def _target(self, thread: ThreadReview) -> str:
        return qualified(thread.host, thread.thread)

    def _show_review(self, review: Review) -> None:
        self._review = review
        self._check_outputs.clear()
        self._list.show(review, self._query)

    # Keys

    @property
    def _filter_query(self) -> str:
        return self._query

    def _set_filter(self, query: str) -> None:
        self._query = query
        self._list.show(self._review, query)

    def action_fold(self) -> None:
        self.set_focus(self._list)

    def action_unfold(self) -> None:
        # Keys that were typed ahead come before the list's message, and must not act on the item that was left.
        self._show_selected_item()
        self.set_focus(self._diff)

    def action_switch_half(self) -> None:
        if self.focused is self._diff:
            self.action_fold()
        else:
            self.action_unfold()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self._prompt.mode is None if action == "switch_half" else super().check_action(action, parameters)

    def action_sort(self) -> None:
        """A review has only one order."""

    def action_quit(self) -> None:
        """This key closes the review, as it closes a dialog."""
        self.dismiss()

    BINDINGS: ClassVar[list[BindingType]] = [
        bind(keymap.FOLD, action_fold),
        bind(keymap.UNFOLD, action_unfold),
        Binding("tab,enter", "switch_half"),
    ]


def _output_of(command: str, ended_at: float, entries: list[Entry]) -> str:
    """Returns the output of the run of a command that ended nearest to a time. A call may wrap it in other words."""
    calls = {entry.call for entry in entries if entry.kind == "call" and command.rstrip("…") in line(entry.text, 4000)}
    results = [entry for entry in entries if entry.kind == "result" and entry.call in calls]
    return min(results, key=lambda entry: abs(entry.at - ended_at)).text if results else ""
