"""This module turns the contents of an entry in the index into compressed bytes, and back."""

import threading
from typing import Any, Union

import zstandard
from msgspec import msgpack

from tower.core import events as ev

_LEVEL = -1
"""On values this small, level 1 takes twice as long in each direction to save a twentieth of the space."""
_EVENT_TYPES = tuple(kind for kind in ev.Event.__subclasses__() if kind.__module__ == ev.__name__)
_ANY_EVENT: Any = Union[_EVENT_TYPES]  # noqa: UP007
_EVENTS_DECODER = msgpack.Decoder(list[_ANY_EVENT])


class _Codecs(threading.local):
    """_Codecs are one thread's zstd contexts. To make one costs more than to use it on a small value."""

    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(_LEVEL)
        self.decompressor = zstandard.ZstdDecompressor()


_codecs = _Codecs()


def compress(data: bytes) -> bytes:
    return _codecs.compressor.compress(data)


def decompress(data: bytes) -> bytes:
    return _codecs.decompressor.decompress(data)


def pack(value: object) -> bytes:
    return compress(msgpack.encode(value))


def unpack_events(data: bytes) -> list[ev.Event]:
    return _EVENTS_DECODER.decode(decompress(data))
