"""This is the screen of one thread's transcript as the live screen opens it, with the keys that talk to the thread."""

from collections.abc import Callable
from typing import ClassVar

from textual.binding import BindingType

from tower import keymap
from tower.link.client import Source
from tower.ui.cells import KeyHint
from tower.ui.keys import bind
from tower.ui.screens import footer, key_guides
from tower.ui.screens.controls import Controls
from tower.ui.screens.read import ReadScreen, ThreadFacts
from tower.ui.tree.widget import ThreadTree


class LiveReadScreen(ReadScreen):
    """A LiveReadScreen shows a live thread's transcript, and lets the operator talk to that thread."""

    ACTIONS = tuple(action for action in keymap.LIVE_READ_ACTIONS if action not in (keymap.SORT, keymap.QUIT))
    KEY_GUIDE = key_guides.LIVE_READ
    HAS_CONTROLS = True

    def __init__(
        self, facts: Callable[[], ThreadFacts], clock: Callable[[], float], tree: ThreadTree, source: Source
    ) -> None:
        super().__init__(facts, clock)
        self._tree = tree
        self._controls = Controls(self, tree, source)

    def _footer_hints(self) -> list[KeyHint]:
        talking = list(footer.for_talking(self._facts().branch, self._tree))
        return key_guides.hints(talking, self.keys) + super()._footer_hints()

    def _is_selected(self) -> bool:
        """The controls act on the tree's cursor, which moves on if this thread leaves the tree."""
        selected = self._tree.branch
        if selected is None or selected.row.id != self._facts().branch.row.id:
            self.show_message("this thread is no longer in the tree", "warning")
            return False
        return True

    async def action_tell(self) -> None:
        if self._is_selected():
            self._transcript.follow()
            await self._controls.tell(self._facts().branch.row.id)

    def action_answer(self) -> None:
        if self._is_selected():
            self._controls.answer()

    def action_pane(self) -> None:
        if self._is_selected():
            self._controls.jump_to_pane()

    def action_review(self) -> None:
        if self._is_selected():
            self._controls.review()

    BINDINGS: ClassVar[list[BindingType]] = [
        bind(keymap.TELL, action_tell),
        bind(keymap.ANSWER, action_answer),
        bind(keymap.PANE, action_pane),
        bind(keymap.REVIEW, action_review),
    ]
