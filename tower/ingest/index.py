"""This module keeps what was skimmed from each log, so that a log that has not changed need not be opened again."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Union
from zlib import crc32

import msgspec
from msgspec import Raw, Struct, msgpack

from tower.core import events as ev
from tower.ingest.enrich import priced
from tower.ingest.prices import Prices
from tower.runtimes.base import Log

VERSION = 1
_MAX_HEADER_BYTES = 100
_EVENT_TYPES = tuple(kind for kind in ev.Event.__subclasses__() if kind.__module__ == ev.__name__)
_ANY_EVENT: Any = Union[_EVENT_TYPES]  # noqa: UP007
_EVENTS_DECODER = msgpack.Decoder(list[_ANY_EVENT])


class IndexEntry(Struct, array_like=True, gc=False):
    """An IndexEntry is the skim of one log up to `offset`. It holds while the file keeps its size and time."""

    size: int
    modified: float
    key: str
    about: ev.ThreadDescribed
    swarm: str
    offset: int
    mark: bytes
    """These are the last bytes before the offset."""
    events: Raw

    def log(self, path: Path) -> Log:
        return Log(path, self.key, self.about, self.swarm)

    def decode_events(self) -> list[ev.Event]:
        return _EVENTS_DECODER.decode(self.events)


ENTRIES_DECODER = msgpack.Decoder(dict[bytes, IndexEntry])


class Index:
    """An Index is a cache on disk of the skims of logs, by path.

    A file that is damaged, or was made by another installation or at other prices, counts as empty.
    """

    def __init__(self, path: Path, prices: Prices, write: Callable[[Path, bytes], None]) -> None:
        self._path = path
        self.prices = prices
        self._write = write
        self._fingerprint = self._compute_fingerprint()
        self._entries: dict[bytes, IndexEntry] = {}
        self._has_unsaved_entries = False
        with suppress(OSError, msgspec.DecodeError), path.open("rb") as file:
            header = file.readline(_MAX_HEADER_BYTES).removesuffix(b"\n")
            # With a size, the body is read into one block and is not copied again.
            body = file.read(os.fstat(file.fileno()).st_size - file.tell())
            if header == self._header(body):
                self._entries = ENTRIES_DECODER.decode(body)

    def reprice(self, prices: Prices) -> None:
        """Empties the index if the configured prices have changed, since its entries hold costs."""
        if prices.configured != self.prices.configured:
            self.prices = prices
            self._entries = {}
            self._fingerprint = self._compute_fingerprint()

    def find(self, path: Path, size: int, modified: float) -> IndexEntry | None:
        entry = self._entries.get(os.fsencode(path))
        return entry if entry and (entry.size, entry.modified) == (size, modified) else None

    def add(self, path: Path, entry: IndexEntry) -> None:
        """Prices the events of a fresh skim, and keeps the entry."""
        events = [priced(event, self.prices) for event in entry.decode_events()]
        entry.events = Raw(msgpack.encode(events))
        self._entries[os.fsencode(path)] = entry
        self._has_unsaved_entries = True

    def save(self, logs: Iterable[Path]) -> None:
        """Writes the entries of these logs. A failure, as on a full disk, is ignored: it only costs time later."""
        if not self._has_unsaved_entries:
            return
        self._has_unsaved_entries = False
        kept = {name: self._entries[name] for name in map(os.fsencode, logs) if name in self._entries}
        body = msgpack.encode(kept)
        with suppress(OSError):
            self._write(self._path, b"%s\n%s" % (self._header(body), body))

    def _compute_fingerprint(self) -> int:
        """Returns a number that changes with the configured prices, and when tower or the price list is installed."""
        files = [__file__]
        price_list = find_spec("genai_prices")
        if price_list and price_list.origin:
            files.append(price_list.origin)
        return crc32(repr([self.prices.configured, *map(os.path.getmtime, files)]).encode())

    def _header(self, body: bytes) -> bytes:
        return b"tower index %d %x" % (VERSION, crc32(body, self._fingerprint))
