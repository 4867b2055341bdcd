"""This module tails a file that grows by whole zstd frames."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

import zstandard

from tower.ingest import tail
from tower.ingest.tail import Tail
from tower.runtimes.common import records

_FRAME_MAGIC = b"\x28\xb5\x2f\xfd"
_FEED_BYTES = 1 << 14
"""The decoder copies whatever follows a frame, so it is given only this much at a time."""


class _FrameResult(NamedTuple):
    """A _FrameResult is the outcome of trying to decompress one frame."""

    state: Literal["whole", "unfinished", "damaged"]
    compressed: bytearray
    text: bytearray


class FrameTail(Tail):
    """A FrameTail is a Tail that goes on from the end of the last whole frame. Its offset counts compressed bytes.

    Each frame holds whole lines, so a damaged frame loses only its own.
    """

    def read(self, path: Path, until: int | None = None) -> Iterator[bytes]:
        with path.open("rb") as file:
            self._resume(file)
            self.torn = False
            texts: list[bytearray] = []
            size = 0
            while frame := _read_frame(file):
                if frame.state == "whole":
                    texts.append(frame.text if frame.text.endswith(b"\n") else frame.text + b"\n")
                    self._advance(frame.compressed)
                elif frame.state == "damaged" and (damage := _up_to_next_frame(frame.compressed, file)):
                    self.skipped += 1
                    self._advance(damage)
                else:
                    self.torn = True
                    break
                file.seek(self.offset)
                size += len(frame.text)
                if size >= tail.CHUNK_BYTES:
                    yield b"".join(texts)
                    texts = []
                    size = 0
            yield b"".join(texts)


def _read_frame(file: BinaryIO) -> _FrameResult | None:
    """Decompresses the frame at the file's position, and may read beyond it. Returns None at the end of the file."""
    piece = file.read(_FEED_BYTES)
    if not piece:
        return None
    decoder = zstandard.ZstdDecompressor().decompressobj()
    compressed = bytearray()
    text = bytearray()
    while piece:
        if len(text) > records.MAX_LINE_BYTES:
            return _FrameResult("damaged", compressed + piece, text)
        compressed += piece
        try:
            text += decoder.decompress(piece)
        except zstandard.ZstdError:
            return _FrameResult("damaged", compressed, text)
        if decoder.eof:
            del compressed[len(compressed) - len(decoder.unused_data) :]
            return _FrameResult("whole", compressed, text)
        piece = file.read(_FEED_BYTES)
    return _FrameResult("unfinished", compressed, text)


def _up_to_next_frame(damaged: bytearray, file: BinaryIO) -> bytearray | None:
    """Returns the bytes from the start of a damaged frame to the next frame, or None if there is no next one yet."""
    search_from = 1
    while (found := damaged.find(_FRAME_MAGIC, search_from)) < 0:
        more = file.read(tail.CHUNK_BYTES)
        if not more:
            return None
        search_from = max(1, len(damaged) - len(_FRAME_MAGIC))
        damaged += more
    return damaged[:found]
