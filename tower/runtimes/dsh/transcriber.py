"""This module turns the lines of a session log into the entries of a transcript."""

import re
from typing import Any

from tower.core.transcript import Entry
from tower.runtimes.base import Log
from tower.runtimes.common.records import decode, loose, text_at
from tower.runtimes.common.transcript import entries
from tower.runtimes.dsh import tools
from tower.runtimes.dsh.records import FIELDS, RECORD, REPLY

_EXIT_CODE = re.compile(r"\[?exit code: (\d{1,9})\]?\s*\Z")
_UNSHOWN_SOURCES = ("runtime-context", "compact-checkpoint")
_ENDINGS = {
    "aborted": "was interrupted",
    "blocked": "was stopped",
    "interrupted": "was lost",
    "max-tokens": "was cut off at the output limit",
}


class DshTranscriber:
    """A DshTranscriber makes the entries of one session log, and leaves out the history that a fork has copied."""

    def __init__(self, log: Log, brief: bool) -> None:
        self._brief = brief
        self._born = log.about.at
        self._is_child = log.about.parent is not None
        self._at = log.about.at

    def entries(self, line: bytes) -> list[Entry]:
        record = decode(RECORD, line)
        if record.time:
            self._at = record.time / 1000
        # Copied records keep their times.
        if self._at < self._born:
            return []
        match record.type:
            case "user/message":
                return self._message(decode(FIELDS, record.data))
            case "assistant/message":
                blocks = decode(REPLY, record.data).message.content
                thoughts = "" if self._brief else "\n".join(block.text for block in blocks if block.type == "reasoning")
                said = "\n".join(block.text for block in blocks if block.type == "text")
                return entries.words(self._at, "thought", thoughts) + entries.words(self._at, "said", said)
            case "tool/call" | "tool/ptc-dispatch" | "tool/code-dispatch":
                return [self._call(decode(FIELDS, record.data))]
            case "tool/result" if not self._brief:
                return [self._result(decode(FIELDS, record.data)["message"])]
            case "llm/retry":
                failure = decode(FIELDS, record.data).get("failure")
                return entries.words(self._at, "note", f"Retrying: {text_at(failure, 'message', 'code')}")
            case "compaction/end":
                return entries.words(self._at, "note", entries.COMPACTED)
            case "turn/end":
                return self._turn_end(decode(FIELDS, record.data)["reason"])
        return []

    def _message(self, message: dict[str, Any]) -> list[Entry]:
        source = text_at(message.get("source"), "kind")
        content = message["content"]
        if source in _UNSHOWN_SOURCES:
            return []
        if source != "user":
            return entries.words(self._at, "note", entries.text_of(content))
        # A child's task is followed by instructions that every child gets.
        text = entries.text_of(content[:1] if self._is_child else content)
        return entries.told_by_tower(self._at, text) or entries.words(self._at, "prompt", text)

    def _call(self, data: dict[str, Any]) -> Entry:
        given = data.get("arguments")
        if isinstance(given, str):
            given = loose(given)
        described = tools.describe(text_at(data, "name"), given)
        return entries.tool_call(self._at, text_at(data, "callId"), described, given, self._brief)

    def _result(self, message: dict[str, Any]) -> Entry:
        # In format 3 the message's only block is the result.
        result = message if "toolCallId" in message else message["content"][0]
        output = entries.text_of(result.get("content"))
        outcome = "failed" if result.get("isError") else ""
        if code := _EXIT_CODE.search(output, max(0, len(output) - 40)):
            outcome = entries.exit_outcome(int(code[1]))
            output = output[: code.start()]
        return entries.result(self._at, text_at(result, "toolCallId"), output, outcome)

    def _turn_end(self, reason: dict[str, Any]) -> list[Entry]:
        kind = text_at(reason, "kind")
        if kind == "completed":
            return []
        return entries.turn_ended(self._at, _ENDINGS.get(kind, "failed"), text_at(reason.get("error"), "message"))
