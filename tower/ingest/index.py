"""What was skimmed from each log, kept so that one that has not changed need not be opened again.

It is only a cache. One that is damaged, or was made by another installation or at other prices, counts as empty.
"""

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
_EVENT: Any = Union[tuple(kind for kind in ev.Event.__subclasses__() if kind.__module__ == ev.__name__)]  # noqa: UP007
_EVENTS = msgpack.Decoder(list[_EVENT])


class Digest(Struct, array_like=True, gc=False):
    """Of a file of this size and time, and of its lines up to the offset."""

    size: int
    modified: float
    key: str
    about: ev.ThreadDescribed
    swarm: str
    offset: int
    mark: bytes
    events: Raw

    def log(self, path: Path) -> Log:
        return Log(path, self.key, self.about, self.swarm)

    def told(self) -> list[ev.Event]:
        return _EVENTS.decode(self.events)


DIGESTS = msgpack.Decoder(dict[bytes, Digest])


class Index:
    def __init__(self, path: Path, prices: Prices, write: Callable[[Path, bytes], None]) -> None:
        self._path, self.prices, self._write = path, prices, write
        self._stamp = self._stamped()
        self._digests: dict[bytes, Digest] = {}
        self._is_stale = False
        with suppress(OSError, msgspec.DecodeError):
            head, _, body = path.read_bytes().partition(b"\n")
            if head == self._head(body):
                self._digests = DIGESTS.decode(body)

    def _stamped(self) -> int:
        places = (__file__, *(spec.origin for spec in [find_spec("genai_prices")] if spec and spec.origin))
        return crc32(repr([self.prices.own, *map(os.path.getmtime, places)]).encode())

    def _head(self, body: bytes) -> bytes:
        return b"tower index %d %x" % (VERSION, crc32(body, self._stamp))

    def reprice(self, prices: Prices) -> None:
        if prices.own != self.prices.own:
            self.prices, self._digests = prices, {}
            self._stamp = self._stamped()

    def find(self, path: Path, size: int, modified: float) -> Digest | None:
        digest = self._digests.get(os.fsencode(path))
        return digest if digest and (digest.size, digest.modified) == (size, modified) else None

    def add(self, path: bytes, unpriced: Digest) -> None:
        events = [priced(event, self.prices) for event in unpriced.told()]
        unpriced.events, self._digests[path], self._is_stale = Raw(msgpack.encode(events)), unpriced, True

    def save(self, logs: Iterable[Path]) -> None:
        """Keeps the digests of these logs. To fail, as on a full disk, only costs time later."""
        if self._is_stale:
            self._is_stale = False
            kept = {name: self._digests[name] for name in map(os.fsencode, logs) if name in self._digests}
            with suppress(OSError):
                self._write(self._path, b"%s\n%s" % (self._head(body := msgpack.encode(kept)), body))
