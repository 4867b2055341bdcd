"""This module turns the lines of a Claude Code log into the entries of a transcript."""

import re

from tower.core.transcript import Entry
from tower.runtimes.base import Log
from tower.runtimes.claude import tools
from tower.runtimes.claude.records import ANY, MESSAGE, PROGRESS, RECORD, Block, Record
from tower.runtimes.common.records import RecentKeys, decode, lines, parse_time, text_at
from tower.runtimes.common.transcript import entries
from tower.runtimes.common.versions import numbers

_BOOKKEEPING = (b'{"type":"api-request', b'{"type":"file-history')
"""Most of a log's bytes are in lines that begin like this."""
_WRAPPING = re.compile(
    r"</?teammate-message[^>]*>|<(fork-boilerplate|system-reminder)>.*?</\1>\s*(?:Your directive: )?", re.DOTALL
)
_LOCAL_TAGS = re.compile(r"</?(?:command|local-command|bash|tool_use)[-_]\w+>")
_STOP_FEEDBACK = re.compile(r"\A(?:<system-reminder>\s*)?\w*Stop hook [^\n:]*:\s*|\s*</system-reminder>\Z")
_VERSION = re.compile(rb'"version": ?"([0-9.]+)"')
_FIRST_VERSION_WITHOUT_INLINE_CHILDREN = (2, 1, 101)
"""The change came some time after 2.1.38. This is the oldest version that has been seen without them."""
_INLINE_CHILD = re.compile(rb'"isSidechain": ?true|"type": ?"agent_progress"')
_AGENT_ID = re.compile(rb'"agentId": ?"([\w-]+)"')


class ClaudeTranscriber:
    """A ClaudeTranscriber makes the entries of one thread. Old versions wrote a child's lines in its session's log."""

    def __init__(self, log: Log, thread: str, brief: bool) -> None:
        self._thread = thread
        self._session = log.swarm
        self._owns_log = thread == log.about.thread
        self._brief = brief
        self._at = log.about.at
        self._seen = RecentKeys()
        self._skips_next_reply = False

    def entries(self, line: bytes) -> list[Entry]:
        if line.startswith(_BOOKKEEPING):
            return []
        record = decode(RECORD, line)
        self._at = parse_time(record.timestamp, self._at)
        if record.type == "progress" and not self._owns_log:
            progress = decode(PROGRESS, record.data)
            is_own = progress.type == "agent_progress" and progress.agentId == self._thread
            return self._new_entries(decode(RECORD, progress.message)) if is_own else []
        return self._new_entries(record) if self._is_own(record) else []

    def _is_own(self, record: Record) -> bool:
        if not record.isSidechain:
            return self._owns_log
        if self._owns_log:
            return self._thread != self._session
        return self._thread == (record.agentId or f"{self._session}-sidechain")

    def _new_entries(self, record: Record) -> list[Entry]:
        """A line may be written again under the same uuid, with a larger count of tokens."""
        found = self._dispatch(record)
        identity = hash((record.uuid, *((entry.kind, entry.call, entry.text) for entry in found)))
        return found if record.uuid is None or self._seen.is_new(identity) else []

    def _dispatch(self, record: Record) -> list[Entry]:
        match record.type:
            case "assistant":
                return self._assistant(record)
            case "user":
                return self._user(record)
            case "attachment":
                return self._attachment(record)
            case "system" if record.subtype == "compact_boundary":
                return entries.words(self._at, "note", entries.COMPACTED)
            case "system" if record.subtype == "api_error":
                return entries.words(self._at, "note", f"Retrying: {text_at(record.error, 'formatted', 'message')}")
            case "fork-context-ref":
                # What follows is a copy of the parent's reply that spawned this fork.
                self._skips_next_reply = True
        return []

    def _assistant(self, record: Record) -> list[Entry]:
        if self._skips_next_reply:
            self._skips_next_reply = False
            return []
        message = decode(MESSAGE, record.message)
        if record.isApiErrorMessage:
            return entries.turn_ended(self._at, "failed", message.text)
        if message.model == "<synthetic>":
            return []
        found = []
        for block in message.blocks:
            if block.type == "text":
                found += entries.words(self._at, "said", block.text)
            elif block.type == "thinking" and not self._brief:
                found += entries.words(self._at, "thought", block.thinking)
            elif block.type in ("tool_use", "server_tool_use"):
                described = tools.describe(block.name, block.input)
                found.append(entries.tool_call(self._at, block.id, described, block.input, self._brief))
        return found

    def _user(self, record: Record) -> list[Entry]:
        message = decode(MESSAGE, record.message)
        blocks = [] if self._brief else message.blocks
        found = [self._result(block, record) for block in blocks if block.type == "tool_result"]
        if record.isCompactSummary:
            return found
        if record.isMeta and text_at(record.origin, "kind") != "coordinator":
            return found + entries.told_by_tower(self._at, _STOP_FEEDBACK.sub("", message.text))
        return found + self._prompt(message.text)

    def _prompt(self, text: str) -> list[Entry]:
        text = _WRAPPING.sub("", text).strip()
        if text.startswith("[Request interrupted by user"):
            return entries.turn_ended(self._at, "was interrupted")
        if text.startswith("<task-notification>"):
            summary = _tagged(text, "summary") or f"Task {_tagged(text, 'task-id')}: {_tagged(text, 'status')}"
            return entries.words(self._at, "note", f"{summary}\n{_tagged(text, 'result')}")
        if text.startswith("<command-"):
            return entries.words(self._at, "prompt", f"{_tagged(text, 'command-name')} {_tagged(text, 'command-args')}")
        if text.startswith("<bash-input>"):
            return entries.words(self._at, "prompt", f"! {_tagged(text, 'bash-input')}")
        if text.startswith(("<local-command-", "<bash-")):
            return [] if self._brief else entries.words(self._at, "result", _LOCAL_TAGS.sub("", text))
        return entries.words(self._at, "prompt", text)

    def _result(self, block: Block, record: Record) -> Entry:
        output = entries.text_of(decode(ANY, block.content))
        outcome = ""
        if block.is_error:
            output = output.removeprefix("<tool_use_error>").removesuffix("</tool_use_error>")
            code = tools.exit_code(output[:20])
            outcome = "refused" if record.toolDenialKind else entries.exit_outcome(code) or "failed"
            output = output.removeprefix(f"Exit code {code}")
        return entries.result(self._at, block.tool_use_id, output, outcome)

    def _attachment(self, record: Record) -> list[Entry]:
        attachment = record.attachment
        if attachment is None:
            return []
        match attachment.type:
            case "hook_stopped_continuation":
                return entries.turn_ended(self._at, "was stopped", str(attachment.message or ""))
            case "hook_additional_context":
                content = decode(ANY, attachment.content)
                texts = content if isinstance(content, list) else [content]
                return [note for text in texts for note in entries.told_by_tower(self._at, str(text))]
            case "queued_command":
                return self._prompt(entries.text_of(decode(ANY, attachment.prompt)))
        return []


def inline_children(log: Log) -> set[str]:
    """Returns the children that have lines in a session's log. Only the start of a newer version's log is read."""
    children: set[str] = set()
    if log.about.thread != log.swarm:
        return children
    for line in lines(log.path):
        version = _VERSION.search(line)
        if version and numbers(version[1].decode()) >= _FIRST_VERSION_WITHOUT_INLINE_CHILDREN:
            break
        if _INLINE_CHILD.search(line):
            agent = _AGENT_ID.search(line)
            children.add(agent[1].decode() if agent else f"{log.swarm}-sidechain")
    return children


def _tagged(text: str, tag: str) -> str:
    """Returns what stands between a tag and its closing tag."""
    return text.partition(f"<{tag}>")[2].rpartition(f"</{tag}>")[0].strip()
