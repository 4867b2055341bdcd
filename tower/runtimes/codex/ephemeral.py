"""This module derives the events of an ephemeral Codex thread from its hooks, because such a thread has no rollout.

None of tower's hooks fires at the end of a turn. A turn is taken to be over when a reply is followed by no further
hook. If that proves wrong, the thread's next hook starts a new turn.
"""

import os
from collections import deque
from contextlib import suppress
from math import inf
from typing import NamedTuple

import msgspec

from tower.core import events as ev
from tower.core.text import line
from tower.core.thread import Thread
from tower.runtimes.base import BrokenRecord
from tower.runtimes.codex import rollouts
from tower.runtimes.codex.records import Usage
from tower.runtimes.common import checks
from tower.runtimes.common.hook_payload import HookPayload
from tower.runtimes.common.records import decode
from tower.runtimes.common.tool_call import ToolCall

_END_OF_TURN_SILENCE_S = 3.0
_END_OF_RETRIES_SILENCE_S = 30.0
_MAX_UNMATCHED_SPAWNS = 1000
_USAGE = msgspec.json.Decoder(Usage | None)


class _GrantedSpawn(NamedTuple):
    """A _GrantedSpawn is a spawn call that the gate let through, and whose child has not run a hook yet."""

    session: str
    parent: str
    label: str
    granted_at: float


class EphemeralThreads:
    """EphemeralThreads turns the hooks of threads without a rollout into the events that a rollout would give."""

    def __init__(self) -> None:
        self._spawns: deque[_GrantedSpawn] = deque(maxlen=_MAX_UNMATCHED_SPAWNS)

    def note_spawn(self, payload: HookPayload, label: str, granted_at: float) -> None:
        self._spawns.append(_GrantedSpawn(payload.session_id, payload.thread, label, granted_at))

    def events(
        self, payload: HookPayload, tool_call: ToolCall, known: Thread | None, provider: str | None, now: float
    ) -> list[ev.Event]:
        thread = payload.thread
        events: list[ev.Event] = [] if known else [self._describe(payload, provider, now)]
        match payload.hook_event_name:
            case "PreModelRequest":
                events.append(ev.TurnStarted(thread, now))
                # No hook follows a call that fails or is denied, so the next request is the sign that it is over.
                if known:
                    events += [ev.ToolEnded(thread, now, call.id) for call in known.open_calls()]
            case "PostModelRequest":
                events += _reply_events(payload, provider, now)
            case "PreToolUse":
                events.append(ev.TurnStarted(thread, now))
                if tool_call.child is None:
                    events.append(tool_call.started(thread, now, _listed_call(payload)))
            case "PostToolUse":
                events.append(ev.ToolEnded(thread, now, _listed_call(payload)))
                events += _file_events(payload, tool_call, now)
        return events

    def _describe(self, payload: HookPayload, provider: str | None, now: float) -> ev.ThreadDescribed:
        if payload.agent_id is None:
            label = line(f"{os.path.basename(payload.cwd or '')} (ephemeral)", 80)
            return ev.ThreadDescribed(payload.thread, now, label=label, cwd=payload.cwd, provider=provider)
        spawn = self._take_spawn(payload.session_id, payload.agent_id)
        return ev.ThreadDescribed(
            payload.thread,
            now,
            parent=spawn.parent if spawn else None,
            root=payload.session_id,
            label=spawn.label if spawn else None,
            cwd=payload.cwd,
            provider=provider,
            hold_cost=rollouts.CHILD_HOLD_COST,
        )

    def _take_spawn(self, session: str, child: str) -> _GrantedSpawn | None:
        """Finds the spawn that made a child: the last one granted before the creation time in the child's id."""
        # The id counts whole milliseconds, so the child may have been created up to one later than it says.
        created_by = (rollouts.creation_time(child) or inf) + 0.001
        for spawn in reversed(self._spawns):
            if spawn.session == session and spawn.granted_at <= created_by:
                self._spawns.remove(spawn)
                return spawn
        return None


def inferred_endings(threads: list[Thread], now: float) -> list[ev.Event]:
    """Ends the turn of each ephemeral thread whose last request was followed by no hook."""
    events: list[ev.Event] = []
    for thread in threads:
        report = thread.report
        if thread.logs or report is None or not (report.if_gone and thread.in_turn):
            continue
        if report.at < thread.heard_at:
            continue
        if thread.retry and now - report.at > _END_OF_RETRIES_SILENCE_S:
            error = thread.retry.error
            events.append(ev.TurnEnded(thread.id, now, "failed", line(error), "", error, thread.retry.trouble))
        elif not (thread.retry or thread.open_calls()) and now - report.at > _END_OF_TURN_SILENCE_S:
            # No hook carries the answer. An empty one would read as the verdict "no answer".
            events.append(ev.TurnEnded(thread.id, now, "done", answer="(not logged)"))
    return events


def _listed_call(payload: HookPayload) -> str:
    """Names a call in the thread's list of calls.

    The name differs from the ticket's, as it does in a rollout. So a command that runs on in the background keeps
    its slot when its entry in the list ends.
    """
    return f"listed-{payload.tool_use_id}"


def _reply_events(payload: HookPayload, provider: str | None, now: float) -> list[ev.Event]:
    thread = payload.thread
    if payload.error:
        return [ev.EndReported(thread, now, "", "failed", if_gone=True)]
    events: list[ev.Event] = []
    with suppress(BrokenRecord):
        if usage := decode(_USAGE, payload.token_usage):
            model = payload.model if isinstance(payload.model, str) else None
            events.append(
                ev.TokensSpent(thread, now, usage.tokens(), model, usage.input_tokens or 0, provider=provider)
            )
    return [*events, ev.RequestEnded(thread, now), ev.EndReported(thread, now, "", "done", if_gone=True)]


def _file_events(payload: HookPayload, tool_call: ToolCall, now: float) -> list[ev.Event]:
    cwd = payload.cwd or ""
    if tool_call.command:
        return checks.events(payload.thread, now, tool_call.command, os.path.join(cwd, tool_call.workdir), None)
    return [
        ev.FileWritten(payload.thread, now, path, whole=touch == "replace") for path, touch in tool_call.touches(cwd)
    ]
