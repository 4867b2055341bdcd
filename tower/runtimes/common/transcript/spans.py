"""This module reads whole lines from any position in a log file, whether it is plain, compressed or in frames."""

import io
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import zstandard

from tower.runtimes.common.records import cause, is_whole_record, open_log
from tower.runtimes.common.transcript.long_lines import LONG_LINE_BYTES, LineShortener

_BUFFER_BYTES = 1 << 16
_ZEROS = bytes(LONG_LINE_BYTES)
_MAX_LONG_LINES = 4
_FRAME_MAGIC = b"\x28\xb5\x2f\xfd"
_FEED_BYTES = 256
"""A decoder is given this much at a time, since even that can stand for 8 MiB of text."""


class Span(NamedTuple):
    """A Span is the smallest part of a log that can be read by itself: one line, or one frame of lines."""

    start: int
    end: int
    lines: list[bytes]
    size: int
    """This counts the bytes in its lines, after any very long one has been shortened."""


class LineFile:
    """A LineFile is a log of lines, perhaps compressed as a whole. Its positions count uncompressed bytes."""

    REACH = 1.25
    """To find a byte of whole lines usually takes this many positions."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._sizes: dict[int, int] = {}
        """For a compressed file, this maps its size on disk to the size of its text."""
        self._long_lines: deque[Span] = deque(maxlen=_MAX_LONG_LINES)
        """These are kept in short, since to page or to bisect around one would read it again and again."""

    def size(self) -> int:
        stored = self._path.stat().st_size
        if self._path.suffix != ".zst":
            return stored
        if stored not in self._sizes:
            with self._opened() as file:
                self._sizes = {stored: file.seek(sys.maxsize)}
        return self._sizes[stored]

    @contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        try:
            with open_log(self._path) as file:
                yield file
        except zstandard.ZstdError as failure:
            raise OSError(0, cause(failure)) from None

    def spans(self, start: int, until: int = sys.maxsize) -> Iterator[Span]:
        """Yields the lines that begin in this range. A line that is still being written is left out."""
        with self._opened() as raw:
            start = next((span.end for span in self._long_lines if span.start < start < span.end), start)
            position = raw.seek(max(0, start - 1))
            file = io.BufferedReader(raw, _BUFFER_BYTES)  # type: ignore[type-var]
            if start > 0:
                position += 1
                if file.read(1) not in b"\n\0":
                    position += sum(map(len, _pieces_of_line(file, until - position)))
            while position < until and (line := file.readline(LONG_LINE_BYTES)):
                is_long = len(line) == LONG_LINE_BYTES and not line.endswith(b"\n")
                if line[0] == 0:
                    # A crash, or a truncation under a writer, leaves a run of zeros before the next record.
                    record = b"" if line == _ZEROS else line.lstrip(b"\0")
                    position += len(line) - len(record)
                    line = record
                    if not line or position >= until:
                        continue
                if is_long:
                    span = self._long_line(position, line, file)
                else:
                    span = Span(position, position + len(line), [line], len(line))
                if not _is_complete(span):
                    return
                yield span
                position = span.end

    def _long_line(self, start: int, first_piece: bytes, file: BinaryIO) -> Span:
        """Returns a long line in short, and leaves the file at its end."""
        for span in self._long_lines:
            if span.start == start and file.seekable():
                file.seek(span.end)
                return span
        span = _shortened(start, first_piece, file)
        if _is_complete(span):
            self._long_lines.append(span)
        return span


def _is_complete(span: Span) -> bool:
    return span.lines[0].endswith(b"\n") or is_whole_record(span.lines[0])


def _shortened(start: int, first_piece: bytes, file: BinaryIO) -> Span:
    """Reads the rest of a long line."""
    shortener = LineShortener(first_piece)
    end = start + len(first_piece)
    for piece in _pieces_of_line(file):
        shortener.feed(piece)
        end += len(piece)
    line = shortener.line()
    return Span(start, end, [line], len(line))


def _pieces_of_line(file: BinaryIO, most: int = sys.maxsize) -> Iterator[bytes]:
    """Yields the rest of the current line, but not much more than `most` bytes of it."""
    while most > 0 and (piece := file.readline(LONG_LINE_BYTES)):
        yield piece
        if piece.endswith(b"\n"):
            return
        most -= len(piece)


class FrameFile:
    """A FrameFile is a log that grows by zstd frames of whole lines. Its positions count compressed bytes."""

    REACH = 0.25

    def __init__(self, path: Path) -> None:
        self._path = path

    def size(self) -> int:
        return self._path.stat().st_size

    def spans(self, start: int, until: int = sys.maxsize) -> Iterator[Span]:
        """Yields the frames that begin in this range. One that is damaged or unfinished is left out."""
        decompressor = zstandard.ZstdDecompressor()
        with self._path.open("rb") as file:
            position = _find_frame(file, start)
            while position is not None and position < until:
                file.seek(position)
                try:
                    lines = list(_split(_decompress_frame(file, decompressor)))
                except (zstandard.ZstdError, EOFError):
                    # The magic number can also occur by chance inside a frame.
                    position = _find_frame(file, position + 1)
                    continue
                end = file.tell()
                yield Span(position, end, lines, sum(map(len, lines)))
                position = _find_frame(file, end)


def _find_frame(file: BinaryIO, position: int) -> int | None:
    """Returns the first place from this position on where a frame may begin."""
    while True:
        file.seek(position)
        data = file.read(_FEED_BYTES)
        if (found := data.find(_FRAME_MAGIC)) >= 0:
            return position + found
        if len(data) < _FEED_BYTES:
            return None
        position += len(data) - len(_FRAME_MAGIC)


def _decompress_frame(file: BinaryIO, decompressor: zstandard.ZstdDecompressor) -> Iterator[bytes]:
    """Yields the text of the frame at the file's position, and leaves the file at the frame's end."""
    decoder = decompressor.decompressobj()
    while not decoder.eof:
        data = file.read(_FEED_BYTES)
        if not data:
            raise EOFError
        if text := decoder.decompress(data):
            yield text
    file.seek(-len(decoder.unused_data), io.SEEK_CUR)


def _split(pieces: Iterable[bytes]) -> Iterator[bytes]:
    current = LineShortener()
    for piece in pieces:
        *ends, rest = piece.split(b"\n")
        for end in ends:
            current.feed(end)
            yield current.line()
            current = LineShortener()
        current.feed(rest)
    if last := current.line():
        yield last
