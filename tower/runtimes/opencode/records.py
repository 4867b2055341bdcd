"""The JSON in the database's rows, in both generations. Fields that tower does not use are never decoded."""

from typing import Any

import msgspec
from msgspec import Raw, Struct

from tower.core.events import Tokens
from tower.runtimes.common.records import Count


class Cache(Struct):
    read: Count = 0
    write: Count = 0


class Usage(Struct):
    input: Count = 0
    output: Count = 0
    reasoning: Count = 0
    cache: Cache = msgspec.field(default_factory=Cache)

    def tokens(self) -> Tokens:
        """OpenCode's five counts are disjoint. Tower's output includes reasoning."""
        output = (self.output or 0) + (self.reasoning or 0)
        return Tokens(self.input or 0, self.cache.read or 0, self.cache.write or 0, output)


class Times(Struct):
    """In milliseconds. Tools have `start` and `end` in generation 1, and `created` and `completed` in 2."""

    created: float | None = None
    completed: float | None = None
    start: float | None = None
    end: float | None = None


class Metadata(Struct):
    exit: Any = None
    exists: Any = None
    filepath: Any = None
    files: Any = None


class ToolState(Struct):
    status: str = ""
    input: Any = None
    error: Any = None
    metadata: Metadata | None = None
    time: Times | None = None
    content: Raw = Raw(b"null")


class Part(Struct):
    """A row of its own in generation 1, and an entry of its message's content in 2."""

    type: str
    text: str | None = None
    synthetic: bool | None = None
    auto: bool | None = None
    tool: str | None = None
    name: str | None = None
    callID: str | None = None
    id: str | None = None
    state: ToolState | None = None
    time: Times | None = None


class Model(Struct):
    id: str | None = None
    providerID: str | None = None


class Message(Struct):
    role: str | None = None
    time: Times = msgspec.field(default_factory=Times)
    agent: str | None = None
    modelID: str | None = None
    providerID: str | None = None
    model: Model | None = None
    tokens: Usage | None = None
    cost: float | None = None
    finish: str | None = None
    error: Any = None
    text: str | None = None
    content: list[Part] | None = None
    outcome: str | None = None


MESSAGE = msgspec.json.Decoder(Message)
PART = msgspec.json.Decoder(Part)
