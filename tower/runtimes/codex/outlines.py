"""The lines of a rollout with only the fields that a skim needs, since every field costs time a million times over."""

from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import asdict, replace

from tower.runtimes.codex.records import Change, Item, Payload, Totals, Usage
from tower.runtimes.common.records import Count, decode

USAGE = "token_usage_record"
TOTALS = msgspec.json.Decoder(Totals | None)
_NULL = Raw(b"null")


class Part(Struct, gc=False):
    type: str = ""

    def whole(self) -> Payload:
        """For the plain reader. May raise BrokenRecord."""
        return Payload(**asdict(self))


class Said(Part, gc=False):
    role: str | None = None
    content: Raw = _NULL


class Happened(Part, gc=False):
    item: Item | None = None
    info: Raw = _NULL
    rate_limits: Any = None
    turn_id: str | None = None
    model_context_window: Count = None
    last_agent_message: str | None = None
    error: Any = None
    reason: Any = None
    message: Raw = _NULL
    success: bool | None = None
    changes: dict[str, Change] | None = None

    def whole(self) -> Payload:
        return replace(Part.whole(self), info=decode(TOTALS, self.info))


class Used(Part, gc=False, kw_only=True):
    response_id: str
    usage: Usage
    thread_id: str | None = None
    model: str | None = None
    type: str = USAGE


class Context(Part, gc=False):
    cwd: str | None = None
    model: str | None = None


class Line(Struct, gc=False, tag_field="type"):
    timestamp: str


class Response(Line, tag="response_item"):
    payload: Said


class Event(Line, tag="event_msg"):
    payload: Happened


class Spent(Line, tag=USAGE):
    payload: Used


class TurnContext(Line, tag="turn_context"):
    payload: Context


class Compaction(Line, tag="compacted"):
    payload: Part


class WorldState(Line, tag="world_state"):
    payload: Part


LINE = msgspec.json.Decoder(Response | Event | Spent | TurnContext | Compaction | WorldState)
