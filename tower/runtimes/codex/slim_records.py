"""This module gives the shape of a rollout's lines for a skim. Each field costs time, so there are few."""

from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import asdict, replace

from tower.runtimes.codex.records import Change, Payload, SlimItem, Totals, Usage
from tower.runtimes.common.numbers import Count
from tower.runtimes.common.records import decode

USAGE = "token_usage_record"
TOTALS = msgspec.json.Decoder(Totals | None)
_NULL = Raw(b"null")


class SlimPayload(Struct, gc=False):
    """A SlimPayload is a payload that is decoded into only the fields that its type of line needs."""

    type: str = ""

    def whole(self) -> Payload:
        """Converts this to the payload that the plain reader takes. It may raise BrokenRecord."""
        return Payload(**asdict(self))


class ResponsePayload(SlimPayload, gc=False):
    """A ResponsePayload is a message, a tool call or a tool's output."""

    role: str | None = None
    action: Any = None
    content: Raw = _NULL


class EventPayload(SlimPayload, gc=False):
    """An EventPayload reports a turn's start or end, a finished item or the running totals."""

    item: SlimItem | None = None
    info: Raw = _NULL
    rate_limits: Any = None
    turn_id: str | None = None
    model_context_window: Count = None
    last_agent_message: str | None = None
    error: Any = None
    reason: Any = None
    message: Raw = _NULL
    success: bool | None = None
    thread_settings: Any = None
    thread_name: Any = None
    changes: dict[str, Change] | None = None

    def whole(self) -> Payload:
        return replace(SlimPayload.whole(self), info=decode(TOTALS, self.info))


class UsagePayload(SlimPayload, gc=False, kw_only=True):
    """A UsagePayload holds the token counts of one request."""

    response_id: str
    usage: Usage
    thread_id: str | None = None
    model: str | None = None
    type: str = USAGE


class ContextPayload(SlimPayload, gc=False):
    """A ContextPayload names the folder, the model and the service tier of a turn."""

    cwd: str | None = None
    model: str | None = None
    service_tier: Any = None


class SlimRecord(Struct, gc=False, tag_field="type"):
    """A SlimRecord is one line of a rollout. Its `type` field selects the subclass."""

    timestamp: str


class ResponseLine(SlimRecord, tag="response_item"):
    """A ResponseLine is a line that holds an item of the conversation."""

    payload: ResponsePayload


class EventLine(SlimRecord, tag="event_msg"):
    """An EventLine is a line that holds one of Codex's own events."""

    payload: EventPayload


class UsageLine(SlimRecord, tag=USAGE):
    """A UsageLine is a line that holds a usage record."""

    payload: UsagePayload


class TurnContextLine(SlimRecord, tag="turn_context"):
    """A TurnContextLine is a line that holds a turn's settings."""

    payload: ContextPayload


class CompactionLine(SlimRecord, tag="compacted"):
    """A CompactionLine is a line that marks a compaction. A skim ignores its content."""

    payload: SlimPayload


class WorldStateLine(SlimRecord, tag="world_state"):
    """A WorldStateLine is a line that describes the agent's surroundings. A skim ignores its content."""

    payload: SlimPayload


LINE = msgspec.json.Decoder(ResponseLine | EventLine | UsageLine | TurnContextLine | CompactionLine | WorldStateLine)
