"""This module turns the lines of a rollout into the entries of a transcript."""

import re
from collections import deque
from typing import Any

from tower.core.transcript import Entry, Kind
from tower.runtimes.base import BrokenRecord, Log
from tower.runtimes.codex import tools
from tower.runtimes.codex.reader import CALL_TYPES, OUTPUT_TYPES, readable
from tower.runtimes.codex.records import ANY, RECORD, Change, Item, Payload, Record
from tower.runtimes.codex.rollouts import creation_time
from tower.runtimes.common import shell
from tower.runtimes.common.records import READ_ERRORS, decode, first_line, loose, parse_time, text_at
from tower.runtimes.common.transcript import entries

_HEAD_BYTES = 160
_BOOKKEEPING = re.compile(rb'"type":"(?:token_count|token_usage_record|session_meta|world_state)"')
_OUTPUT_HEADER = re.compile(
    r"(?:(?:Script \w+|Chunk ID:|Wall time|Process |Exit code:|Original token count:|Total output lines:).*\n)+"
    r"Output:\n"
)
_EXIT_CODE = re.compile(r"(?:exited with code|Exit code:) (-?\d{1,9})")
_QUOTED_PATCH = re.compile(r'"\*\*\* Begin Patch(?:[^"\\]|\\.)*+"')
_MAX_RECENT_CALLS = 32
_MAX_COPY_S = 60.0
"""A fork has written the history that it copies within this long after its first line."""
_MAX_LEGACY_COPY_S = 1.0


def first_record(log: Log) -> Payload:
    """Returns the description of the thread in the rollout's first line, which is empty if that is damaged."""
    try:
        return decode(RECORD, first_line(log.path)).payload
    except (BrokenRecord, *READ_ERRORS):
        return Payload()


class CodexTranscriber:
    """A CodexTranscriber makes the entries of one rollout, and leaves out the history that a fork has copied.

    Codex logs most things twice: as the model saw them, and as items or events for its own screen. Each is shown once.
    """

    def __init__(self, log: Log, meta: Payload, brief: bool) -> None:
        self._meta = meta
        self._brief = brief
        self._born = log.about.at
        self._created = creation_time(log.about.thread)
        self._at = log.about.at
        self._in_copied_turn: bool | None = None
        """This is None until a line has named its turn."""
        self._last_words: tuple[Kind, str] | None = None
        self._types_of_last_words: set[str] = set()
        self._recent_calls: deque[Entry] = deque(maxlen=_MAX_RECENT_CALLS)
        self._open_calls: set[str] = set()

    def entries(self, line: bytes) -> list[Entry]:
        if _BOOKKEEPING.search(line, 0, _HEAD_BYTES):
            return []
        record = decode(RECORD, line)
        self._at = parse_time(record.timestamp, self._at)
        if self._is_copy(record):
            return []
        match record.type:
            case "event_msg":
                return self._event(record.payload)
            case "response_item":
                return self._response_item(record.payload)
            case "compacted":
                return entries.words(self._at, "note", entries.COMPACTED)
        return []

    def _is_copy(self, record: Record) -> bool:
        first_own = self._meta.subagent_history_start_ordinal
        if first_own is None and self._meta.forked_from_id is None:
            return False
        if first_own is not None and (record.ordinal is None or record.ordinal >= first_own):
            return False
        # A legacy rollout does not say where its own lines begin, and a migrated one may say so wrongly.
        began = creation_time(record.payload.turn_id)
        if began is not None and self._created is not None:
            self._in_copied_turn = began < self._created
        if self._in_copied_turn is not None:
            return self._in_copied_turn
        if first_own is None and self._meta.history_base:
            return False
        return self._at - self._born <= (_MAX_LEGACY_COPY_S if first_own is None else _MAX_COPY_S)

    def _event(self, payload: Payload) -> list[Entry]:
        match payload.type:
            case "user_message":
                return self._once("prompt", entries.text_of(decode(ANY, payload.message)), "event")
            case "agent_message":
                return self._once("said", entries.text_of(decode(ANY, payload.message)), "event")
            case "item_completed" if payload.item:
                return self._item(payload.item)
            case "patch_apply_end" if payload.success and payload.changes:
                return self._patch(payload.call_id or "", payload.changes)
            case "task_complete" | "turn_complete" if payload.error:
                return entries.turn_ended(self._at, "failed", text_at(payload.error, "message") or str(payload.error))
            case "task_complete" | "turn_complete" if payload.last_agent_message:
                return self._once("said", payload.last_agent_message, "ending")
            case "turn_aborted":
                return entries.turn_ended(self._at, "was interrupted")
        return []

    def _once(self, kind: Kind, text: str, record_type: str) -> list[Entry]:
        """Returns the entry for some words, unless a record of another type has just given the same."""
        words = kind, text.strip()
        is_repeat = words == self._last_words and record_type not in self._types_of_last_words
        if not is_repeat:
            self._last_words = words
            self._types_of_last_words.clear()
        self._types_of_last_words.add(record_type)
        return [] if is_repeat else entries.words(self._at, kind, text)

    def _response_item(self, payload: Payload) -> list[Entry]:
        kind = payload.type if isinstance(payload.type, str) else ""
        if kind in CALL_TYPES:
            return [self._call(payload)]
        if kind in OUTPUT_TYPES:
            self._open_calls.discard(payload.call_id or "")
            return [] if self._brief else [self._result(payload)]
        if kind == "reasoning" and not self._brief:
            text = entries.text_of(decode(ANY, payload.content)) or entries.text_of(decode(ANY, payload.summary))
            return entries.words(self._at, "thought", text)
        if kind == "web_search_call":
            return entries.words(self._at, "call", f"web_search {text_at(payload.action, 'query', 'url')}")
        if kind == "agent_message":
            return self._from_agent(decode(ANY, payload.content))
        if kind != "message":
            return []
        text = entries.text_of(decode(ANY, payload.content))
        if payload.role == "assistant":
            return self._once("said", text, "message")
        # A prompt also has an item or an event, which comes without the context that Codex adds.
        if payload.role == "user" and not text.startswith("<hook_prompt"):
            return []
        return entries.told_by_tower(self._at, re.sub(r"</?hook_prompt[^>]*>", "", text))

    def _from_agent(self, content: Any) -> list[Entry]:
        parts = content if isinstance(content, list) else []
        text = "".join(text_at(part, "text", "encrypted_content") for part in parts)
        header, _, body = text.partition("Payload:\n")
        body = readable(body)
        if "NEW_TASK" in header:
            return self._once("prompt", body, "message")
        sender = header.partition("Sender: ")[2].partition("\n")[0]
        return entries.words(self._at, "note", f"From {sender}: {body}" if sender else text)

    def _call(self, payload: Payload) -> Entry:
        name = payload.name or "shell"
        given = payload.arguments or payload.input or payload.action
        described = tools.describe(name, given)
        script = given if name == "exec" and isinstance(given, str) else ""
        if patch := _QUOTED_PATCH.search(script):
            given = loose(f'{{"input": {patch.group()}}}')
        elif isinstance(given, str):
            given = loose(given) or given
        entry = entries.tool_call(self._at, payload.call_id or "", described, given, self._brief)
        if script.count("tools.") > 1 and not self._brief:
            # The entry names only the script's first step.
            entry.detail = entries.clipped(script)
            entry.form = "command" if described.command else ""
        self._recent_calls.append(entry)
        self._open_calls.add(entry.call)
        return entry

    def _result(self, payload: Payload) -> Entry:
        content = decode(ANY, payload.output)
        pieces = [entries.text_of([block]) for block in content] if isinstance(content, list) else [content]
        outputs = [_unwrapped(piece) for piece in pieces if isinstance(piece, str)]
        text = "\n".join(output for output, _ in outputs if output)
        outcome = next((outcome for _, outcome in outputs if outcome), "")
        return entries.result(self._at, payload.call_id or "", text, outcome)

    def _item(self, item: Item) -> list[Entry]:
        match item.type:
            case "UserMessage":
                return self._once("prompt", entries.text_of(decode(ANY, item.content)), "item")
            case "AgentMessage":
                return self._once("said", entries.text_of(decode(ANY, item.content)), "item")
            case "FileChange" if item.changes and item.status in (None, "completed"):
                return self._patch(item.id, item.changes)
            case "CommandExecution" if item.command:
                return self._command(item, item.command)
        return []

    def _command(self, item: Item, words: str | list[str]) -> list[Entry]:
        """Reads the end of a command. It is news if no call spelled the command out, or its call has returned."""
        entry = entries.command(self._at, item.id, words if isinstance(words, str) else shell.script_of(words))
        call = next((call for call in reversed(self._recent_calls) if call.text == entry.text), None)
        found = [] if call else [entry]
        is_awaited = call.call in self._open_calls if call else bool(self._open_calls)
        if not (is_awaited or self._brief):
            output = entries.text_of(decode(ANY, item.aggregated_output))
            found.append(entries.result(self._at, (call or entry).call, output, entries.exit_outcome(item.exit_code)))
        return found

    def _patch(self, call: str, changes: dict[str, Change]) -> list[Entry]:
        """Reads a patch that was applied. It is news if a script or a command made it up as it ran."""
        if any(entry.call in self._open_calls and entry.text.startswith("patch ") for entry in self._recent_calls):
            return []
        diff = "" if self._brief else "\n".join(_diff(path, change) for path, change in changes.items())
        text = entries.clipped(f"patch {', '.join(changes)}")
        return [Entry(self._at, "call", text, call, entries.clipped(diff), "diff")]


def _diff(path: str, change: Change) -> str:
    if change.type not in ("add", "delete"):
        return f"{entries.diff_header(path, change.move_path or path)}\n{(change.unified_diff or '').rstrip()}"
    is_added = change.type == "add"
    header = entries.diff_header("/dev/null", path) if is_added else entries.diff_header(path, "/dev/null")
    sign = "+" if is_added else "-"
    return "\n".join([header, *(sign + line for line in (change.content or "").splitlines())])


def _unwrapped(output: str) -> tuple[str, str]:
    """Returns a tool's own output and how it ended. Codex wraps both in a header, or in an object."""
    outcome = ""
    while header := _OUTPUT_HEADER.match(output):
        if code := _EXIT_CODE.search(header.group()):
            outcome = entries.exit_outcome(int(code[1]))
        elif output.startswith("Script failed"):
            outcome = "failed"
        output = output[header.end() :]
    if output.strip() == "{}":
        return "", outcome
    fields = loose(output) if output.startswith("{") else {}
    if not isinstance(fields.get("output"), str):
        return output, outcome
    about = fields["metadata"] if isinstance(fields.get("metadata"), dict) else fields
    return fields["output"], entries.exit_outcome(about.get("exit_code"))
