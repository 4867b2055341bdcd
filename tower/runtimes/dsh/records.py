"""The shape of a session log's lines. Fields that tower does not use are never decoded."""

from typing import Any

import msgspec
from msgspec import Raw, Struct

from tower.core.events import Tokens
from tower.runtimes.common.records import Count


class Record(Struct):
    """The header has its fields at the top; every other line has them in `data`."""

    type: str
    seq: int | None = None
    time: float | None = None
    data: Raw = Raw(b"{}")
    version: int | None = None
    id: str | None = None
    createdAt: float | None = None
    cwd: str | None = None
    parentSession: str | None = None
    origin: str | None = None
    isSeeded: bool | None = None
    seedLength: int | None = None


class Usage(Struct):
    inputTokens: Count = 0
    cacheReadTokens: Count = 0
    cacheWriteTokens: Count = 0
    outputTokens: Count = 0

    def tokens(self) -> Tokens:
        """Already disjoint, with reasoning inside the output."""
        counts = self.inputTokens, self.cacheReadTokens, self.cacheWriteTokens, self.outputTokens
        return Tokens(*(count or 0 for count in counts))


class Block(Struct):
    type: str = ""
    text: str = ""
    id: str = ""
    name: str = ""
    arguments: Any = None
    # In format 3 a result's id and error flag are here, rather than on its message.
    toolCallId: str | None = None
    isError: bool | None = None


class Message(Struct):
    content: list[Block] = []
    source: Any = None
    toolCallId: str | None = None
    isError: bool | None = None

    @property
    def text(self) -> str:
        return "\n".join(block.text for block in self.content if block.type == "text")


class Meta(Struct):
    path: str | None = None
    operation: str | None = None
    diffs: list[Any] | None = None
    cwd: str | None = None


class Reply(Struct):
    message: Message = msgspec.field(default_factory=Message)
    usage: Usage | None = None
    model: str | None = None
    meta: Meta | None = None


class Chunk(Struct):
    usage: Usage | None = None
    chunk: "Chunk | None" = None


class Attempt(Struct):
    stream: list[Chunk] = []


RECORD = msgspec.json.Decoder(Record)
MESSAGE = msgspec.json.Decoder(Message)
REPLY = msgspec.json.Decoder(Reply)
META = msgspec.json.Decoder(Meta)
ATTEMPT = msgspec.json.Decoder(Attempt)
FIELDS = msgspec.json.Decoder(dict[str, Any])
