"""This module translates Claude Code's hook calls into events and tickets.

No hook marks a model request. A request follows each prompt, each start of a child and each batch of tools, so those
hooks ask for the model. The reply's own line in the transcript gives the slot back.
"""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from tower.core import events as ev
from tower.core.thread import Thread
from tower.core.tickets import Refused, Ticket, step_of
from tower.core.tree import Tree
from tower.runtimes.base import HookAnswer, HookCall
from tower.runtimes.claude import commands, permissions, providers, tools, transcripts, unlogged
from tower.runtimes.claude.limits import DEFAULT_STALL_TIMEOUT_S
from tower.runtimes.claude.modes import SessionMode
from tower.runtimes.claude.subscription import usage_events
from tower.runtimes.common import hook_payload
from tower.runtimes.common.hook_file import HOOK_TIMEOUT_S
from tower.runtimes.common.hook_payload import HookPayload
from tower.runtimes.common.numbers import as_count
from tower.runtimes.common.records import text_at

EVENTS = (
    "UserPromptSubmit", "SubagentStart", "PreToolUse", "PermissionRequest", "PostToolUse", "PostToolUseFailure",
    "PostToolBatch", "SubagentStop", "Stop", "StopFailure",
)  # fmt: skip
STATUS = dict.fromkeys(("UserPromptSubmit", "SubagentStart", "PreToolUse", "PostToolBatch"), "waiting for tower")
"""Claude Code shows these words while a hook that can be held is running."""
_MAX_REMEMBERED_COMMANDS = 10_000


class SessionHooks:
    """SessionHooks translates the hooks of one Claude Code session.

    It caches what a hook needs to know of the rest of the swarm, so that no hook has to walk it.
    """

    def __init__(self) -> None:
        self.mode: SessionMode | None = None
        self._runners: dict[str, str] = {}
        """This maps each command that runs without a tag to the thread that runs it."""
        self._named: dict[str, str] = {}
        """This maps each label in the swarm to the youngest thread that has it."""
        self._stopped: dict[str, Refused] = {}
        """These threads have no transcript to show that tower's answer has ended them."""

    def inspect(self, swarm: list[Thread], now: float) -> list[ev.Event]:
        """Refreshes the caches from the swarm, and returns the events that only time reveals."""
        self._named = {thread.label: thread.id for thread in swarm}
        self._runners = {
            call.command: thread.id
            for thread in swarm
            for call in thread.calls.values()
            if call.command and not call.tagged and commands.may_be_running(call)
        }
        if self.mode is None or self.mode.has_transcript:
            return []
        events = [event for thread in swarm for event in unlogged.inferred_events(thread, now)]
        events += [ev.TurnEnded(thread, now, "killed", refusal.reason) for thread, refusal in self._stopped.items()]
        self._stopped.clear()
        return events

    def translate(self, payload: HookPayload, tree: Tree, attached_at: float | None, now: float) -> HookCall | None:
        mode = self.mode or SessionMode()
        call = self._call(payload, tree, mode, attached_at, now)
        if call is None:
            return None
        described = _describe(payload, tree, mode, now)
        if mode.has_transcript:
            return replace(call, events=[described, *call.events], log=_transcript(payload))
        events = [described, *unlogged.events(payload, now), *call.events]
        return replace(call, events=events, answer=partial(self._answer_unlogged, payload.thread, call.answer))

    def _call(
        self, payload: HookPayload, tree: Tree, mode: SessionMode, attached_at: float | None, now: float
    ) -> HookCall | None:
        thread = payload.thread
        known = tree.threads.get(thread)
        match payload.hook_event_name:
            case "UserPromptSubmit" | "PostToolBatch":
                deadline = now + _max_hold_s(payload, known, mode, attached_at)
                is_for_prompt = payload.hook_event_name == "UserPromptSubmit"
                ticket = Ticket(thread, "model", now, deadline=deadline, is_for_prompt=is_for_prompt)
                answer = partial(_answer_request, payload.hook_event_name)
                return HookCall(thread, [ev.QuestionAnswered(thread, now)], ticket, listens=True, answer=answer)
            case "SubagentStart":
                deadline = now + _max_hold_s(payload, known, mode, attached_at)
                ticket = Ticket(thread, "model", now, refusable=False, deadline=deadline)
                call = HookCall(thread, [], ticket, listens=True, answer=partial(_answer_request, "SubagentStart"))
                if payload.agent_type == "workflow-subagent":
                    # A workflow starts its agents itself, with no spawn call.
                    return call
                return replace(call, events=[ev.SpawnStarted(thread, now, payload.session_id)])
            case "PreToolUse":
                return self._before_tool(payload, tree, mode, now)
            case "TowerReply" if known and not known.in_turn:
                # Tower's mod makes this call. The prompt that it then submits passes the gate like any other.
                return HookCall(thread, [], listens=True, answer=_answer_reply)
            case "TowerUsage" if known:
                return HookCall(thread, usage_events(thread, payload.rate_limits, now))
            case "PermissionRequest":
                return permissions.translate(payload, known, mode, now)
            case "PostToolUse" | "PostToolUseFailure":
                return HookCall(thread, [ev.ToolEnded(thread, now, payload.tool_use_id)])
            case "SubagentStop" | "StopFailure" if payload.agent_id and known is None:
                # Side calls, such as prompt suggestions, end like children but never start like them.
                return None
            case "SubagentStop" | "Stop" if hook_payload.has_operator_message(thread, tree):
                # The message keeps the turn going, and no other hook comes before the request that follows.
                ticket = Ticket(thread, "model", now, deadline=now + _max_hold_s(payload, known, mode, attached_at))
                return HookCall(
                    thread, [], ticket, listens=True, answer=partial(_answer_with_note, payload.hook_event_name)
                )
            case "SubagentStop" | "Stop" | "StopFailure":
                return HookCall(thread, [ev.TurnYielded(thread, now)])
        return None

    def _before_tool(self, payload: HookPayload, tree: Tree, mode: SessionMode, now: float) -> HookCall:
        thread = payload.thread
        call_id = payload.tool_use_id
        tool_call = tools.describe(payload.tool_name, payload.tool_input)
        started = tool_call.started(thread, now, call_id, stand_in=call_id)
        # The main thread of an interactive session logs a reply only once one of its tools has got under way.
        is_interactive_main = payload.agent_id is None and not mode.is_headless
        is_hidden = is_interactive_main or not mode.has_transcript
        make_ticket = partial(
            Ticket,
            at=now,
            call=call_id,
            deadline=now + hook_payload.MAX_HOLD_S,
            hides_reply_end=is_hidden,
            hides_denial=is_hidden,
        )
        if spawn := started.spawn:
            # A child that is held here costs nothing and can be refused. Once started, it can only be kept waiting.
            events = [started, spawn.requested(thread, now)]
            answer = partial(_answer_spawn, tool_call.arguments)
            return HookCall(thread, events, make_ticket(spawn.id, "spawn"), answer=answer, chooses_model=True)
        ticket = make_ticket(thread, step_of(started, tree), revives=self._addressee(payload, tree))
        tagged_input = None
        if tool_call.command and not self._claim(tool_call.command, thread, tree):
            tagged_input = payload.tool_input | {"command": commands.tag(tool_call.command, thread)}
            started = replace(started, tagged=True)
        return HookCall(
            thread, [started], ticket, answer=partial(_answer_tool, tagged_input), tool_call=tool_call, cwd=payload.cwd
        )

    def _claim(self, command: str, thread: str, tree: Tree) -> bool:
        """Notes that a thread runs a command without a tag. Returns False if another thread already does."""
        runner = tree.threads.get(self._runners.get(command, thread))
        calls = runner.calls.values() if runner and runner.id != thread else []
        if any(call.command == command and commands.may_be_running(call) for call in calls):
            return False
        self._runners[command] = thread
        if len(self._runners) > _MAX_REMEMBERED_COMMANDS:
            del self._runners[next(iter(self._runners))]
        return True

    def _addressee(self, payload: HookPayload, tree: Tree) -> str | None:
        if payload.tool_name != "SendMessage":
            return None
        name = text_at(payload.tool_input, "to")
        return name if name in tree.threads else self._named.get(name, name)

    def _answer_unlogged(self, thread: str, encode: Callable[[HookAnswer], bytes], answer: HookAnswer) -> bytes:
        if answer.refusal and answer.refusal.final:
            self._stopped[thread] = answer.refusal
        return encode(answer)


def _describe(payload: HookPayload, tree: Tree, mode: SessionMode, now: float) -> ev.ThreadDescribed:
    """Until a thread has had a reply, it is taken to call the provider that its session does."""
    known = tree.threads.get(payload.thread)
    session = tree.threads.get(payload.session_id)
    likely_provider = session.provider if session and session.tokens.total else mode.likely_provider
    window = payload.context_window.get("context_window_size") if isinstance(payload.context_window, dict) else None
    return ev.ThreadDescribed(
        payload.thread,
        now,
        context_window=as_count(window) or None,
        root=payload.session_id if payload.agent_id else None,
        provider=mode.provider,
        likely_provider=None if known and known.tokens.total else likely_provider,
        default_provider=providers.DEFAULT,
    )


def _transcript(payload: HookPayload) -> Path | None:
    if not payload.transcript_path:
        return None
    path = Path(payload.transcript_path)
    return transcripts.child_path(path, payload.agent_id) if payload.agent_id else path


def _max_hold_s(payload: HookPayload, known: Thread | None, mode: SessionMode, attached_at: float | None) -> float:
    """Says how long a model request may be held. A child that began before the attach has the default time-out."""
    timeout_s: float = HOOK_TIMEOUT_S
    if payload.agent_id:
        began_after_attach = attached_at is not None and (known is None or known.born > attached_at)
        timeout_s = min(timeout_s, mode.stall_timeout_s if began_after_attach else DEFAULT_STALL_TIMEOUT_S)
    return max(timeout_s - hook_payload.DEADLINE_MARGIN_S, timeout_s / 2)


def _stop_fields(refusal: Refused, suffix: str = "") -> dict[str, object]:
    return {"continue": False, "stopReason": refusal.reason + suffix} if refusal.final else {}


def _answer_tool(tagged_input: dict[str, object] | None, answer: HookAnswer) -> bytes:
    """A new input comes with no decision, so Claude Code applies its own permission rules to it."""
    if refusal := answer.refusal:
        # `continue: false` alone would still run the tool.
        return hook_payload.denial(refusal.reason, _stop_fields(refusal))
    return hook_payload.answer("PreToolUse", updatedInput=tagged_input) if tagged_input else b""


def _answer_spawn(given: dict[str, object], answer: HookAnswer) -> bytes:
    return _answer_tool(given | {"model": answer.child_model} if answer.child_model else None, answer)


def _answer_request(event: str, answer: HookAnswer) -> bytes:
    if answer.refusal and event == "UserPromptSubmit":
        # This is read by the person who typed the prompt, and by no model.
        return hook_payload.answer(event, _stop_fields(answer.refusal, ": `tower orders` lists the kill"))
    if answer.refusal:
        return hook_payload.answer(event, _stop_fields(answer.refusal))
    return _answer_with_note(event, answer)


def _answer_with_note(event: str, answer: HookAnswer) -> bytes:
    """At a stop this keeps the turn going, as a block would. A block would give the model its text twice."""
    return hook_payload.answer(event, additionalContext=answer.note) if answer.note else b""


def _answer_reply(answer: HookAnswer) -> bytes:
    return json.dumps({"prompt": answer.note}).encode() if answer.note else b""
