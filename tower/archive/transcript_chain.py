"""This module joins the logs of one thread into one transcript, and finds the page that a request asks for."""

import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from tower.core.transcript import Entry, Excerpt
from tower.link import messages as msg
from tower.runtimes.base import Rewritten, Transcript

_POSITIONS_PER_LOG = 1 << 48
_TIME_LIMIT_S = 0.25
"""A request is answered after this long with what has been found, so that the client can change its mind."""


class TranscriptChain:
    """A TranscriptChain is the transcript of a thread with one or more logs. Codex begins a new one at each revert."""

    def __init__(self, parts: Sequence[Transcript]) -> None:
        self._parts = parts

    def end(self) -> int:
        return (len(self._parts) - 1) * _POSITIONS_PER_LOG + self._parts[-1].end()

    def after(self, position: int = 0) -> Excerpt:
        number, offset = self._split(position)
        page = self._placed(number, self._parts[number].after(offset))
        if page.has_later or number == len(self._parts) - 1:
            return page
        return replace(page, end=(number + 1) * _POSITIONS_PER_LOG, has_later=True)

    def before(self, position: int | None = None) -> Excerpt:
        number, offset = (len(self._parts), 0) if position is None else self._split(position)
        if offset == 0 and number > 0:
            page = self._placed(number - 1, self._parts[number - 1].before())
            return replace(page, has_later=position is not None)
        page = self._placed(number, self._parts[number].before(offset))
        return replace(page, has_later=page.has_later or number < len(self._parts) - 1)

    def _split(self, position: int) -> tuple[int, int]:
        number, offset = divmod(position, _POSITIONS_PER_LOG)
        if not 0 <= number < len(self._parts):
            raise Rewritten
        return number, offset

    def _placed(self, number: int, page: Excerpt) -> Excerpt:
        base = number * _POSITIONS_PER_LOG
        for entry in page.entries:
            entry.position += base
        return replace(page, start=base + page.start, end=base + page.end, has_earlier=page.has_earlier or number > 0)

    def excerpt(self, request: msg.Read) -> Excerpt:
        """Returns the excerpt that the request asks for. It blocks, and may raise OSError or Rewritten."""
        position = request.position
        if position is None and request.until is not None:
            position = self._position_after(request.until)
        page = self.after(position or 0) if request.forward else self.before(position)
        deadline = time.monotonic() + _TIME_LIMIT_S
        while (page.has_later if request.forward else page.has_earlier) and time.monotonic() < deadline:
            if request.query:
                if any(entry.matches(request.query) for entry in page.entries):
                    break
                page = self.after(page.end) if request.forward else self.before(page.start)
            elif len(page.entries) >= request.wanted:
                break
            elif request.forward:
                page = _joined(page, self.after(page.end))
            else:
                page = _joined(self.before(page.start), page)
        return page

    def _position_after(self, moment: float) -> int | None:
        """Returns a position a little after the last entry of that moment, or None if that is in the last page."""

        def is_due(entry: Entry) -> bool:
            return entry.at <= moment

        if any(map(is_due, self.before().entries)):
            return None
        for number in range(len(self._parts) - 1, -1, -1):
            if position := _bisect(self._parts[number], is_due):
                return number * _POSITIONS_PER_LOG + position
        return 0


def _bisect(transcript: Transcript, is_due: Callable[[Entry], bool]) -> int:
    """Returns the end of the last page that has an entry which is due, or 0 if there is none."""
    low = 0
    high = transcript.end()
    while low < high:
        middle = (low + high) // 2
        page = transcript.after(middle)
        while not page.entries and page.has_later and page.end < high:
            page = transcript.after(page.end)
        due = [entry for entry in page.entries if is_due(entry)]
        if not due:
            high = middle
            continue
        low = max(page.end, due[-1].position + 1)
        if len(due) < len(page.entries):
            break
    return low


def _joined(earlier: Excerpt, later: Excerpt) -> Excerpt:
    entries = earlier.entries + later.entries
    return Excerpt(entries, earlier.start, later.end, earlier.has_earlier, later.has_later)
