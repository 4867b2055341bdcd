"""This module gives the shapes of the records in a session's log, as far as tower reads them."""

from typing import Any

import msgspec

from tower.core.events import Tokens
from tower.runtimes.common.numbers import Count
from tower.runtimes.common.records import parse_time, text_at

OWN_PROVIDER = "github-copilot"
"""This is the provider unless the user has brought a key for another."""


class Record(msgspec.Struct):
    """A Record is one line of the log. A child's line has its `agentId`, and the root's has none."""

    type: str
    data: msgspec.Raw = msgspec.Raw(b"{}")
    id: str = ""
    timestamp: str | None = None
    agentId: str | None = None


class Usage(msgspec.Struct):
    """A Usage is the account of one request. Its input includes what was read from the cache and written to it."""

    model: str | None = None
    inputTokens: Count = 0
    cacheReadTokens: Count = 0
    cacheWriteTokens: Count = 0
    outputTokens: Count = 0
    maxPromptTokens: Count = 0
    interactionType: str | None = None
    finishReason: str | None = None
    isByok: bool = False
    modelProvider: str | None = None
    providerType: str | None = None

    def tokens(self) -> Tokens:
        read = self.cacheReadTokens or 0
        written = self.cacheWriteTokens or 0
        return Tokens(max(0, (self.inputTokens or 0) - read - written), read, written, self.outputTokens or 0)

    @property
    def provider(self) -> str | None:
        if not self.isByok:
            return OWN_PROVIDER
        return self.providerType if self.modelProvider in (None, "other") else self.modelProvider


class UsageReport(msgspec.Struct):
    """A UsageReport is the data of a `session.usage_record`, or one model's total at a shutdown."""

    usage: Usage = msgspec.field(default_factory=Usage)


class Compaction(msgspec.Struct):
    """A Compaction is the data of a `session.compaction_complete`. Its request has no usage record."""

    compactionTokensUsed: Usage | None = None


class Shutdown(msgspec.Struct):
    """A Shutdown is the data of the record with which a process leaves its session."""

    errorReason: str | None = None
    modelMetrics: dict[str, UsageReport] = {}


RECORD = msgspec.json.Decoder(Record)
USAGE_REPORT = msgspec.json.Decoder(UsageReport)
COMPACTION = msgspec.json.Decoder(Compaction)
SHUTDOWN = msgspec.json.Decoder(Shutdown)
FIELDS = msgspec.json.Decoder(dict[str, Any])


def is_copied(record: Record, born: float) -> bool:
    """A fork's log begins with the history of its origin, whose records keep their times."""
    return parse_time(record.timestamp, born) < born


def is_prompt(message: dict[str, Any]) -> bool:
    """Says whether a `user.message` is from a person or a parent, and not from Copilot itself."""
    source = text_at(message, "source")
    return (source in ("", "user") or source.startswith("agent-")) and not message.get("isAutopilotContinuation")


def exit_code(result: dict[str, Any]) -> int | None:
    """Returns the status of a `tool.execution_complete`. A command that goes on in the background has none."""
    execution = result.get("shellExecution")
    code = execution.get("exitCode") if isinstance(execution, dict) else None
    return code if type(code) is int and abs(code) < 2**32 else None


def was_refused(result: dict[str, Any]) -> bool:
    return text_at(result.get("error"), "code") in ("denied", "rejected")
