"""Reads a growing file as whole lines, from where it left off."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec

from tower.runtimes.base import Rewritten
from tower.runtimes.common.records import open_log

CHUNK = 1 << 20
LONGEST_LINE = 64 << 20
_MARK = 64
_ANY = msgspec.json.Decoder(msgspec.Raw)


class Tail:
    """The offset counts uncompressed bytes, so it stays good when the file is moved or compressed."""

    def __init__(self) -> None:
        self.offset = 0
        self.torn = False
        """The file ends in a piece of a line, which is left for the next read."""
        self.skipped = 0
        """Pieces that could not be made into lines."""
        self._mark = b""
        """The last bytes before the offset, which show that this is still the same file."""
        self._in_overlong = False

    def read(self, path: Path) -> Iterator[list[bytes]]:
        """Yields the lines of one chunk at a time, and so lets the caller do other work in between."""
        with open_log(path) as file:
            self._resume(file)
            rest = bytearray()
            while chunk := file.read(CHUNK):
                yield self._split(rest, chunk)
            self.torn = bool(rest.strip())
            if self.torn and not self._in_overlong and _is_whole(rest):
                self.torn = False
                self._advance(bytes(rest))
                yield [bytes(rest)]

    def _resume(self, file: BinaryIO) -> None:
        file.seek(self.offset - len(self._mark))
        if file.read(len(self._mark)) != self._mark:
            raise Rewritten

    def _split(self, rest: bytearray, chunk: bytes) -> list[bytes]:
        end = chunk.rfind(b"\n") + 1
        lines: list[bytes] = []
        if end:
            whole = bytes(rest) + chunk[:end]
            self._advance(whole)
            lines = whole.split(b"\n")[self._in_overlong :]
            self._in_overlong = False
            rest.clear()
        rest += chunk[end:]
        if len(rest) > LONGEST_LINE:
            self.skipped += not self._in_overlong
            self._in_overlong = True
            self._advance(bytes(rest))
            rest.clear()
        return [line for line in lines if line and not line.isspace()]

    def _advance(self, data: bytes) -> None:
        self.offset += len(data)
        self._mark = (self._mark + data[-_MARK:])[-_MARK:]


def _is_whole(piece: bytearray) -> bool:
    """No start of a JSON object is itself an object, so one that parses has only lost its line break."""
    try:
        return piece.rstrip().endswith(b"}") and bool(_ANY.decode(bytes(piece)))
    except (msgspec.DecodeError, RecursionError):
        return False
