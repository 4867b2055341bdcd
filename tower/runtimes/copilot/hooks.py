"""This module translates Copilot's hook calls into events and tickets.

A request follows a prompt, a failed request, and the return of a reply's last tool call, so those hooks ask for the
model. Only a prompt's hook can end a thread. At any other a killed thread is held, until the extension cancels it.
"""

import json
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tower.core import events as ev
from tower.core.answers import OperatorAnswer
from tower.core.text import prose
from tower.core.thread import Thread
from tower.core.tickets import Ticket, step_of
from tower.core.tree import Tree
from tower.runtimes.base import HookAnswer, HookCall, PromptCall
from tower.runtimes.common import permissions
from tower.runtimes.common.hook_payload import MAX_HOLD_S, has_operator_message
from tower.runtimes.common.provider_errors import classify
from tower.runtimes.common.records import decode, text_at
from tower.runtimes.copilot import sessions, tools
from tower.runtimes.copilot.launch import Launch
from tower.runtimes.copilot.steps import OpenCall, StepTracker

EVENTS = (
    "userPromptSubmitted", "preToolUse", "permissionRequest", "postToolUse", "postToolUseFailure", "errorOccurred",
    "agentStop", "subagentStop",
)  # fmt: skip
_MAX_REMEMBERED_THREADS = 10_000
_OF_ONE_MODEL = ("reasoning_effort", "context_tier")


class CopilotPayload(msgspec.Struct):
    """A CopilotPayload is the JSON object on a hook's standard input. Each event fills only some of the fields."""

    sessionId: str
    """In a child this is the child's id at some events, and the root's at others."""
    agentId: str | None = None
    parentAgentId: str | None = None
    cwd: str | None = None
    hookName: str = ""
    prompt: str | None = None
    toolName: str | None = None
    toolArgs: Any = None
    toolInput: Any = None
    toolResult: Any = None
    error: Any = None
    errorContext: str | None = None
    recoverable: bool = False
    stopReason: str | None = None
    agentName: str | None = None

    @property
    def thread(self) -> str:
        return self.agentId or self.sessionId

    @property
    def event(self) -> str:
        """Only one event names itself, so the others are known by their fields."""
        if self.hookName:
            return self.hookName
        if self.toolName is not None:
            return "preToolUse" if self.toolResult is None and self.error is None else "postToolUse"
        if self.errorContext is not None:
            return "errorOccurred"
        if self.stopReason is not None:
            return "agentStop" if self.agentName is None else "subagentStop"
        return "" if self.prompt is None else "userPromptSubmitted"

    @property
    def command(self) -> str | None:
        """This is the command that a permissionRequest is for."""
        return text_at(self.toolInput, "command") or None


_PAYLOAD = msgspec.json.Decoder(CopilotPayload)


def read(data: bytes) -> CopilotPayload:
    return decode(_PAYLOAD, data)


class HookedThread(Struct):
    """A HookedThread is what the translator remembers of a thread from one hook to the next."""

    session: str
    launch: Launch
    steps: StepTracker
    will_be_asked: bool = False
    """Copilot will ask its user about the call of the permissionRequest that is being translated."""


class CopilotHookTranslator:
    """A CopilotHookTranslator turns the payload of each Copilot hook into a HookCall."""

    def __init__(self, unknown_launch: Launch) -> None:
        self._unknown_launch = unknown_launch
        self._threads: dict[str, HookedThread] = {}

    def knows(self, thread: str | None) -> bool:
        return thread in self._threads

    def remember(self, payload: CopilotPayload, tree: Tree, now: float) -> HookedThread:
        """Returns the caller's entry, and forgets the one that has gone unused for longest if there are many."""
        caller = self._threads.pop(payload.thread, None) or self._new_entry(payload, tree, now)
        self._threads[payload.thread] = caller
        if len(self._threads) > _MAX_REMEMBERED_THREADS:
            del self._threads[next(iter(self._threads))]
        return caller

    def _new_entry(self, payload: CopilotPayload, tree: Tree, now: float) -> HookedThread:
        steps = StepTracker(payload.thread, now)
        if parent := self._threads.get(payload.parentAgentId or ""):
            return HookedThread(parent.session, parent.launch, steps)
        above = payload.parentAgentId or payload.sessionId
        session = tree.session(tree.threads[above]).id if above in tree.threads else above
        return HookedThread(session, self._unknown_launch, steps)

    def translate(self, payload: CopilotPayload, tree: Tree, now: float) -> HookCall | None:
        if not payload.event:
            return None
        caller = self.remember(payload, tree, now)
        call = self._call(payload, caller, tree, now)
        if call is None:
            return None
        known = tree.threads.get(payload.thread)
        parent = tree.threads.get(payload.parentAgentId or "")
        likely_provider = parent.provider if parent and parent.provider else caller.launch.provider
        described = ev.ThreadDescribed(
            payload.thread,
            now,
            parent=payload.parentAgentId,
            cwd=None if known and known.cwd else payload.cwd,
            likely_provider=likely_provider,
        )
        log = sessions.log_of(caller.launch.home, caller.session)
        return replace(call, events=[described, *call.events], log=log)

    def _call(self, payload: CopilotPayload, caller: HookedThread, tree: Tree, now: float) -> HookCall | None:
        thread = payload.thread
        match payload.event:
            case "userPromptSubmitted":
                return self._before_prompt(payload, caller.steps, tree.threads.get(thread), now)
            case "preToolUse":
                return _before_tool(payload, caller.steps, tree, now)
            case "permissionRequest":
                return _permission_request(payload, caller, now)
            case "postToolUse":
                return _after_tool(payload, caller.steps, tree.threads.get(thread), now)
            case "errorOccurred" if payload.errorContext == "model_call":
                return _after_failed_request(payload, now)
            case "agentStop" if payload.agentId:
                # A child's stop cannot be blocked here, but at the subagentStop that follows.
                return HookCall(thread, [ev.RequestReturned(thread, now)])
            case "agentStop" | "subagentStop":
                # A message keeps the turn going as a prompt, which passes the gate like any other.
                listens = has_operator_message(thread, tree)
                return HookCall(thread, [ev.TurnYielded(thread, now)], listens=listens, answer=_answer_stop)
        return None

    def _before_prompt(self, payload: CopilotPayload, steps: StepTracker, known: Thread | None, now: float) -> HookCall:
        thread = payload.thread
        if known and known.open_calls() and steps.has_open_calls(known):
            # The prompt only steers a turn whose tools still run, and goes with the request that follows them.
            return HookCall(thread, [])
        steps.start_request()
        events: list[ev.Event] = []
        parent = self._threads.get(payload.parentAgentId or "")
        is_first = known is None or not known.lives
        if parent and is_first and (call := parent.steps.take_spawn(payload.prompt or "")) and call.spawn:
            # The log tells apart two children that have the same task, so its word stands.
            stand_in = None if known and known.spawn_call else call.spawn.id
            label = None if known and known.label else call.spawn.label
            events.append(ev.ThreadDescribed(thread, call.asked_at, label=label, spawn_call=stand_in))
        ticket = Ticket(thread, "model", now, deadline=now + MAX_HOLD_S, is_for_prompt=True)
        return HookCall(thread, events, ticket, listens=True, answer=_answer_prompt)


def _before_tool(payload: CopilotPayload, steps: StepTracker, tree: Tree, now: float) -> HookCall:
    thread = payload.thread
    tool_call = tools.describe(payload.toolName or "", payload.toolArgs)
    call = steps.open(tool_call, tree.threads.get(thread), now)
    events: list[ev.Event] = [ev.RequestReturned(thread, now)]
    answer = partial(_answer_tool, steps, call)
    make_ticket = partial(Ticket, at=now, call=call.id, refusal_ends_thread=False)
    if call.spawn:
        # To hold one spawn would hold its siblings, so it is decided at once. The child waits at its own prompt.
        ticket = make_ticket(call.spawn.id, "spawn", deadline=now, replaces_stand_in=False)
        events.append(call.spawn.requested(thread, now))
        return HookCall(thread, events, ticket, answer=answer, chooses_model=isinstance(tool_call.arguments, dict))
    step = step_of(tool_call.started(thread, now, call.id), tree)
    ticket = make_ticket(
        thread,
        step,
        deadline=now + MAX_HOLD_S,
        revives=tool_call.target or None,
        follows_call=steps.work_before(call) if step == "tool" else "",
        may_outlast=bool(tool_call.command),
    )
    return HookCall(thread, events, ticket, answer=answer, tool_call=tool_call, cwd=payload.cwd)


def _permission_request(payload: CopilotPayload, caller: HookedThread, now: float) -> HookCall | None:
    call = caller.steps.needing_permission(payload.command, text_at(payload.toolInput, "file_path"))
    if call is None or not caller.will_be_asked:
        return None
    prompt = PromptCall(
        permissions.approval(payload.thread, now, call.tool_call.summary, call.id),
        "absent" if caller.launch.is_headless else "hidden",
        partial(_answer_permission, caller.steps, call),
        call.tool_call,
        partial(permissions.describe, call.tool_call, payload.cwd or ""),
    )
    return HookCall(payload.thread, [], prompt=prompt)


def _after_tool(payload: CopilotPayload, steps: StepTracker, known: Thread | None, now: float) -> HookCall:
    thread = payload.thread
    tool_call = tools.describe(payload.toolName or "", payload.toolArgs)
    call = steps.close(tool_call)
    events: list[ev.Event] = []
    if call and not (tool_call.command and _goes_on(payload)):
        events.append(ev.ToolEnded(thread, now, call.id))
    if call and payload.error is not None:
        steps.refuse(call)
    if steps.has_open_calls(known):
        return HookCall(thread, events, listens=True, answer=_answer_with_note)
    steps.start_request()
    return HookCall(thread, events, _request_ticket(thread, now), listens=True, answer=_answer_with_note)


def _goes_on(payload: CopilotPayload) -> bool:
    """A command is left running in the background when the call asks for that, or after half a minute."""
    return payload.error is None and "completed with exit code" not in text_at(payload.toolResult, "textResultForLlm")


def _after_failed_request(payload: CopilotPayload, now: float) -> HookCall:
    thread = payload.thread
    error = prose(payload.error if isinstance(payload.error, str) else text_at(payload.error, "message"))
    events: list[ev.Event] = [ev.RequestRetried(thread, now, error, classify(error)), ev.RequestReturned(thread, now)]
    return HookCall(thread, events, _request_ticket(thread, now) if payload.recoverable else None)


def _request_ticket(thread: str, now: float) -> Ticket:
    return Ticket(thread, "model", now, refusable=False, deadline=now + MAX_HOLD_S)


def _encode(**fields: object) -> bytes:
    return json.dumps(fields).encode()


def _answer_prompt(answer: HookAnswer) -> bytes:
    return _encode(decision="block", reason=answer.refusal.reason) if answer.refusal else _answer_with_note(answer)


def _answer_with_note(answer: HookAnswer) -> bytes:
    return _encode(additionalContext=answer.note) if answer.note else b""


def _answer_stop(answer: HookAnswer) -> bytes:
    return _encode(decision="block", reason=answer.note) if answer.note else b""


def _answer_tool(steps: StepTracker, call: OpenCall, answer: HookAnswer) -> bytes:
    """A new input comes with no decision, so Copilot applies its own permission rules to it."""
    if answer.refusal:
        steps.refuse(call)
        return _encode(permissionDecision="deny", permissionDecisionReason=answer.refusal.reason)
    if not answer.child_model:
        return b""
    # The parent chose these for another model, which may be the only one to offer them.
    kept = {name: value for name, value in call.tool_call.arguments.items() if name not in _OF_ONE_MODEL}
    return _encode(modifiedArgs=kept | {"model": answer.child_model})


def _answer_permission(steps: StepTracker, call: OpenCall, answer: OperatorAnswer) -> bytes:
    if not answer.rejects:
        return _encode(behavior="allow")
    steps.refuse(call)
    return _encode(behavior="deny", message=answer.refusal, interrupt=answer.is_kill)
