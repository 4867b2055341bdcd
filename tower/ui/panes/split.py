"""This widget divides the middle of the screen between the tree and the pane of the selected thread."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from textual.app import ComposeResult
from textual.containers import Container, Vertical
from textual.message import Message
from textual.widget import Widget

Position = Literal["beside", "below", "hidden"]
"""A Position says where the transcript is."""

_BESIDE_MIN_WIDTH = 160
_BESIDE_SHARE = 0.41
_MIN_SPARE_LINES = 3


class Shares(NamedTuple):
    """Shares say how the room is divided."""

    position: Position
    tree_width: int
    tree_room: int
    """The tree folds finished work to fit into this many lines, even while it lends some to the transcript."""
    left_height: int | None = None
    """While the transcript is below the tree, this is the height of all that stands above the thread's pane."""


def divide(width: int, height: int, fixed_lines: int, detail_lines: int, tree_lines: int | None) -> Shares:
    """Gives the transcript what the tree does not need. `tree_lines` is None if no transcript is wanted.

    The tree's heading and the timeline take `fixed_lines`, and the thread's pane takes `detail_lines` without one.
    """
    if tree_lines is not None and width >= _BESIDE_MIN_WIDTH:
        return Shares("beside", width - int(width * _BESIDE_SHARE), height - fixed_lines)
    room = height - fixed_lines - detail_lines
    if tree_lines is not None and room - tree_lines >= _MIN_SPARE_LINES:
        return Shares("below", width, room, fixed_lines + tree_lines)
    return Shares("hidden", width, room)


class Split(Container):
    """A Split holds the tree's widgets and the thread's, side by side or one above the other."""

    class Resized(Message):
        """A Resized message says that the room has to be divided anew."""

    def __init__(self, of_tree: Sequence[Widget], of_thread: Sequence[Widget]) -> None:
        super().__init__(classes="hidden")
        self.shares = Shares("hidden", 0, 0)
        self._of_tree = Vertical(*of_tree, id="tree-side")
        self._of_thread = Vertical(*of_thread, id="thread-side")

    def compose(self) -> ComposeResult:
        yield self._of_tree
        yield self._of_thread

    def on_resize(self) -> None:
        self.post_message(self.Resized())

    def apply(self, shares: Shares) -> None:
        if shares == self.shares:
            return
        self.shares = shares
        if not self.has_class(shares.position):
            self.set_classes(shares.position)
        self._of_tree.styles.width = shares.tree_width
        self._of_tree.styles.height = shares.left_height or "1fr"
