"""This module translates Codex's hook calls into events and tickets."""

import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from tower.core import events as ev
from tower.core.text import prose
from tower.core.thread import Call
from tower.core.tickets import Ticket, step_of
from tower.core.tree import Tree
from tower.runtimes.base import HookAnswer, HookCall
from tower.runtimes.codex import permissions, tools
from tower.runtimes.codex.ephemeral import EphemeralThreads
from tower.runtimes.common import hook_payload
from tower.runtimes.common.hook_payload import HookPayload
from tower.runtimes.common.provider_errors import classify
from tower.runtimes.common.records import text_at
from tower.runtimes.common.tool_call import ToolCall

GATE_EVENTS = ("PreModelRequest", "PostModelRequest", "PreToolUse", "PostToolUse", "PermissionRequest")
"""Orders need only these hooks, and earlier releases installed no others."""
MESSAGE_EVENTS = ("UserPromptSubmit", "Stop", "SubagentStop")
EVENTS = GATE_EVENTS + MESSAGE_EVENTS
STATUS = dict.fromkeys(("PreModelRequest", "PreToolUse"), "held by tower") | {
    "PermissionRequest": "asking in tower, where `o` brings the prompt here"
}
"""Codex shows these words once a hook has run for a moment."""
_OWN_SPAWN_TOOLS = ("spawn_agent", "collaborationspawn_agent", "multi_agent_v1spawn_agent")
"""An MCP server's tool can have a name like these, and may need the user's approval."""
_MAX_UNENDED_CALLS = 1000


class _UnendedCall(NamedTuple):
    """An _UnendedCall is a tool call that has had its PreToolUse hook, but no PostToolUse hook."""

    thread: str
    summary: str
    asked_at: float
    fingerprint: int


class CodexHookTranslator:
    """A CodexHookTranslator turns the payload of each Codex hook into a HookCall.

    Codex runs no hooks for its side calls, such as the one that makes a title. So a payload without a rollout
    comes from a real thread that was started with `--ephemeral`, and is gated like any other.
    """

    def __init__(self) -> None:
        self._ephemeral = EphemeralThreads()
        self._unended: dict[str, _UnendedCall] = {}
        self.under_review: set[str] = set()
        """The approvals of these threads go to automatic review, so nobody is asked."""

    def failed_calls(self, tree: Tree, now: float) -> list[ev.Event]:
        """Ends the calls that the rollout shows to have failed, as when another tool's hook denies one.

        No hook follows such a call. In code mode the rollout has only the script that made it, under another id,
        so the two are matched by their summary.
        """
        events: list[ev.Event] = []
        for call_id, unended in list(self._unended.items()):
            thread = tree.threads.get(unended.thread)
            if thread is None or not thread.in_turn:
                del self._unended[call_id]
            elif any(_is_failure_of(unended, logged) for logged in thread.calls.values()):
                del self._unended[call_id]
                events.append(ev.ToolEnded(thread.id, now, call_id))
        return events

    def translate(self, payload: HookPayload, tree: Tree, provider: str | None, now: float) -> HookCall | None:
        """`provider` is the configured one. Only ephemeral threads need it, since a rollout names its own."""
        tool_call = tools.describe(payload.tool_name, payload.tool_input)
        call = self._call(payload, tool_call, tree, now)
        if call is None:
            return None
        if payload.hook_event_name in MESSAGE_EVENTS:
            # These hooks tell nothing new of the thread, and at a child's stop the path is that of another rollout.
            return call
        if payload.transcript_path is not None:
            return replace(call, log=Path(payload.transcript_path))
        unlogged = self._ephemeral.events(payload, tool_call, tree.threads.get(payload.thread), provider, now)
        return replace(call, events=[*unlogged, *call.events])

    def _call(self, payload: HookPayload, tool_call: ToolCall, tree: Tree, now: float) -> HookCall | None:
        thread = payload.thread
        with_note = partial(_answer_with_note, payload.hook_event_name)
        match payload.hook_event_name:
            case "PreModelRequest":
                model = payload.model if isinstance(payload.model, str) else None
                events = [ev.ThreadDescribed(thread, now, model=model), *_question_ended(thread, tree, now)]
                # No answer to this hook ends a thread, so a killed one can only be kept waiting.
                ticket = Ticket(thread, "model", now, refusable=False, deadline=now + hook_payload.MAX_HOLD_S)
                return HookCall(thread, events, ticket)
            case "PostModelRequest":
                return HookCall(thread, _after_request(payload, now), answer=with_note, warns=True)
            case "PreToolUse":
                return self._before_tool(payload, tool_call, tree, now)
            case "PostToolUse":
                self._unended.pop(payload.tool_use_id, None)
                self._unended.pop(payload.parent_tool_use_id or "", None)
                return HookCall(thread, _after_tool(payload, tree, now), listens=True, answer=with_note, warns=True)
            case "UserPromptSubmit" if thread in tree.threads:
                return HookCall(thread, [], listens=True, answer=with_note, warns=True)
            case "Stop" | "SubagentStop" if hook_payload.has_operator_message(thread, tree):
                return HookCall(thread, [], listens=True, answer=_answer_stop)
            case "PermissionRequest":
                if thread in self.under_review:
                    return HookCall(thread, [])
                return permissions.translate(payload, tool_call, self._call_like(thread, tool_call), tree, now)
        return None

    def _call_like(self, thread: str, tool_call: ToolCall) -> str | None:
        """A request for permission does not name its call, so this finds the thread's latest one with that input."""
        for call_id, unended in reversed(self._unended.items()):
            if (unended.thread, unended.fingerprint) == (thread, tool_call.fingerprint):
                return call_id
        return None

    def _before_tool(self, payload: HookPayload, tool_call: ToolCall, tree: Tree, now: float) -> HookCall:
        thread = payload.thread
        started = tool_call.started(thread, now, payload.tool_use_id)
        make_ticket = partial(Ticket, at=now, call=payload.tool_use_id, deadline=now + hook_payload.MAX_HOLD_S)
        if spawn := started.spawn:
            ticket = make_ticket(spawn.id, "spawn", replaces_stand_in=False, caller_waits=False)
            answer = partial(self._answer_spawn, payload, spawn.label)
            is_own = payload.tool_name in _OWN_SPAWN_TOOLS and isinstance(payload.tool_input, dict)
            events: list[ev.Event] = [spawn.requested(thread, now)]
            return HookCall(thread, events, ticket, listens=True, answer=answer, chooses_model=is_own)
        self._unended[payload.tool_use_id] = _UnendedCall(thread, tool_call.summary, now, tool_call.fingerprint)
        if len(self._unended) > _MAX_UNENDED_CALLS:
            del self._unended[next(iter(self._unended))]
        ticket = make_ticket(
            thread,
            step_of(started, tree),
            revives=_addressee(tool_call.target, thread, tree),
            parent_call=payload.parent_tool_use_id or "",
            may_outlast=bool(tool_call.command),
            hides_denial=payload.transcript_path is None,
        )
        return HookCall(thread, [], ticket, listens=True, answer=_answer_tool, tool_call=tool_call, cwd=payload.cwd)

    def _answer_spawn(self, payload: HookPayload, label: str, answer: HookAnswer) -> bytes:
        if answer.refusal is None and payload.transcript_path is None:
            self._ephemeral.note_spawn(payload, label, time.time())
        return _answer_with_model(payload.tool_input, answer) if answer.child_model else _answer_tool(answer)


def _is_failure_of(unended: _UnendedCall, logged: Call) -> bool:
    return logged.result == "failed" and logged.summary == unended.summary and (logged.ended or 0) >= unended.asked_at


def _after_request(payload: HookPayload, now: float) -> list[ev.Event]:
    events: list[ev.Event] = [ev.RequestReturned(payload.thread, now)]
    if payload.error:
        error = prose(text_at(payload.error, "message") or str(payload.error))
        events.append(ev.RequestRetried(payload.thread, now, error, classify(payload.error, payload.status)))
    return events


def _after_tool(payload: HookPayload, tree: Tree, now: float) -> list[ev.Event]:
    events: list[ev.Event] = [ev.ToolEnded(payload.thread, now, payload.tool_use_id)]
    if payload.parent_tool_use_id:
        # Codex runs a shell's `apply_patch` as a nested call in place of the command, which gets no hook at its end.
        events.append(ev.ToolEnded(payload.thread, now, payload.parent_tool_use_id))
    return [*events, *_question_ended(payload.thread, tree, now)]


def _question_ended(name: str, tree: Tree, now: float) -> list[ev.Event]:
    """Takes a step for the end of a prompt, unless tower can see the prompt itself. One can outlast other steps."""
    thread = tree.threads.get(name)
    return [] if thread and thread.question and thread.question.ref else [ev.QuestionAnswered(name, now)]


def _addressee(target: str, caller: str, tree: Tree) -> str | None:
    """Finds the thread that a call sends work to. Version 1 names it by its id, and version 2 by a path of tasks."""
    if not target or target in tree.threads or caller not in tree.threads:
        return target or None
    found = tree.threads[caller]
    if target.startswith("/root"):
        found = tree.session(found)
        target = target.removeprefix("/root")
    for name in filter(None, target.split("/")):
        child = next((child for child in tree.children(found) if child.label == name), None)
        if child is None:
            return None
        found = child
    return found.id


def _answer_tool(answer: HookAnswer) -> bytes:
    return hook_payload.denial(answer.refusal.reason) if answer.refusal else _answer_with_note("PreToolUse", answer)


def _answer_with_note(event: str, answer: HookAnswer) -> bytes:
    shown = {"systemMessage": answer.warning} if answer.warning else {}
    return hook_payload.answer(event, shown, **_context(answer))


def _context(answer: HookAnswer) -> dict[str, str]:
    return {"additionalContext": answer.note} if answer.note else {}


def _answer_with_model(given: dict[str, object], answer: HookAnswer) -> bytes:
    """Codex takes a new input only together with `allow`. That approves nothing here, since it never asks to spawn."""
    # The parent chose the effort for another model, and Codex fails a spawn whose model lacks it.
    changed = {name: value for name, value in given.items() if name != "reasoning_effort"}
    changed["model"] = answer.child_model
    return hook_payload.answer("PreToolUse", None, permissionDecision="allow", updatedInput=changed, **_context(answer))


def _answer_stop(answer: HookAnswer) -> bytes:
    """To block the stop is the only way to give a thread a note at the end of its turn."""
    return hook_payload.answer("Stop", {"decision": "block", "reason": answer.note}) if answer.note else b""
