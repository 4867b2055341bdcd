"""This module translates Codex's PermissionRequest hook. Codex opens its dialog only after that hook has ended."""

import mmap
import re
from contextlib import suppress
from functools import partial

from tower.core.answers import OperatorAnswer
from tower.core.tree import Tree
from tower.runtimes.base import HookCall, PromptCall
from tower.runtimes.common import hook_payload, permissions
from tower.runtimes.common.hook_payload import HookPayload
from tower.runtimes.common.records import text_at
from tower.runtimes.common.tool_call import ToolCall

_REVIEWER_KEY = b'"approvals_reviewer":'
"""Inside a string of a record these quotes would be escaped, so no agent's text can pass for the key."""
_USER_REVIEWS = re.compile(_REVIEWER_KEY + rb'\s*(?:"user"|null)')


def asks_a_person(rollout: str | None) -> bool:
    """Says whether a thread's approvals go to its user, and not to automatic review. This reads the rollout.

    The hook fires in both cases. Only `codex exec` has threads without a rollout, and it never asks anyone.
    """
    if rollout is None:
        return False
    with (
        suppress(OSError, ValueError),
        open(rollout, "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text,
    ):
        found = text.rfind(_REVIEWER_KEY)
        return found < 0 or bool(_USER_REVIEWS.match(text, found))
    return True


def translate(payload: HookPayload, tool_call: ToolCall, call_id: str | None, tree: Tree, now: float) -> HookCall:
    # A new child's process may not be known yet, but it is that of its root.
    known = (tree.threads.get(name) for name in (payload.thread, payload.session_id))
    is_in_app_server = any(thread and thread.direct for thread in known)
    # Codex gives a command a description only if it needs more than the sandbox allows.
    has_justification = bool(text_at(payload.tool_input, "description"))
    prompt = PromptCall(
        permissions.approval(payload.thread, now, tool_call.summary, call_id),
        "later" if is_in_app_server else "hidden",
        _encode,
        tool_call,
        partial(permissions.describe, tool_call, payload.cwd or "", leaves_sandbox=has_justification),
    )
    return HookCall(payload.thread, [], prompt=prompt)


def _encode(answer: OperatorAnswer) -> bytes:
    decision = {"behavior": "deny", "message": answer.refusal} if answer.rejects else {"behavior": "allow"}
    return hook_payload.answer("PermissionRequest", decision=decision)
