"""This module turns one thread's lines of a session's log into the entries of its transcript."""

import re
from contextlib import suppress
from typing import Any

from tower.core.transcript import Entry
from tower.runtimes.base import BrokenRecord, Log
from tower.runtimes.common.records import decode, lines, parse_time, text_at
from tower.runtimes.common.transcript import entries
from tower.runtimes.copilot import records, tools
from tower.runtimes.copilot.records import FIELDS, RECORD

_SHELL_STATUS = re.compile(r"\n?<shellId: \S+ completed with exit code -?\d+>")
_HOOK_GUIDANCE = re.compile(r'\s*Tool "[^"\n]*" \w+\. Additional guidance from postToolUse hooks:\n')
_NOTIFICATION_TAG = re.compile(r"</?system_notification>")


def children(log: Log) -> set[str]:
    """Returns the ids of the threads below the root."""
    found = set()
    for line in lines(log.path):
        if b'"subagent.started"' in line:
            with suppress(BrokenRecord):
                record = decode(RECORD, line)
                if record.agentId and not records.is_copied(record, log.about.at):
                    found.add(record.agentId)
    return found


class CopilotTranscriber:
    """A CopilotTranscriber makes the entries of one thread, and leaves out the history that a fork has copied."""

    def __init__(self, log: Log, thread: str, brief: bool) -> None:
        self._brief = brief
        self._agent = None if thread == log.about.thread else thread
        self._born = log.about.at
        self._at = log.about.at

    def entries(self, line: bytes) -> list[Entry]:
        # Most lines are those of other threads, and need no decoding.
        if self._agent and self._agent.encode() not in line:
            return []
        record = decode(RECORD, line)
        if record.agentId != self._agent or records.is_copied(record, self._born):
            return []
        self._at = parse_time(record.timestamp, self._at)
        match record.type:
            case "user.message":
                return self._message(decode(FIELDS, record.data))
            case "assistant.message":
                reply = decode(FIELDS, record.data)
                thoughts = "" if self._brief else text_at(reply, "reasoningText")
                said = text_at(reply, "content")
                return entries.words(self._at, "thought", thoughts) + entries.words(self._at, "said", said)
            case "tool.execution_start":
                return [self._call(decode(FIELDS, record.data))]
            case "tool.execution_complete" if not self._brief:
                return self._result(decode(FIELDS, record.data))
            case "system.notification":
                text = text_at(decode(FIELDS, record.data), "content")
                return entries.words(self._at, "note", _NOTIFICATION_TAG.sub("", text))
            case "session.compaction_complete" if decode(FIELDS, record.data).get("success"):
                return entries.words(self._at, "note", entries.COMPACTED)
            case "session.error":
                return entries.turn_ended(self._at, "failed", text_at(decode(FIELDS, record.data), "message"))
            case "abort" if self._agent is None:
                return entries.turn_ended(self._at, "was interrupted")
            case "subagent.completed" if decode(FIELDS, record.data).get("cancelled"):
                return entries.turn_ended(self._at, "was interrupted")
        return []

    def _message(self, message: dict[str, Any]) -> list[Entry]:
        text = text_at(message, "content")
        if note := entries.told_by_tower(self._at, text):
            return note
        return entries.words(self._at, "prompt", text) if records.is_prompt(message) else []

    def _call(self, data: dict[str, Any]) -> Entry:
        described = tools.describe(text_at(data, "toolName"), data.get("arguments"))
        return entries.tool_call(self._at, text_at(data, "toolCallId"), described, described.arguments, self._brief)

    def _result(self, data: dict[str, Any]) -> list[Entry]:
        call = text_at(data, "toolCallId")
        if not data.get("success"):
            outcome = "refused" if records.was_refused(data) else "failed"
            return [entries.result(self._at, call, text_at(data.get("error"), "message"), outcome)]
        # Copilot appends what a hook has said to the output.
        output, *guidance = _HOOK_GUIDANCE.split(text_at(data.get("result"), "content"), maxsplit=1)
        outcome = entries.exit_outcome(records.exit_code(data))
        result = entries.result(self._at, call, _SHELL_STATUS.sub("", output), outcome)
        return [result, *entries.words(self._at, "note", "".join(guidance))]
