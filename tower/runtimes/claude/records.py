"""This module gives the shape of a transcript's lines. Fields that tower does not use are never decoded."""

from typing import Any

import msgspec
from msgspec import Raw, Struct

from tower.core.events import Terms, Tokens
from tower.core.text import line
from tower.runtimes.common.numbers import Count, as_count

_NULL = Raw(b"null")
_PRICED_TOOLS = ("web_search_requests", "web_fetch_requests", "tool_search_requests")
"""Searches have a price of their own, and the others cost only their tokens."""
_STANDARD = (None, "", "standard", "not_available", "global", "default", "auto")


class CacheWrites(Struct, gc=False):
    """CacheWrites splits a reply's cache writes by their lifetime, which decides their price."""

    ephemeral_1h_input_tokens: Count = 0


class Usage(Struct, gc=False):
    """A Usage holds the token counts of one reply. Its input count excludes both cache counts."""

    input_tokens: Count = 0
    cache_read_input_tokens: Count = 0
    cache_creation_input_tokens: Count = 0
    output_tokens: Count = 0
    cache_creation: CacheWrites | None = None
    server_tool_use: dict[str, Any] | None = None
    speed: Any = None
    service_tier: Any = None
    inference_geo: Any = None
    iterations: "list[Usage] | None" = None
    # Only the entries of `iterations` have these two.
    type: str | None = None
    model: str | None = None

    def tokens(self) -> Tokens:
        return Tokens(
            self.input_tokens or 0,
            self.cache_read_input_tokens or 0,
            self.cache_creation_input_tokens or 0,
            self.output_tokens or 0,
        )

    @property
    def prompt(self) -> int:
        return (self.input_tokens or 0) + (self.cache_read_input_tokens or 0) + (self.cache_creation_input_tokens or 0)

    @property
    def long_cache_write(self) -> int:
        return (self.cache_creation and self.cache_creation.ephemeral_1h_input_tokens) or 0

    @property
    def searches(self) -> int:
        searches = self.server_tool_use.get("web_search_requests") if self.server_tool_use else 0
        return as_count(searches) if searches else 0

    @property
    def has_advisor(self) -> bool:
        return any(step.type == "advisor_message" for step in self.iterations or ())

    @property
    def ran_server_tools(self) -> bool:
        return self.server_tool_use is not None and any(self.server_tool_use.values())

    def terms(self) -> Terms | None:
        """Returns None for a request that was served in the standard way."""
        tier = self.service_tier if self.speed in _STANDARD else self.speed
        tool = self._unpriced_tool() if self.ran_server_tools else ""
        if tier in _STANDARD and self.inference_geo in _STANDARD and not tool:
            return None
        return Terms(_term(tier), _term(self.inference_geo), _term(tool))

    def _unpriced_tool(self) -> str:
        used = (name for name, calls in (self.server_tool_use or {}).items() if as_count(calls))
        return next((name.removesuffix("_requests") for name in used if name not in _PRICED_TOOLS), "")


def _term(logged: object) -> str:
    return "" if logged in _STANDARD else line(str(logged), 30).lower()


class Block(Struct):
    """A Block is one part of a message: text, a tool call or a tool result."""

    type: str = ""
    text: str = ""
    thinking: str = ""
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    is_error: bool | None = None
    content: Raw = _NULL


def head_of(result: Raw) -> str:
    """Returns the start of a tool's result, as JSON."""
    return str(memoryview(result)[:200], "utf-8", "replace")


class Message(Struct):
    """A Message is what the user or the model said, in the shape of the Messages API."""

    id: str | None = None
    model: str | None = None
    stop_reason: str | None = None
    usage: Usage | None = None
    content: list[Block] | str | None = None

    @property
    def blocks(self) -> list[Block]:
        return [Block("text", self.content)] if isinstance(self.content, str) else self.content or []

    @property
    def text(self) -> str:
        if isinstance(self.content, str):
            return self.content
        return "\n".join([block.text for block in self.content or () if block.type == "text"])


class SideCall(Struct):
    """A SideCall is the request or the response of a call outside the conversation, such as a compaction."""

    usage: Usage | None = None
    requestId: str | None = None
    model: str | None = None


class Attachment(Struct):
    """An Attachment is a record that Claude Code adds beside the messages, such as the outcome of a hook."""

    type: str = ""
    message: Any = None
    content: Raw = _NULL
    prompt: Raw = _NULL
    sent: SideCall | None = None
    came: SideCall | None = None


class Record(Struct):
    """A Record is one line of a transcript. It has the fields of all types, so that one pass decodes any line."""

    type: str
    subtype: str | None = None
    timestamp: str | None = None
    version: Any = None
    uuid: str | None = None
    cwd: str | None = None
    gitBranch: Any = None
    sessionId: str | None = None
    agentId: str | None = None
    isSidechain: bool | None = None
    isMeta: bool | None = None
    isCompactSummary: bool | None = None
    origin: Any = None
    promptSubmitEnding: Any = None
    message: Raw = _NULL
    attachment: Attachment | None = None
    toolUseResult: Raw = _NULL
    toolDenialKind: str | None = None
    toolEndsTurn: Any = None
    requestId: str | None = None
    requestSessionId: str | None = None
    forkedFrom: Any = None
    isApiErrorMessage: bool | None = None
    apiErrorStatus: Any = None
    error: Any = None
    querySource: str | None = None
    requestDigest: str | None = None
    operation: str | None = None
    content: Raw = _NULL
    data: Raw = _NULL
    parentToolUseID: str | None = None
    aiTitle: str | None = None
    customTitle: str | None = None
    agentName: Any = None
    summary: Any = None
    leafUuid: Any = None
    provider: Any = None


class ChildProgress(Struct):
    """A ChildProgress is a child's line, which older versions repeated inside the parent's transcript."""

    type: str = ""
    agentId: str = ""
    message: Raw = _NULL


class SpawnResult(Struct):
    """A SpawnResult is what a parent's tool result says about the child that the call started."""

    status: Any = None
    agentId: str | None = None


RECORD = msgspec.json.Decoder(Record)
MESSAGE = msgspec.json.Decoder(Message)
PROGRESS = msgspec.json.Decoder(ChildProgress)
SPAWN_RESULT = msgspec.json.Decoder(SpawnResult)
ANY = msgspec.json.Decoder()
