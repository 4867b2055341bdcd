"""Opening a log and decoding its lines, whatever state they are in."""

import io
import json
import re
from collections.abc import Iterator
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
READ_ERRORS = (OSError, zstandard.ZstdError)


def open_log(path: Path, whole_reads: bool = True) -> BinaryIO:
    if path.suffix not in (".zst", ".zstd"):
        return path.open("rb")
    return zstandard.ZstdDecompressor().stream_reader(path.open("rb"), read_across_frames=whole_reads)


def lines(path: Path) -> Iterator[bytes]:
    """Never reads ahead into the next frame, whose damage would hide the lines before it."""
    with io.BufferedReader(open_log(path, whole_reads=False), 1 << 16) as file:  # type: ignore[type-var]
        yield from (text for text in file if text.strip())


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
