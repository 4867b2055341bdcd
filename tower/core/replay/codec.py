"""The codec turns recorded events into bytes and back. Each line is one event, as a JSON object."""

import re
from collections.abc import Iterable
from typing import Any, Union

import msgspec

from tower.core import events as ev
from tower.core import messages  # noqa: F401 (It defines a recorded event, which the decoder must know.)
from tower.core.replay import gate_log  # noqa: F401 (It defines recorded events, which the decoder must know.)
from tower.core.text import harmless

RECORDED = ev.recorded_types()
"""The decoder knows these classes, so a recording may hold no other."""

_ENCODER = msgspec.json.Encoder()
_ANY_RECORDED_EVENT: Any = Union[tuple(RECORDED)]  # noqa: UP007
_DECODER = msgspec.json.Decoder(_ANY_RECORDED_EVENT)
_UNPRINTABLE_FORMS = rb"\\[ubfr]", rb"\x7f", rb"\xc2[\x80-\x9f]", rb"\xe2(?:\x80[\xa8-\xae]|\x81[\xa6-\xa9])"
_MAYBE_UNPRINTABLE = re.compile(b"|".join(_UNPRINTABLE_FORMS))
_FIRST_BYTES = b"\\", b"\x7f", b"\xc2", b"\xe2"


def encode(events: Iterable[ev.Event]) -> bytes:
    listed = list(events)
    try:
        return _ENCODER.encode_lines(listed)
    except UnicodeEncodeError:
        # This happens when, for example, the name of a log file is not UTF-8.
        return b"".join(as_json(event) + b"\n" for event in listed)


def as_json(value: object) -> bytes:
    """Encodes any value, without the characters that are not valid Unicode or that could control a terminal."""
    return _ENCODER.encode(_sanitize(msgspec.to_builtins(value)))


def decode(data: bytes, trusted: bool = True) -> list[ev.Event]:
    """Decodes lines, or raises msgspec.DecodeError.

    The text of an event is later printed as it is, so control codes are first removed from data that is not trusted.
    """
    if not trusted and _may_be_unprintable(data):
        data = b"\n".join(map(_sanitize_line, data.split(b"\n")))
    return _DECODER.decode_lines(data)


def _may_be_unprintable(data: bytes) -> bool:
    """In many megabytes, a search for one byte or one form is far faster than one for all forms at once."""
    forms = zip(_FIRST_BYTES, _UNPRINTABLE_FORMS, strict=True)
    return any(first in data and re.search(form, data) for first, form in forms)


def _sanitize_line(line: bytes) -> bytes:
    if not _MAYBE_UNPRINTABLE.search(line):
        return line
    return _ENCODER.encode(_sanitize(msgspec.json.decode(line)))


def _sanitize(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _sanitize(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_sanitize(inner) for inner in value]
    return harmless(value) if isinstance(value, str) else value
