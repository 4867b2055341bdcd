"""This module tails a file of lines."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from tower.runtimes.base import Rewritten
from tower.runtimes.common import records

CHUNK_BYTES = 1 << 19
_MARK_BYTES = 64
_CHUNK_OF_ZEROS = bytes(CHUNK_BYTES)


class Tail:
    """A Tail reads a growing file as whole lines, each time from where it left off.

    Its offset counts uncompressed bytes, so it stays good when the file is moved or compressed.
    """

    def __init__(self) -> None:
        self.offset = 0
        self.torn = False
        """This says that the file ends in a piece of a line, which is left for the next read."""
        self.skipped = 0
        """This counts the pieces that could not be made into lines."""
        self.mark = b""
        """These are the last bytes before the offset. They show that this is still the same file."""
        self._in_overlong_line = False

    def read(self, path: Path, until: int | None = None) -> Iterator[bytes]:
        """Yields the whole lines of one chunk at a time, and so lets the caller do other work in between."""
        with records.open_log(path) as file:
            self._resume(file)
            # A long line stays in pieces until its end has come, so that it is copied only once.
            rest: list[bytes] = []
            while True:
                size = CHUNK_BYTES if until is None else min(CHUNK_BYTES, until - self.offset - _size_of(rest))
                chunk = file.read(size)
                if not chunk:
                    break
                yield self._split(rest, chunk)
            last = b"".join(rest)
            self.torn = bool(last.strip())
            if self.torn and records.is_whole_record(last):
                self.torn = False
                self._advance(last)
                yield last

    def _resume(self, file: BinaryIO) -> None:
        file.seek(self.offset - len(self.mark))
        if file.read(len(self.mark)) != self.mark:
            raise Rewritten

    def _split(self, rest: list[bytes], chunk: bytes) -> bytes:
        """Returns the whole lines in `rest` and the chunk, and leaves the start of the next line in `rest`."""
        block = b""
        view = memoryview(chunk)
        if end := chunk.rfind(b"\n") + 1:
            first = chunk.find(b"\n") + 1
            if self._in_overlong_line or _size_of(rest) + first > records.MAX_LINE_BYTES:
                self._skip_overlong_line()
                block = chunk[first:end]
            else:
                block = b"".join([*rest, view[:end]]) if rest else chunk[:end]
            self._advance(*rest, view[:end])
            self._in_overlong_line = False
            rest.clear()
        piece = chunk[end:]
        if not (rest or self._in_overlong_line) and piece.startswith(b"\0"):
            # A crash, or a truncation under a writer, leaves a run of zeros of any length before the next record.
            zeros = len(piece) if piece == _CHUNK_OF_ZEROS else len(piece) - len(piece.lstrip(b"\0"))
            self._advance(memoryview(piece)[:zeros])
            piece = piece[zeros:]
        if piece:
            rest.append(piece)
        if self._in_overlong_line or _size_of(rest) > records.MAX_LINE_BYTES:
            self._skip_overlong_line()
            self._advance(*rest)
            rest.clear()
        return block

    def _skip_overlong_line(self) -> None:
        """Counts the current line as skipped, once however many chunks it spans."""
        if not self._in_overlong_line:
            self._in_overlong_line = True
            self.skipped += 1

    def _advance(self, *pieces: bytes | bytearray | memoryview) -> None:
        for piece in pieces:
            self.offset += len(piece)
            self.mark = (self.mark + piece[-_MARK_BYTES:])[-_MARK_BYTES:]


def _size_of(pieces: list[bytes]) -> int:
    return sum(map(len, pieces))
