"""Reads a growing file as whole lines, from where it left off."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec

from tower.runtimes.base import Rewritten
from tower.runtimes.common import records

CHUNK = 1 << 19
_MARK = 64
_HOLE = bytes(CHUNK)
_ANY = msgspec.json.Decoder(msgspec.Raw)


class Tail:
    """The offset counts uncompressed bytes, so it stays good when the file is moved or compressed."""

    def __init__(self) -> None:
        self.offset = 0
        self.torn = False
        """The file ends in a piece of a line, which is left for the next read."""
        self.skipped = 0
        """Pieces that could not be made into lines."""
        self.mark = b""
        """The last bytes before the offset, which show that this is still the same file."""
        self._in_overlong = False

    def read(self, path: Path, until: int | None = None) -> Iterator[bytes]:
        """Yields the whole lines of one chunk at a time, and so lets the caller do other work in between."""
        with records.open_log(path) as file:
            self._resume(file)
            rest = bytearray()
            while chunk := file.read(CHUNK if until is None else min(CHUNK, until - self.offset - len(rest))):
                yield self._split(rest, chunk)
            self.torn = bool(rest.strip())
            if self.torn and _is_whole(rest):
                self.torn = False
                self._advance(rest)
                yield bytes(rest)

    def _resume(self, file: BinaryIO) -> None:
        file.seek(self.offset - len(self.mark))
        if file.read(len(self.mark)) != self.mark:
            raise Rewritten

    def _split(self, rest: bytearray, chunk: bytes) -> bytes:
        block, view = b"", memoryview(chunk)
        if end := chunk.rfind(b"\n") + 1:
            first = chunk.find(b"\n") + 1
            if self._in_overlong or len(rest) + first > records.LONGEST_LINE:
                self.skipped += not self._in_overlong
                block = chunk[first:end]
            else:
                block = b"".join((rest, view[:end])) if rest else chunk[:end]
            self._advance(rest)
            self._advance(view[:end])
            self._in_overlong = False
            rest.clear()
        piece = chunk[end:]
        if not (rest or self._in_overlong) and piece.startswith(b"\0"):
            # A crash, or a truncation under a writer, leaves a run of zeros of any length before the next record.
            zeros = len(piece) if piece == _HOLE else len(piece) - len(piece.lstrip(b"\0"))
            self._advance(memoryview(piece)[:zeros])
            piece = piece[zeros:]
        rest += piece
        if self._in_overlong or len(rest) > records.LONGEST_LINE:
            self.skipped += not self._in_overlong
            self._in_overlong = True
            self._advance(rest)
            rest.clear()
        return block

    def _advance(self, data: bytes | bytearray | memoryview) -> None:
        self.offset += len(data)
        self.mark = (self.mark + data[-_MARK:])[-_MARK:]


def _is_whole(piece: bytearray) -> bool:
    """No start of a JSON object is itself an object, so one that parses has only lost its line break."""
    try:
        return piece.rstrip().endswith(b"}") and bool(_ANY.decode(bytes(piece)))
    except (msgspec.DecodeError, RecursionError):
        return False
