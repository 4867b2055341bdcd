"""This module describes the lines of a session log. Fields that tower does not use are never decoded."""

from typing import Any

import msgspec
from msgspec import Raw, Struct

from tower.core.events import Tokens
from tower.runtimes.common.numbers import Count


class Record(Struct):
    """A Record is one line of a log. The header has its fields at the top, and every other line in `data`."""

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
    """A Usage counts the tokens of one request."""

    inputTokens: Count = 0
    cacheReadTokens: Count = 0
    cacheWriteTokens: Count = 0
    outputTokens: Count = 0

    def tokens(self) -> Tokens:
        """Converts the counts, which are disjoint already and have reasoning inside the output."""
        counts = self.inputTokens, self.cacheReadTokens, self.cacheWriteTokens, self.outputTokens
        return Tokens(*(count or 0 for count in counts))


class Block(Struct):
    """A Block is one piece of a message: a text, a tool call or a tool's result."""

    type: str = ""
    text: str = ""
    id: str = ""
    name: str = ""
    arguments: Any = None
    # In format 3 a result's id and error flag are here, rather than on its message.
    toolCallId: str | None = None
    isError: bool | None = None


class Message(Struct):
    """A Message is a prompt, a reply or a tool's result."""

    content: list[Block] = []
    source: Any = None
    toolCallId: str | None = None
    isError: bool | None = None

    @property
    def text(self) -> str:
        return "\n".join(block.text for block in self.content if block.type == "text")


class Meta(Struct):
    """A Meta is what a tool reports of its call, such as the file that it changed."""

    path: str | None = None
    operation: str | None = None
    diffs: list[Any] | None = None
    cwd: str | None = None


class Reply(Struct):
    """A Reply is the data of a record that holds a reply, a compaction or a tool's result."""

    message: Message = msgspec.field(default_factory=Message)
    usage: Usage | None = None
    model: str | None = None
    meta: Meta | None = None


class Chunk(Struct):
    """A Chunk is one piece of a streamed reply. Some formats wrap it in another."""

    usage: Usage | None = None
    chunk: "Chunk | None" = None


class Attempt(Struct):
    """An Attempt is a request that failed, with what had been streamed of its reply."""

    stream: list[Chunk] = []


RECORD = msgspec.json.Decoder(Record)
MESSAGE = msgspec.json.Decoder(Message)
REPLY = msgspec.json.Decoder(Reply)
META = msgspec.json.Decoder(Meta)
ATTEMPT = msgspec.json.Decoder(Attempt)
FIELDS = msgspec.json.Decoder(dict[str, Any])
