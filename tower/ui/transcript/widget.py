"""This widget shows a transcript, and fetches more of it as the operator scrolls or the thread writes."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from rich.style import Style
from rich.text import Text
from textual.message import Message

from tower.core.errors import TowerError
from tower.core.text import line
from tower.ui.panes.scroller import Scroller
from tower.ui.theme.styles import fg
from tower.ui.transcript import lines
from tower.ui.transcript.feed import Feed, Subject
from tower.ui.transcript.items import Item, Key
from tower.ui.transcript.viewport import Place, Viewport

_SETTLE_S = 0.1
"""A new subject is fetched only after this long, so that a cursor that runs through the tree costs nothing."""
_PAINT_FIRST_S = 0.025
"""A fetch waits this long after a key, since its worker thread would hold up the frame that answers the key."""
_STALE_AFTER_S = 0.3
"""The transcript of the subject before stays for at most this long, which avoids a flicker."""
_MIN_POLL_INTERVAL_S = 0.15
_MAX_POLL_INTERVAL_S = 2.0
_HOT_POLL_INTERVAL_S = 0.5
"""A thread that writes more than a page between two polls cannot be read along, so it is drawn less often."""
_ITEMS_IN_RESERVE = 15
"""The next page is fetched when fewer items than this are left beyond the window."""
_MAX_DRAWN_ITEMS = 300


class _Drawn(NamedTuple):
    """A _Drawn holds the lines of an item, with all that they were drawn from."""

    item: Item
    appearance: lines.Appearance
    lines: list[Text]


class TranscriptView(Scroller):
    """A TranscriptView shows the transcript of one thread. To the Scroller it is only as long as the lines in sight."""

    class Changed(Message):
        """A Changed message says that `status` may have changed. Its words, if any, are for the operator."""

        def __init__(self, words: str = "") -> None:
            super().__init__()
            self.words = words

    def __init__(self, has_cursor: bool) -> None:
        super().__init__()
        self.can_focus = has_cursor
        self.feed: Feed | None = None
        self.query_text = ""
        self._has_cursor = has_cursor
        self._viewport = Viewport(self._lines_of)
        self._rows: list[Text] = []
        self._announced = "", ""
        self._failure = ""
        self._is_searching = False
        self.is_seeking = False
        """The cursor is on its way to a place that may have to be fetched first."""
        self._lines_to_go = 0
        """The cursor has reached the end of what is fetched, and moves this much further when the next page comes."""
        self._poll_interval_s = _MIN_POLL_INTERVAL_S
        self._all_folded: bool | None = None
        """This is None while each kind of item is folded or not as it is at first."""
        self._folds: dict[Key, bool] = {}
        self._drawn: dict[Key, _Drawn] = {}
        self._news = asyncio.Event()
        self._fetching: asyncio.Task[None] | None = None
        self._stale_timer: asyncio.TimerHandle | None = None

    @property
    def selected(self) -> Item | None:
        return self._viewport.selected

    @property
    def is_opening(self) -> bool:
        """Says whether the first page of the subject is still to come."""
        return self._stale_timer is not None or bool(self.feed and not (self.feed.is_loaded or self._failure))

    @property
    def status(self) -> str:
        if self._is_searching:
            return "searching…"
        if not self._viewport.follows:
            return "scrolled"
        return "following" if self.feed and self.feed.subject.is_running else ""

    # The subject

    def show(self, subject: Subject | None) -> None:
        """Shows this thread. It is cheap to call whenever the screen is drawn."""
        feed = self.feed
        if feed and subject and feed.subject.thread == subject.thread:
            before = feed.subject
            feed.subject = subject
            if (before.revision, before.until) != (subject.revision, subject.until):
                self._news.set()
            if before.until != subject.until or (before.revision != subject.revision and feed.is_empty):
                self._take_items()
        elif subject:
            self.feed = Feed(subject)
            self._stale_timer = self._stale_timer or asyncio.get_running_loop().call_later(_STALE_AFTER_S, self._reset)
            self._fetch(self._open)
        elif feed:
            self.on_unmount()
            self.feed = None
            self._reset()

    def _reset(self) -> None:
        if self._stale_timer:
            self._stale_timer.cancel()
        self._stale_timer = None
        self._viewport = Viewport(self._lines_of)
        self._failure = ""
        self._folds.clear()
        self._drawn.clear()
        self._take_items()

    def on_unmount(self) -> None:
        for pending in (self._fetching, self._stale_timer):
            if pending:
                pending.cancel()

    # Fetching

    def _fetch(self, first_step: Callable[[Feed], Awaitable[None]], is_seek: bool = False) -> None:
        """Gives up whatever is being fetched, takes this step, and then keeps the window filled."""
        if self._fetching:
            self._fetching.cancel()
        self._lines_to_go = 0
        self.is_seeking = is_seek and self.feed is not None
        if self.feed:
            self._fetching = asyncio.create_task(self._keep_filled(self.feed, first_step))

    async def _open(self, feed: Feed) -> None:
        if not self._has_cursor:
            await asyncio.sleep(_SETTLE_S)
        try:
            await feed.load_end()
        finally:
            if feed is self.feed:
                self._reset()

    async def _keep_filled(self, feed: Feed, step: Callable[[Feed], Awaitable[None]]) -> None:
        while True:
            try:
                await step(feed)
                self._failure = ""
            except TowerError as error:
                self._failure = str(error)
            await self._draw_ahead(feed.items())
            self._take_items()
            if self._lines_to_go:
                self._move(self._lines_to_go)
            self.is_seeking = False
            step = await self._next_step(feed)
            feed.in_use = self._keys_near_window()

    async def _next_step(self, feed: Feed) -> Callable[[Feed], Awaitable[None]]:
        """Waits until there is something to fetch."""
        while True:
            if not self._failure:
                if feed.is_elsewhere and self._viewport.follows:
                    return Feed.load_end
                if feed.has_earlier and self._is_near(end=False):
                    return Feed.load_earlier
                if feed.has_later and not self._viewport.follows and self._is_near(end=True):
                    return Feed.load_later
            await asyncio.sleep(self._poll_interval_s if self._viewport.follows or self._failure else 0)
            is_due_by_time = feed.subject.is_running or feed.has_later or self._failure
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), _MAX_POLL_INTERVAL_S if is_due_by_time else None)
            await asyncio.sleep(_PAINT_FIRST_S)
            self._news.clear()
            if not feed.is_loaded:
                return Feed.load_end
            if feed.subject.until is None and (self._viewport.follows or self._is_near(end=True)):
                return self._catch_up
            self._failure = ""

    async def _catch_up(self, feed: Feed) -> None:
        await feed.load_later()
        is_hot = feed.has_later and self._viewport.follows
        self._poll_interval_s = _HOT_POLL_INTERVAL_S if is_hot else _MIN_POLL_INTERVAL_S
        if is_hot:
            # Most of what it has written meanwhile would scroll out of sight at once.
            await feed.load_end()

    def _is_near(self, end: bool) -> bool:
        places = self._viewport.places
        if not places:
            return not self._viewport.items
        beyond = len(self._viewport.items) - 1 - places[-1].item if end else places[0].item
        return beyond < (1 if self._viewport.follows else _ITEMS_IN_RESERVE)

    def _keys_near_window(self) -> set[Key]:
        places = self._viewport.places
        if not places:
            return set()
        first = max(0, places[0].item - _ITEMS_IN_RESERVE)
        return {item.key for item in self._viewport.items[first : places[-1].item + _ITEMS_IN_RESERVE + 1]}

    async def _draw_ahead(self, items: list[Item]) -> None:
        """Draws the items that are about to come into sight one by one, so that a key need not wait for all."""
        room = self.size.height if self._viewport.follows else 0
        for item in reversed(items):
            if room <= 0:
                return
            room -= len(self._lines_of(item))
            await asyncio.sleep(0)

    # What the operator does

    def move_cursor(self, lines: int) -> None:
        viewport = self._viewport
        if abs(lines) > 1 and not self._has_cursor:
            # With no cursor to move, the wheel scrolls from the edge of the window.
            lines += -viewport.cursor_row if lines < 0 else len(viewport.places) - 1 - viewport.cursor_row
        is_same_direction = lines * self._lines_to_go > 0
        self._move(lines + self._lines_to_go if is_same_direction else lines)

    def _move(self, lines: int) -> None:
        viewport, feed = self._viewport, self.feed
        row = viewport.cursor_row
        rest = viewport.move(lines)
        if abs(lines) >= self.page_length and self._has_cursor:
            viewport.cursor_row = row
        has_more = feed is not None and (feed.has_later if lines > 0 else feed.has_earlier)
        self._lines_to_go = rest if has_more and not self._failure else 0
        if rest > 0 and feed and not has_more:
            viewport.follows = True
        self._rearrange()

    def place_cursor(self, index: int) -> None:
        """Puts the cursor on a line in sight, as a click does."""
        row = index - (len(self._rows) - len(self._viewport.places))
        if self._has_cursor and 0 <= row < len(self._viewport.places):
            self._lines_to_go = 0
            self._viewport.go_to(self._viewport.places[row], row)
            self._rearrange()

    def go_to_start(self) -> None:
        async def step(feed: Feed) -> None:
            if feed.has_earlier or not feed.is_loaded:
                await feed.load_start()
            self._viewport.set_items(feed.items())
            self._viewport.go_to(Place(0, 0), 0)

        self._fetch(step, is_seek=True)

    def follow(self) -> None:
        async def step(feed: Feed) -> None:
            await asyncio.sleep(_PAINT_FIRST_S)
            if feed.has_later or not feed.is_loaded:
                await feed.load_end()

        self._viewport.follows = True
        self._news.set()
        self._rearrange()
        self._fetch(step, is_seek=bool(self.feed and self.feed.has_later))

    def set_folded(self, is_folded: bool | None) -> None:
        """Folds or unfolds the item under the cursor. None changes it to the other."""
        viewport = self._viewport
        if item := viewport.selected:
            self._folds[item.key] = not self._is_folded(item) if is_folded is None else is_folded
            viewport.go_to(Place(viewport.cursor.item, 0), viewport.cursor_row - viewport.cursor.line)
            self._rearrange()

    def toggle_all(self) -> None:
        self._all_folded = False if self._all_folded is None else None
        self._folds.clear()
        self._rearrange()

    def highlight(self, query: str) -> None:
        self.query_text = query
        if self._is_searching:
            self._fetch(lambda feed: asyncio.sleep(0))
        self._rearrange()

    def find(self, forward: bool, is_new: bool = False) -> None:
        """Goes to the next match, anywhere in the transcript, and around at its ends. A new search starts here."""

        async def step(feed: Feed) -> None:
            self._is_searching = True
            self._rearrange()
            try:
                words = await self._find(feed, forward, is_new)
            finally:
                self._is_searching = False
            self.post_message(self.Changed(words))

        self._fetch(step, is_seek=True)

    async def _find(self, feed: Feed, forward: bool, is_new: bool) -> str:
        """Returns what the operator should be told."""
        query = self.query_text
        if not feed.is_loaded:
            await feed.load_end()
        if self._go_to_match(forward, from_end=is_new and self._viewport.follows):
            return ""
        if await feed.find(query, forward, from_far_end=False) and self._go_to_match(forward, from_end=True):
            return ""
        is_whole = not (feed.has_earlier or feed.has_later)
        has_match = is_whole or await feed.find(query, forward, from_far_end=True)
        if has_match and self._go_to_match(forward, from_end=True):
            return f"the search went on from the {'start' if forward else 'end'}"
        return f"no match for {line(query, 60)!r}"

    def _go_to_match(self, forward: bool, from_end: bool) -> bool:
        def unfold(item: Item) -> None:
            self._folds[item.key] = False

        viewport = self._viewport
        viewport.set_items(self.feed.items() if self.feed else [])
        place = viewport.match(self.query_text, forward, unfold, from_end)
        if place:
            viewport.go_to(place, self.size.height // 2)
        return place is not None

    # Drawing

    def _is_folded(self, item: Item) -> bool:
        default = lines.is_folded_at_first(item) if self._all_folded is None else self._all_folded
        return self._folds.get(item.key, default)

    def _lines_of(self, item: Item) -> list[Text]:
        appearance = lines.Appearance(self._width, self._is_folded(item), self.feed.subject.folder if self.feed else "")
        drawn = self._drawn.get(item.key)
        if drawn is None or drawn.appearance != appearance or drawn.item != item:
            if len(self._drawn) >= _MAX_DRAWN_ITEMS:
                del self._drawn[next(iter(self._drawn))]
            drawn = self._drawn[item.key] = _Drawn(item, appearance, lines.draw(item, appearance))
        return drawn.lines

    def _take_items(self) -> None:
        if self._stale_timer is None:
            self._viewport.set_items(self.feed.items() if self.feed else [])
            self._rearrange(may_fetch=False)

    def _rearrange(self, may_fetch: bool = True) -> None:
        notice = self._notice_lines()
        viewport = self._viewport
        viewport.arrange(self.size.height - len(notice))
        self._rows = [*notice, *map(viewport.line, viewport.places)]
        self.cursor = len(notice) + viewport.cursor_row if self._has_cursor and not viewport.follows else -1
        if may_fetch and (self._is_near(end=False) or self._is_near(end=True)):
            self._news.set()
        self.repaint()
        if (self.status, self.query_text) != self._announced:
            self._announced = self.status, self.query_text
            self.post_message(self.Changed())

    def _notice_lines(self) -> list[Text]:
        feed = self.feed
        if feed is None:
            return []
        words = self._failure or feed.notice
        if not (words or self._viewport.items):
            is_empty = feed.is_loaded and not feed.has_earlier
            return [Text(" Nothing has been said yet." if is_empty else " Reading…", fg("faint"))]
        wrapped = Text(line(words, 400), fg("warning")).wrap(self.app.console, max(8, self._width - 2)) if words else ()
        return [Text(" ") + part for part in wrapped]

    def on_resize(self) -> None:
        self._width = self.size.width
        self._rearrange()

    def restyle(self) -> None:
        self._drawn.clear()
        self._rearrange()
        super().restyle()

    @property
    def length(self) -> int:
        return len(self._rows)

    def content_key(self, index: int) -> object:
        return self._rows[index], self.query_text

    def draw(self, index: int, width: int) -> Text:
        row = self._rows[index].copy()
        if self.query_text:
            row.highlight_regex(re.compile(re.escape(self.query_text), re.IGNORECASE), Style(reverse=True))
        if index == self.cursor:
            # Without colours, only this mark shows where the cursor is.
            return Text.assemble(">", row[1:])
        return row
