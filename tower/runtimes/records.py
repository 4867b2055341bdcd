"""Opening a log and decoding its lines, whatever state they are in."""

import json
import re
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import msgspec
import zstandard

from tower.runtimes.base import BrokenRecord

T = TypeVar("T")

_SURROGATE = re.compile("[\ud800-\udfff]")
READ_ERRORS = (OSError, zstandard.ZstdError)


def open_log(path: Path) -> BinaryIO:
    if path.suffix != ".zst":
        return path.open("rb")
    return zstandard.ZstdDecompressor().stream_reader(path.open("rb"), read_across_frames=True)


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


def moment(stamp: str | None, fallback: float) -> float:
    try:
        return datetime.fromisoformat(stamp).timestamp() if stamp else fallback
    except (ValueError, OverflowError):
        return fallback
