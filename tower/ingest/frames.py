"""Reads a file that grows by whole zstd frames, from the end of the last complete one."""

from collections.abc import Callable, Iterator
from pathlib import Path

import zstandard

from tower.ingest import tail
from tower.ingest.tail import Tail
from tower.runtimes.common import records

_MAGIC = b"\x28\xb5\x2f\xfd"
_PIECE = 1 << 14
"""The decoder copies whatever follows a frame, so it is fed little at a time."""


class FrameTail(Tail):
    """Here the offset counts the file's own bytes. Each frame holds whole lines, so a damaged one loses only those."""

    def read(self, path: Path, until: int | None = None) -> Iterator[bytes]:
        with path.open("rb") as file:
            self._resume(file)
            frames: list[bytearray] = []
            size = 0
            while piece := file.read(_PIECE):
                packed, plain, decoder = bytearray(), bytearray(), zstandard.ZstdDecompressor().decompressobj()
                try:
                    while piece and len(plain) <= records.LONGEST_LINE:
                        packed += piece
                        plain += decoder.decompress(piece)
                        piece = b"" if decoder.eof else file.read(_PIECE)
                    damaged = bool(piece)
                except zstandard.ZstdError:
                    damaged = True
                if decoder.eof:
                    end = len(packed) - len(decoder.unused_data)
                    frames.append(plain if plain.endswith(b"\n") else plain + b"\n")
                elif not damaged or (end := self._next_frame(packed, file.read)) < 0:
                    self.torn = True
                    break
                else:
                    self.skipped += 1
                self._advance(bytes(packed[:end]))
                file.seek(self.offset)
                if (size := size + len(plain)) >= tail.CHUNK:
                    yield b"".join(frames)
                    frames, size = [], 0
            else:
                self.torn = False
            yield b"".join(frames)

    def _next_frame(self, packed: bytearray, read: Callable[[int], bytes]) -> int:
        """Where the frame after a damaged one begins, or -1 if none does yet."""
        searched = 1
        while (found := packed.find(_MAGIC, searched)) < 0 and (more := read(tail.CHUNK)):
            searched = max(1, len(packed) - len(_MAGIC))
            packed += more
        return found
