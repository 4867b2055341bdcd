"""Opening a log and decoding its lines, whatever state they are in."""

import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, BinaryIO, TypeVar

import msgspec
import zstandard

from tower.core.text import line
from tower.runtimes.base import BrokenRecord

T = TypeVar("T")
Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)] | None

_SURROGATE = re.compile("[\ud800-\udfff]")
_RAW = msgspec.json.Decoder(msgspec.Raw)
READ_ERRORS = (OSError, zstandard.ZstdError)
LONGEST_LINE = 64 << 20
FIRST_LINE = 8 << 20
REMEMBERED = 50_000


class Recent:
    """Tells a record that is logged again from a new one, in memory that does not grow with the log."""

    __slots__ = ("_newer", "_older")

    def __init__(self) -> None:
        self._newer: set[int] = set()
        self._older: set[int] = set()

    def is_new(self, key: int) -> bool:
        if key in self._newer or key in self._older:
            return False
        self._newer.add(key)
        self._age()
        return True

    def are_new(self, keys: list[int]) -> bool:
        """They are noted only if all of them are."""
        fresh = set(keys)
        if len(fresh) < len(keys) or not (fresh.isdisjoint(self._newer) and fresh.isdisjoint(self._older)):
            return False
        self._newer |= fresh
        self._age()
        return True

    def _age(self) -> None:
        if len(self._newer) >= REMEMBERED:
            self._newer, self._older = set(), self._newer


def open_log(path: Path, whole_reads: bool = True) -> BinaryIO:
    if path.suffix not in (".zst", ".zstd"):
        return open(path, "rb", buffering=0)
    return zstandard.ZstdDecompressor().stream_reader(path.open("rb"), read_across_frames=whole_reads)


def lines(path: Path) -> Iterator[bytes]:
    """Never reads ahead into the next frame, whose damage would hide the lines before it.

    A very long line comes in pieces.
    """
    with io.BufferedReader(open_log(path, whole_reads=False), 1 << 15) as file:  # type: ignore[type-var]
        yield from (text for text in iter(lambda: file.readline(FIRST_LINE), b"") if not text.isspace())


def first_line(path: Path) -> bytes:
    return next(lines(path), b"")


def cause(failure: Exception) -> str:
    """Of one of READ_ERRORS."""
    return getattr(failure, "strerror", None) or "damaged compressed data"


def decode(decoder: msgspec.json.Decoder[T], data: bytes | msgspec.Raw) -> T:
    try:
        try:
            return decoder.decode(data)
        except msgspec.ValidationError:
            raise
        except (msgspec.DecodeError, UnicodeDecodeError):
            return decoder.decode(_mend(bytes(data)))
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise BrokenRecord(str(error)) from None


def read_each(
    read: Callable[[bytes], list[T]], lines: Iterable[bytes], skipped: Callable[[Exception], None]
) -> list[T]:
    """Tower does not own these formats, so even a shape that a reader did not foresee costs only its line."""
    found: list[T] = []
    for text in lines:
        try:
            found += read(text)
        except Exception as failure:
            if len(joined := _records_in(text)) > 1:
                found += read_each(read, joined, skipped)
            elif text.strip(b" \t\r\n\0"):
                skipped(failure)
    return found


def _records_in(text: bytes) -> list[bytes]:
    """A writer that was stopped just before a line break leaves two whole records on one line."""
    try:
        records = list(map(bytes, _RAW.decode_lines(text)))
    except (msgspec.DecodeError, RecursionError):
        return []
    return records if all(record.startswith(b"{") for record in records) else []


def _mend(data: bytes) -> bytes:
    """msgspec refuses a whole line for half an emoji in a tool's output. The standard parser is more lenient."""
    value = json.loads(data.decode("utf-8-sig", errors="replace").strip("\0"))
    return _SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)).encode()


_OBJECT = msgspec.json.Decoder(dict[str, Any])


def loose(data: str | bytes) -> dict[str, Any]:
    """An object whose shape the model chose, such as a tool's arguments. Anything else counts as empty."""
    try:
        return decode(_OBJECT, data.encode() if isinstance(data, str) else data)
    except BrokenRecord:
        return {}


def text_at(fields: Any, *keys: str) -> str:
    """The first of these keys that holds text."""
    if not isinstance(fields, dict):
        return ""
    return next((value for key in keys if isinstance(value := fields.get(key), str) and value), "")


def first_question(given: Any) -> str:
    """Of a call to the tool with which a model asks its user."""
    questions = given.get("questions") if isinstance(given, dict) else None
    asked = text_at(questions[0], "question") if isinstance(questions, list) and questions else ""
    return line(asked) or "a question for you"


def moment(stamp: str | None, fallback: float) -> float:
    try:
        return datetime.fromisoformat(stamp).timestamp() if stamp else fallback
    except (ValueError, OverflowError):
        return fallback


def moments(stamps: list[str], fallback: float) -> list[float]:
    try:
        return list(map(datetime.timestamp, map(datetime.fromisoformat, stamps)))
    except (ValueError, OverflowError):
        return [moment(stamp, fallback) for stamp in stamps]
