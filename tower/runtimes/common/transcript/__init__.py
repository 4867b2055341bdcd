"""This package reads a thread's log as a transcript, a page at a time and from any position."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Protocol

from tower.core.transcript import Entry, Excerpt
from tower.runtimes.base import Log, Rewritten, Transcript
from tower.runtimes.common.records import read_each
from tower.runtimes.common.transcript.spans import FrameFile, LineFile, Span

PAGE_BYTES = 1 << 17
_CONTEXT_BYTES = 1 << 16
"""This much of the log before a page is read too, since a record can repeat or refer to one just before it."""
_MAX_REACH = 1 << 27
"""If no line begins within this many bytes, they make an empty page."""
_MAX_PAGES_FOR_LAST_WORDS = 8


class Transcriber(Protocol):
    """A Transcriber turns the lines of one log into entries. It must be able to begin at any line."""

    def entries(self, line: bytes) -> list[Entry]:
        """Returns the entries in the log's next line. Whatever it raises costs only that line."""


class FileTranscript:
    """A FileTranscript is the transcript in one log file. Its memory does not grow with the file or with a line."""

    def __init__(self, log: Log, new_transcriber: Callable[[], Transcriber]) -> None:
        self._file = FrameFile(log.path) if log.framed else LineFile(log.path)
        self._new_transcriber = new_transcriber
        self._transcriber = new_transcriber()
        self._position = 0
        """The transcriber has been given the lines that lead up to this position."""
        self._unread: Iterator[Span] | None = None
        """These spans follow that position. They are kept, since a compressed file can only be read from its start."""

    def end(self) -> int:
        return self._file.size()

    def after(self, position: int = 0) -> Excerpt:
        spans = self._spans_from(position)
        entries: list[Entry] = []
        size = 0
        for span in spans:
            entries += _entries(self._transcriber, span)
            self._position = span.end
            size += span.size
            if size >= PAGE_BYTES:
                self._unread = spans
                break
        return Excerpt(entries, position, self._position, position > 0, self._unread is not None)

    def entries_at(self, position: int) -> list[Entry]:
        transcriber = self._new_transcriber()
        return [entry for span in self._file.spans(position, position + 1) for entry in _entries(transcriber, span)]

    def _spans_from(self, position: int) -> Iterator[Span]:
        unread = self._unread
        self._unread = None
        if position == self._position and unread is not None:
            return unread
        if position > 0 and position > self.end():
            raise Rewritten
        if position != self._position:
            self._transcriber = self._new_transcriber()
            self._position = position
            for span in self._spans_before(position, _CONTEXT_BYTES):
                _entries(self._transcriber, span)
        return iter(()) if position > 0 and position == self.end() else self._file.spans(position)

    def before(self, position: int | None = None) -> Excerpt:
        end = self.end() if position is None else position
        spans = self._spans_before(end, PAGE_BYTES + _CONTEXT_BYTES)
        if not spans:
            start = max(0, end - _MAX_REACH)
            return Excerpt([], start, end if start else 0, start > 0, position is not None)
        transcriber = self._new_transcriber()
        if spans[0].start > 0:
            size = sum(span.size for span in spans)
            while size - spans[0].size >= PAGE_BYTES:
                size -= spans[0].size
                _entries(transcriber, spans.popleft())
        entries = [entry for span in spans for entry in _entries(transcriber, span)]
        start = spans[0].start
        end = spans[-1].end
        if position is None:
            # Whoever reads the tail is likely to follow the log from there.
            self._transcriber = transcriber
            self._position = end
            self._unread = None
        return Excerpt(entries, start, end, start > 0, position is not None and end < self.end())

    def _spans_before(self, end: int, wanted_bytes: int) -> deque[Span]:
        """Returns the last spans that begin before `end`. It looks further back until they hold enough text.

        A huge line is not read through for the sake of more, since the spans after it may be all that is wanted.
        """
        reach = int(wanted_bytes * self._file.REACH)
        while True:
            spans: deque[Span] = deque()
            size = 0
            for span in self._file.spans(max(0, end - reach), end):
                spans.append(span)
                size += span.size
                while size - spans[0].size >= wanted_bytes:
                    size -= spans.popleft().size
            if size >= wanted_bytes or reach >= min(end, _MAX_REACH) or (spans and reach > 5 * wanted_bytes):
                return spans
            reach = min(5 * reach, _MAX_REACH)


def _entries(transcriber: Transcriber, span: Span) -> list[Entry]:
    entries = read_each(transcriber.entries, span.lines, _ignore)
    for index, entry in enumerate(entries):
        entry.position = span.start
        entry.index = index
    return entries


def _ignore(failure: Exception) -> None:
    """The thread's row already counts the lines that could not be read."""


def last_words(transcript: Transcript) -> str:
    """Returns what the thread last said, or an empty string if it has said nothing lately."""
    position = None
    for _ in range(_MAX_PAGES_FOR_LAST_WORDS):
        page = transcript.before(position)
        for entry in reversed(page.entries):
            if entry.kind == "said":
                return entry.text
        if not page.has_earlier:
            break
        position = page.start
    return ""
