"""This module turns the lines of one rollout into events."""

import os
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from tower.core import events as ev
from tower.core.events import CUT_OFF
from tower.core.text import line, prose
from tower.runtimes.base import BrokenRecord, Log, UnknownRecord
from tower.runtimes.codex import patches, tools
from tower.runtimes.codex.records import ANY, PAYLOAD, RECORD, Payload, SlimItem, Totals, Usage, windows
from tower.runtimes.codex.rollouts import parent_of, titled
from tower.runtimes.codex.spend import InheritedHistory, UsageCounter
from tower.runtimes.common import checks, shell, writes
from tower.runtimes.common.provider_errors import classify
from tower.runtimes.common.records import decode, loose, parse_time, text_at
from tower.runtimes.common.tool_call import ToolCall

_IGNORED_TYPES = frozenset(
    {
        "compacted", "dynamic_tools_updated", "inter_agent_communication", "inter_agent_communication_metadata",
        "realtime_item", "security_risk_score", "session_state", "world_state",
    }
)  # fmt: skip
_USED_EVENTS = frozenset(
    {
        "item_completed", "patch_apply_end", "task_complete", "task_started", "token_count", "turn_aborted",
        "turn_complete", "turn_started", "user_message",
    }
)  # fmt: skip
_STANDARD_TIERS = ("", "default", "auto", "standard")
CALL_TYPES = frozenset({"function_call", "custom_tool_call", "local_shell_call"})
OUTPUT_TYPES = frozenset({"function_call_output", "custom_tool_call_output"})
_BARE_ITEM_TYPES = CALL_TYPES | OUTPUT_TYPES | {"message", "reasoning"}
"""The first rollouts held the items of the conversation as they are, with no record around them."""
_FOLDER_IN_CONTEXT = re.compile(r"<cwd>(.+?)</cwd>|Current working directory: (.+)")
_EXIT_CODE = re.compile(rb'(?:exited with code|Exit code:|exit_code\\?":) ?(\d{1,9})')
_CIPHERTEXT = re.compile(r"[\w+/=-]{60,}", re.ASCII)
_NEVER_RAN = re.compile(rb"blocked by|rejected|Script failed|failed to parse")


class RolloutReader:
    """A RolloutReader reads one rollout line by line, in the current or the legacy format."""

    _keeps_response_ids = False
    """A daemon holds thousands of readers, so each must be small."""

    def __init__(self, log: Log, totals_of: Callable[[str], set[Usage] | None]) -> None:
        self._thread = log.about.thread
        self._at = log.about.at
        self._cwd = log.about.cwd or ""
        self._totals_of = totals_of
        self.version: str | None = None
        self._inherited: InheritedHistory | None = None
        self._usage = UsageCounter(keeps_ids=self._keeps_response_ids)
        self._about = log.about
        self._model: str | None = None
        self._provider = log.about.provider
        self._terms: ev.Terms | None = None
        self._searches = 0
        self._drew_image = False
        """The provider's own tools are logged before the usage of the request that ran them."""
        self._patches: dict[str, patches.Patch] = {}
        self._logs_patches = False
        self._turns: set[str] = set()
        self._last_line_in_turn_at: float | None = None
        """While a turn is open, this is the time of its last line."""
        self._calls: dict[str, ToolCall] = {}
        self._calls_made = 0
        self._windows: tuple[ev.Window, ...] = ()
        self._logs_commands = False
        self._exit_code: int | None = None

    def read(self, line: bytes) -> list[ev.Event]:
        try:
            record = decode(RECORD, line)
        except BrokenRecord:
            if _is_of_no_use(loose(line)):
                return []
            raise
        payload = record.payload
        self._at = parse_time(record.timestamp, self._at)
        if record.type in _BARE_ITEM_TYPES:
            return self._bare_item(decode(PAYLOAD, line))
        if record.type == "session_meta":
            # Only the first describes this file: a fork has its parent's on line 2.
            if self._inherited is None and payload.id == self._thread:
                self.version = payload.cli_version
                origin = payload.forked_from_id or parent_of(payload)
                self._inherited = InheritedHistory(payload, origin, self._at, self._totals_of)
                self._usage = UsageCounter(bool(payload.history_base), self._keeps_response_ids)
            return []
        if self._inherited and self._inherited.is_copy(record.ordinal, payload):
            if payload.info:
                self._usage.note(payload.info)
            return []
        events = self._dispatch(record.type, payload)
        if events and self._last_line_in_turn_at is not None:
            self._last_line_in_turn_at = self._at
        return events

    def _dispatch(self, kind: str, payload: Payload) -> list[ev.Event]:
        match kind:
            case "event_msg":
                return self._event(payload)
            case "response_item":
                return self._response_item(payload)
            case "token_usage_record":
                own = payload.thread_id in (None, self._thread)
                return self._spent(self._usage.record(payload) if own else None, payload.model)
            case "turn_context":
                self._model = payload.model or self._model
                self._cwd = payload.cwd or self._cwd
                if payload.service_tier:
                    self._set_tier(str(payload.service_tier))
                return [ev.ThreadDescribed(self._thread, self._at, cwd=payload.cwd, model=payload.model)]
            case _ if kind in _IGNORED_TYPES:
                return []
        raise UnknownRecord(kind)

    def _event(self, payload: Payload) -> list[ev.Event]:
        match payload.type:
            case "token_count":
                events = self._rate_limits(payload.rate_limits)
                return events + self._token_count(payload.info) if payload.info else events
            case "item_completed" if payload.item:
                return self._item(payload.item)
            case "task_started" | "turn_started":
                return self._start_turn(payload)
            case "task_complete" | "turn_complete":
                return self._complete_turn(payload)
            case "turn_aborted":
                self._last_line_in_turn_at = None
                return [ev.TurnEnded(self._thread, self._at, "killed", line(str(payload.reason or "interrupted")))]
            case "patch_apply_end" if payload.success and payload.changes:
                self._logs_patches = True
                return tools.file_events(self._thread, self._at, payload.changes, self._cwd)
            case "thread_settings_applied":
                self._set_tier(text_at(payload.thread_settings, "service_tier"))
            case "thread_name_updated" if isinstance(payload.thread_name, str) and not self._about.title:
                named = titled(self._about, payload.thread_name)
                return [ev.ThreadDescribed(self._thread, self._at, label=named.label, title=named.title)]
            case "user_message":
                return self._task(decode(ANY, payload.message))
        return []

    def _set_tier(self, tier: str) -> None:
        self._terms = None if tier in _STANDARD_TIERS else ev.Terms(line(tier, 30).lower())

    def _start_turn(self, payload: Payload) -> list[ev.Event]:
        if payload.turn_id in self._turns:
            return []
        if payload.turn_id:
            self._turns.add(payload.turn_id)
        events: list[ev.Event] = []
        if self._last_line_in_turn_at is not None:
            # A process that was killed wrote no end, and the thread was not alive until it was resumed.
            events.append(ev.TurnEnded(self._thread, self._last_line_in_turn_at, "lost"))
        self._last_line_in_turn_at = self._at
        self._usage.turn_has_records = False
        self._calls.clear()
        self._patches.clear()
        window = ev.ThreadDescribed(self._thread, self._at, context_window=payload.model_context_window)
        return [*events, window, ev.TurnStarted(self._thread, self._at)]

    def _complete_turn(self, payload: Payload) -> list[ev.Event]:
        self._last_line_in_turn_at = None
        if not payload.error:
            return [ev.TurnEnded(self._thread, self._at, "done", answer=prose(payload.last_agent_message or ""))]
        message = prose(text_at(payload.error, "message") or str(payload.error))
        reason = CUT_OFF if "max_output_tokens" in message else line(message)
        return [ev.TurnEnded(self._thread, self._at, "failed", reason, "", message, classify(payload.error))]

    def _rate_limits(self, limits: Any) -> list[ev.Event]:
        found = windows(limits)
        if not found or found == self._windows:
            return []
        self._windows = found
        return [ev.PlanUsed(self._thread, self._at, found)]

    def _token_count(self, info: Totals) -> list[ev.Event]:
        total = info.total_token_usage
        if total and self._inherited and self._inherited.is_copied_total(total, self._at):
            self._usage.note(info)
            self._last_line_in_turn_at = None
            return [ev.HistoryInherited(self._thread, self._at)]
        return self._spent(self._usage.count(info), self._model)

    def _spent(self, usage: Usage | None, model: str | None) -> list[ev.Event]:
        if usage is None:
            return []
        spent = self._tokens_spent(usage, model, self._at)
        ended = ev.RequestEnded(self._thread, self._at)
        return [spent, ended] if spent.tokens.total else [ended]

    def _tokens_spent(self, usage: Usage, model: str | None, at: float) -> ev.TokensSpent:
        terms = self._terms
        if self._drew_image:
            terms = ev.Terms(terms.tier if terms else "", tool="image generation")
        searches = self._searches
        self._searches = 0
        self._drew_image = False
        return ev.TokensSpent(
            self._thread,
            at,
            usage.tokens(),
            model or self._model,
            usage.input_tokens or 0,
            provider=self._provider,
            terms=terms,
            searches=searches,
        )

    def _task(self, content: Any) -> list[ev.Event]:
        parts = [text_at(part, "text") for part in content] if isinstance(content, list) else [content]
        text = "\n".join(part for part in parts if isinstance(part, str))
        return [ev.ThreadDescribed(self._thread, self._at, task=prose(text))] if text else []

    def _item(self, item: SlimItem) -> list[ev.Event]:
        if item.type == "UserMessage":
            return self._task(decode(ANY, item.content))
        if item.type == "FileChange" and item.changes and item.status in (None, "completed"):
            self._logs_patches = True
            return tools.file_events(self._thread, self._at, item.changes, self._cwd)
        if not item.is_command:
            return []
        self._logs_commands = True
        self._exit_code = item.exit_code
        command = item.command if isinstance(item.command, str) else shell.script_of(item.command or [])
        cwd = unquote(item.cwd.removeprefix("file://")) if item.cwd and item.cwd.startswith("file:") else item.cwd
        return checks.events(self._thread, self._at, command, cwd or self._cwd, item.exit_code)

    def _bare_item(self, item: Payload) -> list[ev.Event]:
        """Such a rollout has no events, so its folder and its prompts are known only from the user's messages."""
        parts = decode(ANY, item.content) if item.role == "user" else None
        text = text_at(parts[0], "text") if isinstance(parts, list) and parts else ""
        if text.startswith("<environment_context>") and (found := _FOLDER_IN_CONTEXT.search(text)):
            self._cwd = found[1] or found[2]
            return [ev.ThreadDescribed(self._thread, self._at, cwd=self._cwd)]
        return self._task(text) if text and not text.startswith("<") else self._response_item(item)

    def _response_item(self, payload: Payload) -> list[ev.Event]:
        kind = payload.type if isinstance(payload.type, str) else ""
        if kind in OUTPUT_TYPES:
            return self._end_call(payload)
        if kind in CALL_TYPES or kind == "reasoning" or payload.role == "assistant":
            self._usage.model_has_spoken = True
        if kind in CALL_TYPES and payload.call_id:
            given = payload.arguments or payload.input or payload.action
            tool_call = tools.describe(payload.name or "shell", given)
            if not (self._logs_patches or self._logs_commands) and (patch := patches.in_call(tool_call.tool, given)):
                self._patches[payload.call_id] = patch
            self._calls[payload.call_id] = tool_call
            self._exit_code = None
            self._calls_made += 1
            return [tool_call.started(self._thread, self._at, payload.call_id, self._calls_made - 1)]
        if kind == "web_search_call" and text_at(payload.action, "type") in ("", "search"):
            self._searches += 1
        elif kind == "image_generation_call":
            self._drew_image = True
        elif kind == "agent_message" and b"NEW_TASK" in bytes(payload.content)[:200]:
            parts = decode(ANY, payload.content)
            if not isinstance(parts, list):
                return []
            texts = (text_at(part, "text", "encrypted_content") for part in parts)
            task = "".join(texts).partition("Payload:\n")[2]
            return self._task(readable(task))
        return []

    def _end_call(self, payload: Payload) -> list[ev.Event]:
        tool_call = self._calls.pop(payload.call_id or "", None)
        if tool_call is None or payload.call_id is None:
            return []
        head = bytes(memoryview(payload.output)[:300])
        code = self._exit_code
        if code is None and (found := _EXIT_CODE.search(head)):
            code = int(found[1])
        refused = code is None and _NEVER_RAN.search(head) is not None
        result = ""
        if refused:
            result = "failed"
        elif tool_call.command and code is not None:
            result = f"exit {code}"
        events: list[ev.Event] = [ev.ToolEnded(self._thread, self._at, payload.call_id, result)]
        patch = self._patches.pop(payload.call_id, None)
        if patch and not self._logs_patches and (code == 0 or (code is None and patches.SUCCESS.search(head))):
            events += writes.of_patch(self._thread, self._at, patch.text, os.path.join(self._cwd, patch.folder))
        elif tool_call.command and not refused and not self._logs_commands:
            cwd = os.path.join(self._cwd, tool_call.workdir)
            events += checks.events(self._thread, self._at, tool_call.command, cwd, code)
        # Hooks name the calls inside a script by other ids, and no hook follows one that fails.
        if all(other.role != "work" for other in self._calls.values()):
            events.append(ev.ToolsSettled(self._thread, self._at))
        return events


def _is_of_no_use(record: dict[str, Any]) -> bool:
    """Recognizes a valid record that has no type, or that gives one of the usual fields another shape."""
    if "type" not in record:
        # These are the header and the state of the first rollouts.
        return "record_type" in record or {"id", "timestamp"} <= record.keys()
    event = text_at(record.get("payload"), "type") if record["type"] == "event_msg" else ""
    return text_at(record, "type") in _IGNORED_TYPES or (event != "" and event not in _USED_EVENTS)


def readable(payload: str) -> str:
    """Returns the text of a message between agents, or a note if the provider has encrypted it."""
    return "(encrypted by the provider)" if _CIPHERTEXT.fullmatch(payload) else payload
