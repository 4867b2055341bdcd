"""This module shortens a line of JSON that is too long to load, by cutting the middle out of its long strings.

A tool's output can be tens of megabytes, and the time and the id of its record may stand on either side of it.
"""

import re

LONG_LINE_BYTES = 1 << 19
CUT_MARK = re.compile("\ue000([0-9]{1,15})\ue000")
"""This stands in a string where bytes were cut out, and says how many. Its character is one for private use."""

_KEPT_BYTES = 1 << 17
"""This much is kept at each end of a string."""
_MAX_LINE_BYTES = 8 << 20
_PLAIN_RUN = re.compile(rb"[^\\]{6}(?=[^\x80-\xbf])|(?<=[^\\])(?=\\[^u]|\\u(?![dD][c-fC-F]))")
"""A string can be cut at the end of a match without splitting an escape, a surrogate pair or a UTF-8 sequence."""


def cut_mark(cut_bytes: int) -> bytes:
    return f"\ue000{cut_bytes}\ue000".encode()


class LineShortener:
    """A LineShortener takes one line of JSON in pieces, and gives it back as valid JSON of a bounded size.

    A line that is not long comes back unchanged. One that has too many short values comes back empty.
    """

    def __init__(self, first_piece: bytes = b"") -> None:
        self._line = bytearray()
        self._unscanned = bytearray(first_piece)
        self._string_start: int | None = None
        """While a string is open, this is the place in the line at which its content begins."""
        self._cut_bytes = 0
        self._is_long = len(first_piece) >= LONG_LINE_BYTES
        self._ends_in_break = False

    def feed(self, piece: bytes) -> None:
        self._unscanned += piece
        self._ends_in_break = piece.endswith(b"\n")
        if len(self._unscanned) >= LONG_LINE_BYTES:
            self._is_long = True
            self._scan()

    def line(self) -> bytes:
        if not self._is_long:
            return bytes(self._unscanned)
        self._scan()
        if len(self._line) > _MAX_LINE_BYTES:
            return b"\n" if self._ends_in_break else b""
        return bytes(self._line)

    def _scan(self) -> None:
        data = self._unscanned
        # With its escapes masked, each quote that is left opens or closes a string.
        masked = data.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b"\\" in data else data
        # A backslash at the end belongs to an escape that the next piece completes.
        end = len(data) - masked.endswith(b"\\")
        position = 0
        while position < end and len(self._line) <= _MAX_LINE_BYTES + LONG_LINE_BYTES:
            quote = masked.find(b'"', position, end)
            self._line += data[position : end if quote < 0 else quote]
            self._drop_middle()
            if quote < 0:
                break
            self._pass_quote()
            position = quote + 1
        self._unscanned = data[end:]

    def _drop_middle(self) -> None:
        if self._string_start is None:
            return
        middle = self._string_start + _KEPT_BYTES
        excess = len(self._line) - _KEPT_BYTES - middle
        if excess > 0:
            del self._line[middle : middle + excess]
            self._cut_bytes += excess

    def _pass_quote(self) -> None:
        if self._string_start is None:
            self._string_start = len(self._line) + 1
        else:
            if self._cut_bytes:
                self._mark_cut(self._string_start + _KEPT_BYTES)
            self._string_start = None
        self._line += b'"'

    def _mark_cut(self, seam: int) -> None:
        """Widens the cut on both sides to places where the string may be split, and puts the mark there."""
        before = _PLAIN_RUN.search(self._line, seam - _KEPT_BYTES // 16, seam)
        after = _PLAIN_RUN.search(self._line, seam + 1)
        start = before.end() if before else seam - _KEPT_BYTES
        end = after.end() if after else len(self._line)
        self._line[start:end] = cut_mark(self._cut_bytes + end - start)
        self._cut_bytes = 0
