"""This module fetches the part of a transcript that is in view, and forgets the parts that are far from it."""

from collections.abc import AsyncIterator, Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tower.core.messages import AgentMessage
from tower.core.transcript import Entry, Excerpt
from tower.core.view.woven_transcript import EntryStream, woven
from tower.link import messages as msg
from tower.link.client import ReadTranscript
from tower.ui.transcript.items import Item, Key, paired

_MAX_ENTRIES = 1200
_MAX_CHARS = 4_000_000
_MIN_PAGES = 3
_ONLY_RECORDED = "This is what the recording has. It holds no output, and shortens long texts."


class Subject(NamedTuple):
    """A Subject is the thread whose transcript is shown, as its screen knows it at this moment."""

    thread: str
    folder: str
    read: ReadTranscript | None
    """This is None if no host has the thread's log, as in the replay of an exported file."""
    known: Callable[[], list[Entry]]
    """This gives what the screen itself knows of the thread, for when the host has nothing."""
    revision: object = None
    """This changes whenever the thread may have written more."""
    is_running: bool = False
    until: float | None = None
    """A replay shows nothing after this moment."""
    messages: Sequence[AgentMessage] | None = None
    """A replay has the messages as they stood at its moment. Otherwise they come with each page."""


class Feed:
    """A Feed holds some neighbouring pages of one transcript. Its coroutines may be cancelled at any point."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.notice = ""
        """This says why the log is not shown, or is no longer followed."""
        self.is_loaded = False
        self.in_use: set[Key] = set()
        """A page with one of these entries is kept, or it would be fetched again at once."""
        self._pages: list[Excerpt] = []
        self._latest_messages: Sequence[AgentMessage] = ()
        self._loaded_until: float | None = None

    def items(self) -> list[Item]:
        entries = list(filter(self._is_due, self.subject.known() if self.is_empty else self._entries()))
        return paired(woven(entries, self._messages, self.has_earlier, self.has_later))

    @property
    def _messages(self) -> Sequence[AgentMessage]:
        return self._latest_messages if self.subject.messages is None else self.subject.messages

    @property
    def is_empty(self) -> bool:
        """Says whether the host has nothing at all of this thread."""
        has_more = self.has_earlier or self._has_later_pages
        return self.is_loaded and not has_more and not any(page.entries for page in self._pages)

    def _entries(self) -> list[Entry]:
        return [entry for page in self._pages for entry in page.entries]

    def _is_due(self, entry: Entry) -> bool:
        return self.subject.until is None or entry.at <= self.subject.until

    @property
    def has_earlier(self) -> bool:
        return bool(self._pages) and self._pages[0].has_earlier

    @property
    def _has_later_pages(self) -> bool:
        return bool(self._pages) and self._pages[-1].has_later

    @property
    def has_later(self) -> bool:
        """In a replay, nothing is later than the first entry that is not due yet."""
        last = next((page.entries[-1] for page in reversed(self._pages) if page.entries), None)
        return self._has_later_pages and (last is None or self._is_due(last))

    @property
    def is_elsewhere(self) -> bool:
        """Says whether a replay has been moved to a moment that these pages do not reach."""
        if self.subject.until == self._loaded_until:
            return False
        return self.has_later or (self.has_earlier and not any(map(self._is_due, self._entries())))

    # Each of these raises TowerError if the host fails.

    async def load_end(self) -> None:
        until = self.subject.until
        self._pages = [await self._fetch(until=until)]
        self._loaded_until = until

    async def load_start(self) -> None:
        self._pages = [await self._fetch(forward=True)]

    async def load_earlier(self) -> None:
        page = await self._fetch(self._pages[0].start)
        self._pages = [page] if self.notice else [page, *self._pages]
        self._trim(-1)

    async def load_later(self) -> None:
        position = self._pages[-1].end
        had_log = not self.notice
        page = await self._fetch(position, forward=True)
        if self.notice or not had_log or page.start != position:
            self._pages = [page]
            return
        last = self._pages.pop()
        # The new page repeats the entries of a reply that was still being written.
        kept = [entry for entry in last.entries if entry.position < position]
        if kept and page.entries:
            self._pages += [replace(last, entries=kept, has_later=True), page]
        else:
            self._pages.append(Excerpt(kept + page.entries, last.start, page.end, last.has_earlier, page.has_later))
        self._trim(0)

    async def find(self, query: str, forward: bool, from_far_end: bool) -> bool:
        """Looks beyond these pages for a match, and takes the page of the first in their place."""
        position: int | None = None
        if not from_far_end:
            if not (self.has_later if forward else self.has_earlier):
                return False
            position = self._pages[-1].end if forward else self._pages[0].start
        async for page in self._walk(position, forward, query):
            if any(self._is_due(entry) and entry.matches(query) for entry in page.entries):
                self._pages = [page]
                return True
        return False

    async def all_entries(self) -> AsyncIterator[list[Entry]]:
        """Yields the whole transcript from its start, a page at a time."""
        if self.notice:
            yield [entry for item in self.items() for entry in item if entry]
            return
        stream = EntryStream()
        async for page in self._walk(None, forward=True):
            yield list(filter(self._is_due, stream.take(page, self._messages)))

    async def _walk(self, position: int | None, forward: bool, query: str = "") -> AsyncIterator[Excerpt]:
        while True:
            page = await self._fetch(position, forward, None if forward else self.subject.until, query)
            yield page
            is_past_the_moment = forward and page.entries and not self._is_due(page.entries[-1])
            if is_past_the_moment or not (page.has_later if forward else page.has_earlier):
                return
            position = page.end if forward else page.start

    async def _fetch(
        self, position: int | None = None, forward: bool = False, until: float | None = None, query: str = ""
    ) -> Excerpt:
        read = self.subject.read
        if read is None:
            reply = msg.Transcribed(self.subject.thread, Excerpt([], 0, 0, False, False), _ONLY_RECORDED)
        else:
            reply = await read(msg.Read(self.subject.thread, position, forward, until, query))
        self.notice = reply.notice
        self._latest_messages = reply.messages
        self.is_loaded = True
        return reply.excerpt

    def _trim(self, end: int) -> None:
        """Drops pages at one end until the rest are small enough."""
        while len(self._pages) > _MIN_PAGES:
            entries = self._entries()
            chars = sum(len(entry.text) + len(entry.detail) for entry in entries)
            if len(entries) <= _MAX_ENTRIES and chars <= _MAX_CHARS:
                return
            if any(entry.key in self.in_use for entry in self._pages[end].entries):
                return
            del self._pages[end]
            if end == 0:
                self._pages[0] = replace(self._pages[0], has_earlier=True)
            else:
                self._pages[-1] = replace(self._pages[-1], has_later=True)
