"""This module describes the JSON in the rows of both versions. Fields that tower does not use are never decoded."""

import re
from typing import Any

import msgspec
from msgspec import Raw, Struct

from tower.core.events import Tokens
from tower.runtimes.common.numbers import Count, Dollars


class CacheUsage(Struct):
    """A CacheUsage counts the tokens that one request read from the prompt cache and wrote to it."""

    read: Count = 0
    write: Count = 0


class MessageUsage(Struct):
    """A MessageUsage counts the tokens of one reply."""

    input: Count = 0
    output: Count = 0
    reasoning: Count = 0
    cache: CacheUsage | None = None

    def tokens(self) -> Tokens:
        """Converts the counts. OpenCode's five are disjoint, while tower's output includes reasoning."""
        output = (self.output or 0) + (self.reasoning or 0)
        cache = self.cache or CacheUsage()
        return Tokens(self.input or 0, cache.read or 0, cache.write or 0, output)


class Times(Struct):
    """A Times holds times in milliseconds. A tool has `start` and `end` in version 1, and the other two in 2."""

    created: float | None = None
    completed: float | None = None
    start: float | None = None
    end: float | None = None


class Metadata(Struct):
    """A Metadata is what a tool reports of its call. Any plugin can fill it, so no type is assumed."""

    exit: Any = None
    exists: Any = None
    filepath: Any = None
    files: Any = None


class ToolState(Struct):
    """A ToolState is the input of a tool call, and how far the call has come."""

    status: str = ""
    input: Any = None
    error: Any = None
    metadata: Metadata | None = None
    time: Times | None = None
    content: Raw = Raw(b"null")


class Part(Struct):
    """A Part is a text, a tool call or the end of a request. It has a row of its own only in version 1."""

    type: str
    text: str | None = None
    synthetic: bool | None = None
    auto: bool | None = None
    tool: str | None = None
    name: str | None = None
    callID: str | None = None
    id: str | None = None
    state: ToolState | None = None
    tokens: MessageUsage | None = None
    cost: Dollars = None
    time: Times | None = None


class ModelName(Struct):
    """A ModelName names a model and its provider, as version 2 does."""

    id: str | None = None
    providerID: str | None = None


class Message(Struct):
    """A Message is a prompt, a reply or, in version 2, the end of a turn."""

    role: str | None = None
    time: Times = msgspec.field(default_factory=Times)
    agent: str | None = None
    modelID: str | None = None
    providerID: str | None = None
    model: ModelName | None = None
    tokens: MessageUsage | None = None
    cost: Dollars = None
    finish: str | None = None
    error: Any = None
    text: str | None = None
    content: list[Part] | None = None
    outcome: str | None = None

    @property
    def provider(self) -> str | None:
        return self.providerID or (self.model and self.model.providerID) or None


MESSAGE = msgspec.json.Decoder(Message)
PART = msgspec.json.Decoder(Part)
USER_ROLE = re.compile(rb'"role"\s*:\s*"user"')
"""This finds a user's message by the start of a row that is too large to decode."""
