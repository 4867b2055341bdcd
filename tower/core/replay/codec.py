"""Events as bytes: a JSON object on each line."""

import re
from collections.abc import Iterable
from typing import Any, Union

import msgspec

from tower.core import events as ev
from tower.core.replay import gate_log
from tower.core.text import harmless

RECORDED: frozenset[type[ev.Event]] = frozenset(
    {
        ev.ThreadDescribed, ev.AgentLaunched, ev.SpawnRequested, ev.StandInReplaced, ev.StandInDropped, ev.EndReported,
        ev.HistoryInherited, ev.TurnStarted, ev.TurnEnded, ev.TurnYielded, ev.RequestStarted, ev.RequestRetried,
        ev.RequestEnded, ev.TokensSpent, ev.ToolStarted, ev.ToolEnded, ev.FileRead, ev.FileWritten, ev.CheckRan,
        ev.WorkInspected, ev.QuestionAsked, ev.QuestionAnswered, ev.HookCalled, ev.LogRead, ev.ProcessFound,
        ev.ProcessLost, ev.SpawnStarted, gate_log.Restrained, gate_log.Governed, gate_log.Ruled,
    }
)  # fmt: skip

_ENCODER = msgspec.json.Encoder()
_EVENT: Any = Union[tuple(RECORDED)]  # noqa: UP007
_DECODER = msgspec.json.Decoder(_EVENT)
_SUSPECT = re.compile(rb"\\[ubfr]|\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xa8-\xae]|\xe2\x81[\xa6-\xa9]")


def encode(events: Iterable[ev.Event]) -> bytes:
    listed = list(events)
    try:
        return _ENCODER.encode_lines(listed)
    except UnicodeEncodeError:
        # Such as a log whose file name is not UTF-8.
        return b"".join(as_json(event) + b"\n" for event in listed)


def as_json(value: object) -> bytes:
    return _ENCODER.encode(_cleaned(msgspec.to_builtins(value)))


def decode(data: bytes, trusted: bool = True) -> list[ev.Event]:
    """May raise msgspec.DecodeError. The text of an event is printed as it is, so a stranger's is cleaned first."""
    if not trusted and _SUSPECT.search(data):
        lines = data.split(b"\n")
        data = b"\n".join(_ENCODER.encode(_cleaned(msgspec.json.decode(x))) if _SUSPECT.search(x) else x for x in lines)
    return _DECODER.decode_lines(data)


def _cleaned(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _cleaned(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_cleaned(inner) for inner in value]
    return harmless(value) if isinstance(value, str) else value
