"""This module opens logs and decodes their lines, whatever state those are in."""

import io
import json
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import msgspec
import zstandard

from tower.core.text import line
from tower.runtimes.base import BrokenRecord
from tower.runtimes.common.numbers import mended

T = TypeVar("T")

_SURROGATE = re.compile("[\ud800-\udfff]")
_INFINITY = re.compile(r"(?<=[:,\[])-?Infinity(?=[,\]}])")
_RAW = msgspec.json.Decoder(msgspec.Raw)
COMPRESSED = ".zst"
"""This is added to the name of a file that is compressed as a whole, as those in tower's archive are."""
READ_ERRORS = (OSError, zstandard.ZstdError)
MAX_LINE_BYTES = 64 << 20
MAX_FIRST_LINE_BYTES = 8 << 20
MAX_RECENT_KEYS = 50_000


class RecentKeys:
    """RecentKeys is a set that forgets its oldest keys. It spots repeated records in bounded memory."""

    __slots__ = ("_newer", "_older")

    def __init__(self) -> None:
        self._newer: set[Hashable] = set()
        self._older: set[Hashable] = set()

    def is_new(self, key: Hashable) -> bool:
        if key in self._newer or key in self._older:
            return False
        self._newer.add(key)
        self._age()
        return True

    def are_new(self, keys: Sequence[Hashable]) -> bool:
        """Says whether all the keys are new, and notes them only if so."""
        fresh = set(keys)
        if len(fresh) < len(keys) or not (fresh.isdisjoint(self._newer) and fresh.isdisjoint(self._older)):
            return False
        self._newer |= fresh
        self._age()
        return True

    def _age(self) -> None:
        if len(self._newer) >= MAX_RECENT_KEYS:
            self._older = self._newer
            self._newer = set()


def plain_path(path: Path) -> Path:
    """Returns the path that a log would have if it were not compressed as a whole."""
    return path.with_suffix("") if path.name.endswith(COMPRESSED) else path


def beside(log: Path, file: Path) -> Path:
    """Returns the path of a file that belongs to a log. Such a file is compressed whenever its log is."""
    return file.with_name(file.name + COMPRESSED) if log.name.endswith(COMPRESSED) else file


def is_compressed(path: Path) -> bool:
    return path.name.endswith((COMPRESSED, ".zstd"))


def open_log(path: Path, whole_reads: bool = True) -> BinaryIO:
    if not is_compressed(path):
        return open(path, "rb", buffering=0)
    return zstandard.ZstdDecompressor().stream_reader(path.open("rb"), read_across_frames=whole_reads)


def lines(path: Path) -> Iterator[bytes]:
    """Yields a log's lines, and a very long line in pieces.

    It never reads ahead into the next frame, whose damage would hide the lines before it.
    """
    with io.BufferedReader(open_log(path, whole_reads=False), 1 << 15) as file:  # type: ignore[type-var]
        # In a buffer that is already filled, `readline` finds the end of a long first line several times faster.
        file.peek()
        while text := file.readline(MAX_FIRST_LINE_BYTES):
            if not text.isspace():
                yield text


def first_line(path: Path) -> bytes:
    return next(lines(path), b"")


def cause(failure: Exception) -> str:
    """Puts one of READ_ERRORS into words."""
    return getattr(failure, "strerror", None) or "damaged compressed data"


def decode(decoder: msgspec.json.Decoder[T], data: bytes | msgspec.Raw) -> T:
    """Decodes a record, and repairs bad characters and counts. It raises BrokenRecord for any other fault."""
    try:
        try:
            return decoder.decode(data)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return decoder.decode(_repaired(bytes(data), decoder.type))
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise BrokenRecord(str(error)) from None


def read_each(
    read: Callable[[bytes], list[T]], lines: Iterable[bytes], skipped: Callable[[Exception], None]
) -> list[T]:
    """Reads each line. Tower does not own these formats, so an unforeseen shape must cost only its own line."""
    found: list[T] = []
    for text in lines:
        try:
            found += read(text)
        except Exception as failure:
            joined = _records_in(text)
            if len(joined) > 1:
                found += read_each(read, joined, skipped)
            elif text.strip(b" \t\r\n\0"):
                skipped(failure)
    return found


def is_whole_record(piece: bytes) -> bool:
    """Says whether a record lacks only its line break. No proper prefix of a JSON object parses as one."""
    try:
        return piece.rstrip().endswith(b"}") and bool(_RAW.decode(piece))
    except (msgspec.DecodeError, RecursionError):
        return False


def _records_in(text: bytes) -> list[bytes]:
    """Splits a line into records. A writer that was stopped just before a line break leaves two on one line."""
    try:
        records = list(map(bytes, _RAW.decode_lines(text)))
    except (msgspec.DecodeError, RecursionError):
        return []
    return records if all(record.startswith(b"{") for record in records) else []


def _repaired(data: bytes, shape: Any) -> bytes:
    """msgspec refuses a whole line for half an emoji or one bad count. The standard parser is more lenient."""
    value = json.loads(data.decode("utf-8-sig", errors="replace").strip("\0"), parse_constant=lambda name: None)
    text = json.dumps(mended(value, shape), ensure_ascii=False, separators=(",", ":"))
    # A number that is too large for a float has become Infinity, which is not JSON.
    return _SURROGATE.sub("\ufffd", _INFINITY.sub("null", text)).encode()


_OBJECT = msgspec.json.Decoder(dict[str, Any])


def loose(data: str | bytes) -> dict[str, Any]:
    """Decodes an object whose shape the model chose, such as a tool's arguments. Anything else counts as empty."""
    try:
        return decode(_OBJECT, data.encode() if isinstance(data, str) else data)
    except BrokenRecord:
        return {}


def text_at(fields: Any, *keys: str) -> str:
    """Returns the value of the first of these keys that holds text."""
    if not isinstance(fields, dict):
        return ""
    for key in keys:
        value = fields.get(key)
        if isinstance(value, str) and value:
            return value
    return ""


def first_question(given: Any) -> str:
    """Returns the first question in the arguments of the tool with which a model asks its user."""
    questions = given.get("questions") if isinstance(given, dict) else None
    asked = text_at(questions[0], "question") if isinstance(questions, list) and questions else ""
    return line(asked) or "a question for you"


def parse_time(stamp: str | None, fallback: float) -> float:
    """Converts an ISO 8601 timestamp to seconds since the epoch."""
    try:
        return datetime.fromisoformat(stamp).timestamp() if stamp else fallback
    except (ValueError, OverflowError):
        return fallback


def parse_times(stamps: list[str], fallback: float) -> list[float]:
    try:
        return list(map(datetime.timestamp, map(datetime.fromisoformat, stamps)))
    except (ValueError, OverflowError):
        return [parse_time(stamp, fallback) for stamp in stamps]
