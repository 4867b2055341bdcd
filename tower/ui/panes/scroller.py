"""Lines with a cursor. Only those in sight are drawn, so the cost does not grow with their number."""

from rich.text import Text
from textual import events
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from tower.ui import cells
from tower.ui.theme.styles import ground, paper

_NOTCH = 3


class Scroller(ScrollView, can_focus=True, inherit_bindings=False):
    DEFAULT_CSS = "Scroller { height: 1fr; overflow-x: hidden; scrollbar-size-vertical: 0; }"

    class Moved(Message):
        """The cursor or the lines changed."""

    class Opened(Message):
        """A line was clicked twice."""

    ALLOW_SELECT = False
    cursor = 0

    def __init__(self) -> None:
        super().__init__()
        self._width = 0
        """Textual looks a widget's size up anew each time, at some cost."""
        self._drawn: dict[int, tuple[object, Strip]] = {}

    @property
    def length(self) -> int:
        raise NotImplementedError

    def draw(self, index: int, width: int) -> Text:
        raise NotImplementedError

    def look(self, index: int) -> object:
        """Equal for as long as the line would be drawn the same."""
        return object()

    def _look(self, index: int) -> object:
        return index < self.length and self.look(index), index == self.cursor, self._width

    def on_resize(self) -> None:
        self._width = self.size.width
        self.refresh()

    def restyle(self) -> None:
        self._drawn.clear()
        self.refresh()

    def repaint(self) -> bool:
        """Only the lines that have changed. False if none has."""
        top, (width, height) = self.scroll_offset.y, self.size
        self._drawn = {index: self._drawn[index] for index in range(top, top + height) if index in self._drawn}
        changed = [i for i in range(top, top + height) if i not in self._drawn or self._drawn[i][0] != self._look(i)]
        for index in changed:
            self.refresh(Region(0, index - top, width, 1))
        return bool(changed)

    def resize_to(self, length: int) -> None:
        """A new size has Textual lay out and draw the whole screen, which is needless while it scrolls either way."""
        size = Size(self.size.width, length)
        if min(length, self.virtual_size.height) > self.size.height and size.width == self.virtual_size.width:
            self.set_reactive(ScrollView.virtual_size, size)
        else:
            self.virtual_size = size

    def place(self, index: int) -> None:
        self.cursor = max(0, min(index, self.length - 1))
        self.scroll_to_region(Region(0, self.cursor, 1, 1), animate=False, immediate=True, force=True)
        self.repaint()
        self.post_message(self.Moved())

    def action_move(self, lines: int) -> None:
        self.place(self.cursor + lines)

    def action_page(self, pages: int) -> None:
        self.place(self.cursor + pages * max(1, self.size.height - 1))

    def action_jump(self, index: int) -> None:
        self.place(index % max(1, self.length))

    def on_click(self, event: events.Click) -> None:
        if (index := event.y + self.scroll_offset.y) < self.length:
            self.place(index)
            if event.chain == 2:
                self.post_message(self.Opened())

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._turn_wheel(event, _NOTCH)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._turn_wheel(event, -_NOTCH)

    def _turn_wheel(self, event: events.MouseEvent, lines: int) -> None:
        """The wheel moves the cursor, so that an order never goes to a line that is out of sight."""
        event.prevent_default().stop()
        self.action_move(lines)

    def render_line(self, y: int) -> Strip:
        look = self._look(index := y + self.scroll_offset.y)
        if index not in self._drawn or self._drawn[index][0] != look:
            self._drawn[index] = look, self._strip(index, self._width)
        return self._drawn[index][1]

    def _strip(self, index: int, width: int) -> Strip:
        if index >= self.length:
            return Strip.blank(width, ground())
        background = ground() + paper("cursor") if index == self.cursor else ground()
        return cells.strip(self.draw(index, width), background, width)
