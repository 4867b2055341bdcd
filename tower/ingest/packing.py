"""This module turns the contents of an entry in the index into compressed bytes, and back."""

from typing import Any, Union

import zstandard
from msgspec import msgpack

from tower.core import events as ev

_EVENT_TYPES = tuple(kind for kind in ev.Event.__subclasses__() if kind.__module__ == ev.__name__)
_ANY_EVENT: Any = Union[_EVENT_TYPES]  # noqa: UP007
_EVENTS_DECODER = msgpack.Decoder(list[_ANY_EVENT])


def compress(data: bytes) -> bytes:
    return zstandard.compress(data, 1)


def decompress(data: bytes) -> bytes:
    return zstandard.decompress(data)


def pack(value: object) -> bytes:
    return compress(msgpack.encode(value))


def unpack_events(data: bytes) -> list[ev.Event]:
    return _EVENTS_DECODER.decode(decompress(data))
