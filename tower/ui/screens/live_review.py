"""This is the review screen as the live screen opens it, with the keys that act on what it shows."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import ClassVar

from textual.binding import BindingType

from tower import keymap
from tower.core.text import file_name, line, relative
from tower.core.view.hosts import qualified
from tower.core.view.review import Review, ThreadReview
from tower.link import messages as msg
from tower.link.client import Source
from tower.ui.dialogs.tell import TextDialog
from tower.ui.keys import bind
from tower.ui.review import editor
from tower.ui.review.items import ReviewLine
from tower.ui.screens import key_guides
from tower.ui.screens.exchange import Exchange
from tower.ui.screens.review import ReviewScreen


class LiveReviewScreen(ReviewScreen):
    """A LiveReviewScreen lets the operator accept, revert, merge, edit and comment on what threads have done."""

    ACTIONS = tuple(action for action in keymap.REVIEW_ACTIONS if action not in (keymap.SORT, keymap.QUIT))
    KEY_GUIDE = key_guides.LIVE_REVIEW
    HAS_CONTROLS = True

    def __init__(
        self, title: str, review: Review, request: msg.Examine, source: Source, clock: Callable[[], float]
    ) -> None:
        super().__init__(title, review, partial(source.ask, expected=msg.Transcribed), clock)
        self._request = request
        self._source = source
        self._exchange = Exchange(self, source)

    def _act(self, work: Awaitable[None]) -> None:
        async def act_and_reload() -> None:
            await work
            self._show_review((await self._source.ask(self._request, msg.Reviewed)).review)

        self._exchange.start(act_and_reload())

    def _selected_work(self) -> tuple[ThreadReview, str] | None:
        """Returns the selected thread, with the path of its selected file or else an empty string."""
        item = self._list.selected
        if item is None or item.thread is None:
            self.show_message("select a thread or one of its files first", "warning")
            return None
        return item.thread, item.path

    def action_accept(self) -> None:
        if work := self._selected_work():
            thread, path = work
            self._act(self._exchange.send([msg.Perform("accept", self._target(thread), file=path)]))

    def action_revert(self) -> None:
        if work := self._selected_work():
            thread, path = work
            self._act(self._exchange.confirm_and_perform("revert", [self._target(thread)], file=path))

    def action_conflict_merge(self) -> None:
        item = self._list.selected
        found = next((each for each in self._review.conflicts if item and each.conflict.path == item.path), None)
        if found is None:
            self.show_message("select a conflict first", "warning")
            return
        target = qualified(found.conflict.host, found.conflict.path)
        self._act(self._exchange.confirm_and_perform("recover", [target]))

    def action_undo(self) -> None:
        self._act(self._exchange.send([msg.Undo()]))

    def _selected_line(self) -> ReviewLine | None:
        return self._diff.selected if self.focused is self._diff else None

    def action_edit(self) -> None:
        item, shown = self._list.selected, self._selected_line()
        path = (shown.path if shown else "") or (item.path if item else "")
        if item is None or not path:
            self.show_message("select a file first", "warning")
            return
        host = item.conflict.conflict.host if item.conflict else item.thread.host if item.thread else ""
        self._act(editor.edit(self.app, host, path, shown.number if shown else 0))

    async def action_tell(self) -> None:
        """The dialog is open when this returns, so that the letters which follow the key are not taken for keys."""
        if (work := self._selected_work()) is None:
            return
        thread, path = work
        about = _place(thread, path, self._selected_line())

        def send(comment: str | None) -> None:
            if comment:
                text = f"{about}\n{comment}" if about else comment
                self._act(self._exchange.send([msg.Tell(self._target(thread), text, alone=True)]))

        dialog = TextDialog(f"Tell {thread.label}", about or f"To {thread.label}:", "comment", [("enter", "send")])
        await self.app.push_screen(dialog, send)

    BINDINGS: ClassVar[list[BindingType]] = [
        bind(keymap.ACCEPT, action_accept),
        bind(keymap.REVERT, action_revert),
        bind(keymap.CONFLICT_MERGE, action_conflict_merge),
        bind(keymap.UNDO, action_undo),
        bind(keymap.EDIT, action_edit),
        bind(keymap.TELL, action_tell),
    ]


def _place(thread: ThreadReview, path: str, shown: ReviewLine | None) -> str:
    """Returns the words that tell the thread which file or line a comment is about."""
    name = file_name(relative((shown.path if shown else "") or path, thread.cwd))
    if shown is None or not shown.number:
        return name and f"About {name}:"
    removed = ", which you removed" if shown.text.startswith("-") else ""
    return f"About {name}, line {shown.number}{removed} (`{line(shown.text[1:])}`):"
