"""An export is a recording in one file: a line that names the format, and then the events as one zstd frame."""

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
"""The migration at index n takes the lines of format n + 1 to the next. A released migration never changes."""
VERSION = 1 + len(MIGRATIONS)
SUFFIX = ".tower"

_HEADER = re.compile(rb"tower-recording ([1-9]\d{0,8})\n")
_MAX_UNPACKED_BYTES = 2 << 30
_MAX_TIME_S = 2**35
"""A time later than this many seconds since the epoch could not be shown."""


def dumps(events: list[Event]) -> bytes:
    compressor = zstandard.ZstdCompressor(level=12, write_checksum=True)
    return b"tower-recording %d\n" % VERSION + compressor.compress(codec.encode(events))


def load(path: Path) -> list[Event]:
    try:
        with path.open("rb") as file:
            # The header is checked first, since the file may be a log of many gigabytes that was named by mistake.
            data = file.readline(32)
            if _HEADER.fullmatch(data):
                data += file.read()
    except OSError as error:
        raise TowerError(f"cannot read {path}: {error.strerror}") from None
    return loads(data, str(path))


def loads(data: bytes, name: str) -> list[Event]:
    """Decodes an export from any source. `name` stands for it in the message of a TowerError."""
    header = _HEADER.match(data)
    if header is None:
        raise TowerError(f"{name} is not a recording: `tower export` writes one")
    version = int(header[1])
    packed = data[header.end() :]
    if version > VERSION:
        raise TowerError(f"{name} is from a newer tower (format {version}): upgrade tower to read it")
    try:
        if not 0 <= zstandard.frame_content_size(packed) <= _MAX_UNPACKED_BYTES:
            raise TowerError(f"{name} is damaged, or unpacks to more than {size(_MAX_UNPACKED_BYTES)}")
        lines = zstandard.ZstdDecompressor().decompress(packed, allow_extra_data=False)
        for migrate in MIGRATIONS[version - 1 :]:
            lines = migrate(lines)
        events = codec.decode(lines, trusted=False)
    except (zstandard.ZstdError, msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise TowerError(f"{name} is damaged ({error})") from None
    if not events:
        raise TowerError(f"{name} is damaged (it holds no event)")
    times = [event.at for event in events]
    if min(times) < 0 or max(times) >= _MAX_TIME_S:
        raise TowerError(f"{name} is damaged (a time is out of range)")
    return events
