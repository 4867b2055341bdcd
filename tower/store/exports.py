"""A recording as one file: a line that names the format, then the events as one zstd frame."""

import re
from collections.abc import Callable
from pathlib import Path

import msgspec
import zstandard

from tower.core.errors import TowerError
from tower.core.events import Event
from tower.core.replay import codec
from tower.core.text import size

MIGRATIONS: tuple[Callable[[bytes], bytes], ...] = ()
"""Entry n takes the lines of format n + 1 to the next. A released entry never changes."""
VERSION = 1 + len(MIGRATIONS)
SUFFIX = ".tower"

_OPENING = re.compile(rb"tower-recording ([1-9]\d{0,8})\n")
_LARGEST = 2 << 30
_LATEST = 2**35
"""Seconds since the epoch. A later time could not be shown."""


def dumps(events: list[Event]) -> bytes:
    packer = zstandard.ZstdCompressor(level=12, write_checksum=True)
    return b"tower-recording %d\n" % VERSION + packer.compress(codec.encode(events))


def load(path: Path) -> list[Event]:
    try:
        with path.open("rb") as file:
            # It may be a log of many gigabytes, named by mistake.
            data = first + file.read() if _OPENING.fullmatch(first := file.readline(32)) else first
    except OSError as error:
        raise TowerError(f"cannot read {path}: {error.strerror}") from None
    return loads(data, str(path))


def loads(data: bytes, name: str) -> list[Event]:
    opening, packed = _OPENING.match(data), data.partition(b"\n")[2]
    if opening is None:
        raise TowerError(f"{name} is not a recording: `tower export` writes one")
    if (version := int(opening[1])) > VERSION:
        raise TowerError(f"{name} is from a newer tower (format {version}): upgrade tower to read it")
    try:
        if not 0 <= zstandard.frame_content_size(packed) <= _LARGEST:
            raise TowerError(f"{name} is damaged, or unpacks to more than {size(_LARGEST)}")
        lines = zstandard.ZstdDecompressor().decompress(packed, allow_extra_data=False)
        for migrate in MIGRATIONS[version - 1 :]:
            lines = migrate(lines)
        events = codec.decode(lines, trusted=False)
    except (zstandard.ZstdError, msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise TowerError(f"{name} is damaged ({error})") from None
    if not events or not all(0 <= event.at < _LATEST for event in events):
        raise TowerError(f"{name} is damaged ({'a time is out of range' if events else 'it holds no event'})")
    return events
