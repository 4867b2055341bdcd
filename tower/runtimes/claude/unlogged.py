"""This module derives events from the hooks of a Claude Code session that keeps no transcript.

The hooks tell of turns, tool calls and files. They carry no token counts, and none marks the end of a reply.
"""

import os
from contextlib import suppress

from tower.core import events as ev
from tower.core.text import line, prose
from tower.core.thread import Thread
from tower.runtimes.base import BrokenRecord
from tower.runtimes.claude import tools
from tower.runtimes.claude.records import SPAWN_RESULT
from tower.runtimes.common.hook_payload import HookPayload
from tower.runtimes.common.provider_errors import classify
from tower.runtimes.common.records import decode

_END_OF_REPLY_SILENCE_S = 3.0


def events(payload: HookPayload, now: float) -> list[ev.Event]:
    """Returns the events that the transcript would have given at this hook."""
    thread = payload.thread
    found: list[ev.Event] = [_describe(payload, now)]
    match payload.hook_event_name:
        case "UserPromptSubmit" | "PreToolUse":
            found.append(ev.TurnStarted(thread, now))
        case "PostToolBatch":
            found += [ev.TurnStarted(thread, now), ev.RequestEnded(thread, now)]
        case "PostToolUse":
            found += _after_tool(payload, now)
        case "Stop" | "SubagentStop":
            answer = prose(str(payload.last_assistant_message or ""))
            found += [ev.TurnStarted(thread, now), ev.TurnEnded(thread, now, "done", answer=answer)]
        case "StopFailure":
            error = prose(str(payload.last_assistant_message or payload.error or ""))
            trouble = classify(payload.error, error)
            found += [ev.TurnStarted(thread, now), ev.TurnEnded(thread, now, "failed", line(error), "", error, trouble)]
    return found


def inferred_events(thread: Thread, now: float) -> list[ev.Event]:
    """Returns what has become plain about a thread since its last hook."""
    if thread.is_stand_in or thread.hooked_at is None:
        return []
    if not thread.lives:
        # This is left out at SubagentStart, because the gate matches a child to its spawn only before its first turn.
        return [ev.TurnStarted(thread.id, now)] if thread.in_turn else []
    last_call_at = max((call.started for call in thread.open_calls()), default=0.0)
    if thread.replies[1] < last_call_at < now - _END_OF_REPLY_SILENCE_S:
        return [ev.RequestEnded(thread.id, now)]
    return []


def _describe(payload: HookPayload, now: float) -> ev.ThreadDescribed:
    label = None if payload.agent_id else line(f"{os.path.basename(payload.cwd or '')} (no transcript)", 80)
    return ev.ThreadDescribed(
        payload.thread,
        now,
        label=label,
        task=prose(payload.prompt) if isinstance(payload.prompt, str) else None,
        cwd=payload.cwd,
        model=payload.model if isinstance(payload.model, str) else None,
        woken_by_children=True,
    )


def _after_tool(payload: HookPayload, now: float) -> list[ev.Event]:
    if payload.tool_name in tools.SPAWN_TOOLS:
        with suppress(BrokenRecord):
            result = decode(SPAWN_RESULT, payload.tool_response)
            if result.agentId and result.status == "completed":
                # A child that the user or another tool's hook stopped runs no hook of its own at its end.
                return [ev.EndReported(result.agentId, now, "", "done"), ev.TurnYielded(result.agentId, now)]
        return []
    cwd = payload.cwd or ""
    return tools.file_events(payload.thread, now, payload.tool_name, payload.tool_input, cwd, result="", failed=False)
