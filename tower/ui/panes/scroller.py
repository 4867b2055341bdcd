"""The tree and the list of swarms are both built on this widget."""

from typing import NamedTuple

from rich.text import Text
from textual import events
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from tower.ui import cells
from tower.ui.theme.styles import base_style, bg

_WHEEL_STEP_LINES = 3


class _CachedLine(NamedTuple):
    """A _CachedLine is a rendered line, with the key under which it is still valid."""

    key: object
    strip: Strip


class Scroller(ScrollView, can_focus=True, inherit_bindings=False):
    """A Scroller is a list of lines with a cursor. It draws only the visible ones, so its length costs nothing."""

    class Moved(Message):
        """A Moved message says that the cursor or the lines have changed."""

    class DoubleClicked(Message):
        """A DoubleClicked message says that the line under the cursor was clicked twice."""

    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__()
        self.cursor = 0
        self.is_covered = False
        """Another screen hides it. Textual would draw that screen whole for each line that is repainted here."""
        self._width = 0
        """The width is kept here because Textual looks a widget's size up each time, at some cost."""
        self._line_cache: dict[int, _CachedLine] = {}

    # What a subclass supplies

    @property
    def length(self) -> int:
        raise NotImplementedError

    def draw(self, index: int, width: int) -> Text:
        raise NotImplementedError

    def draw_filler(self, width: int) -> Text:
        """Returns what is drawn on each line below the last."""
        return Text()

    def content_key(self, index: int) -> object:
        """Returns a value that stays equal as long as the line would be drawn the same. By default it never is."""
        return object()

    def shows_cursor(self) -> bool:
        return True

    # The cursor

    @property
    def page_length(self) -> int:
        return max(1, self.size.height - 1)

    def place_cursor(self, index: int) -> None:
        """Puts the cursor on this line, or on the nearest that exists, and scrolls it into view."""
        self.cursor = max(0, min(index, self.length - 1))
        self.scroll_to_region(Region(0, self.cursor, 1, 1), animate=False, immediate=True, force=True)
        self.repaint()
        self.post_message(self.Moved())

    def move_cursor(self, lines: int) -> None:
        self.place_cursor(self.cursor + lines)

    def on_click(self, event: events.Click) -> None:
        index = event.y + self.scroll_offset.y
        if index < self.length:
            self.place_cursor(index)
            if event.chain == 2:
                self.post_message(self.DoubleClicked())

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._turn_wheel(event, _WHEEL_STEP_LINES)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._turn_wheel(event, -_WHEEL_STEP_LINES)

    def _turn_wheel(self, event: events.MouseEvent, lines: int) -> None:
        """The wheel moves the cursor, so that an order never goes to a line that has scrolled out of view."""
        event.prevent_default().stop()
        self.move_cursor(lines)

    # Drawing

    def on_resize(self) -> None:
        self._width = self.size.width
        self.refresh()

    def update_virtual_size(self) -> None:
        """Tells Textual the number of lines."""
        size = Size(self.size.width, self.length)
        keeps_scrolling = min(self.length, self.virtual_size.height) > self.size.height
        if keeps_scrolling and size.width == self.virtual_size.width:
            # A plain assignment would have Textual lay out and draw the whole screen, although nothing moves.
            self.set_reactive(ScrollView.virtual_size, size)
        else:
            self.virtual_size = size

    def restyle(self) -> None:
        """Repaints every line, after a change of theme."""
        self._line_cache.clear()
        self.refresh()

    def repaint(self) -> bool:
        """Repaints the visible lines that have changed. Returns whether any has."""
        if self.is_covered:
            return False
        top = self.scroll_offset.y
        width, height = self.size
        visible = range(top, top + height)
        cache = {index: self._line_cache[index] for index in visible if index in self._line_cache}
        self._line_cache = cache
        changed = [index for index in visible if index not in cache or cache[index].key != self._cache_key(index)]
        for index in changed:
            self.refresh(Region(0, index - top, width, 1))
        return bool(changed)

    def render_line(self, y: int) -> Strip:
        index = y + self.scroll_offset.y
        key = self._cache_key(index)
        if index not in self._line_cache or self._line_cache[index].key != key:
            self._line_cache[index] = _CachedLine(key, self._draw_strip(index))
        return self._line_cache[index].strip

    def _cache_key(self, index: int) -> object:
        content = self.content_key(index) if index < self.length else None
        return content, index == self.cursor, self._width

    def _draw_strip(self, index: int) -> Strip:
        style = base_style()
        if index >= self.length:
            return cells.strip(self.draw_filler(self._width), style, self._width)
        if index == self.cursor and self.shows_cursor():
            style += bg("cursor")
        return cells.strip(self.draw(index, self._width), style, self._width)
