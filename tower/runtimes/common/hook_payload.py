"""This module reads the payload that Codex and Claude Code hand to a command hook, and writes the answers they take."""

import json
from pathlib import Path
from typing import Any

import msgspec

from tower.core.tree import Tree
from tower.runtimes.common.hook_file import HOOK_TIMEOUT_S
from tower.runtimes.common.records import decode

DEADLINE_MARGIN_S = 30.0
"""A hold is released this long before the runtime's own deadline."""
MAX_HOLD_S = HOOK_TIMEOUT_S - DEADLINE_MARGIN_S


class Caller(msgspec.Struct):
    """A Caller is the part of a hook's payload that says which thread ran the hook, and at what event."""

    hook_event_name: str
    session_id: str
    """This is the id of the root thread, at every depth."""
    agent_id: str | None = None
    transcript_path: str | None = None

    @property
    def thread(self) -> str:
        return self.agent_id or self.session_id

    def has_log_below(self, folder: Path) -> bool:
        return self.transcript_path is not None and self.transcript_path.startswith(f"{folder}/")


class HookPayload(Caller):
    """A HookPayload is the JSON object on a hook's standard input. Each event fills only some of the fields."""

    agent_type: str | None = None
    cwd: str | None = None
    model: Any = None
    context_window: Any = None
    prompt: Any = None
    tool_name: str = ""
    tool_input: Any = None
    tool_response: msgspec.Raw = msgspec.Raw(b"null")
    tool_use_id: str = ""
    parent_tool_use_id: str | None = None
    status: Any = None
    error: Any = None
    token_usage: msgspec.Raw = msgspec.Raw(b"null")
    last_assistant_message: Any = None
    permission_suggestions: Any = None
    rate_limits: Any = None
    tower_mod: str = ""
    """Tower's mod for Claude Code adds this to the hooks that pass through it."""


_CALLER = msgspec.json.Decoder(Caller)
_PAYLOAD = msgspec.json.Decoder(HookPayload)


def read_caller(data: bytes) -> Caller:
    return decode(_CALLER, data)


def read(data: bytes) -> HookPayload:
    return decode(_PAYLOAD, data)


def answer(event: str, top: dict[str, Any] | None = None, **specific: Any) -> bytes:
    """Encodes an answer. Only the operator's word allows a call that would ask, so permissions stay in charge."""
    fields = dict(top or {})
    if specific:
        fields["hookSpecificOutput"] = {"hookEventName": event, **specific}
    return json.dumps(fields).encode() if fields else b""


def denial(reason: str, top: dict[str, Any] | None = None) -> bytes:
    return answer("PreToolUse", top, permissionDecision="deny", permissionDecisionReason=reason)


def has_operator_message(name: str, tree: Tree) -> bool:
    """Says whether a thread that is about to stop must go on. Tower's own notes can wait for its next turn."""
    thread = tree.threads.get(name)
    return thread is not None and any(message.sender == "operator" for message in tree.waiting_messages(thread))
