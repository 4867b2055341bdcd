"""The payload that Codex and Claude Code both hand to a command hook, and the answers that both take."""

import json
from typing import Any

import msgspec

from tower.runtimes.common.hookfile import TIMEOUT
from tower.runtimes.common.records import decode

MARGIN = 30.0
"""How long before a runtime's deadline a hold is let go."""
LONGEST_HOLD = TIMEOUT - MARGIN


class Payload(msgspec.Struct):
    hook_event_name: str
    session_id: str
    """The root, at every depth."""
    agent_id: str | None = None
    agent_type: str | None = None
    transcript_path: str | None = None
    cwd: str | None = None
    model: Any = None
    tool_name: str = ""
    tool_input: Any = None
    tool_use_id: str = ""
    status: Any = None
    error: Any = None

    @property
    def thread(self) -> str:
        return self.agent_id or self.session_id


_PAYLOAD = msgspec.json.Decoder(Payload)


def read(data: bytes) -> Payload:
    return decode(_PAYLOAD, data)


def answer(event: str, top: dict[str, Any] | None = None, **specific: Any) -> bytes:
    """Never `allow`: going on is said by saying nothing, so the runtime's own permissions stay in charge."""
    fields = dict(top or {})
    if specific:
        fields["hookSpecificOutput"] = {"hookEventName": event, **specific}
    return json.dumps(fields).encode() if fields else b""


def denial(reason: str, top: dict[str, Any] | None = None) -> bytes:
    return answer("PreToolUse", top, permissionDecision="deny", permissionDecisionReason=reason)
