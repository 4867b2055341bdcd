"""This module translates the hook calls that the plugins make. Both plugins send the same payloads."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import msgspec

from tower.core import events as ev
from tower.core.answers import OperatorAnswer, picked_options
from tower.core.text import line, prose
from tower.core.tickets import Ticket, step_of
from tower.core.tree import Tree
from tower.runtimes.base import HookAnswer, HookCall, OwnDialog, PromptCall
from tower.runtimes.common import permissions
from tower.runtimes.common.provider_errors import classify
from tower.runtimes.common.records import decode
from tower.runtimes.common.tool_call import ToolCall


class _Payload(msgspec.Struct, rename="camel"):
    """A _Payload is one hook call from a plugin.

    Its event is `model` or `tool` to ask the gate, and `returned`, `toolEnded` or `idle` to report an end.
    With `child`, the thread asks which model its new child is to use.
    With `prompt`, the thread waits for a permission, or for the answers to its `questions`.
    """

    event: str
    thread: str
    parent: str | None = None
    model: str | None = None
    provider: str | None = None
    window: int | None = None
    listens: bool = False
    """The plugin can pass a note on to the thread's model."""
    call: str = ""
    parent_call: str = ""
    tool: str = ""
    input: Any = None
    hidden: bool = False
    """The plugin will not see the end of the reply that made this tool call."""
    cwd: str | None = None
    error: str | None = None
    dialog: OwnDialog = "later"
    purpose: str = ""
    questions: Any = None


_PAYLOAD_DECODER = msgspec.json.Decoder(_Payload)


def translate(data: bytes, describe: Callable[[str, Any], ToolCall], tree: Tree, now: float) -> HookCall | None:
    """Returns None for a report on an unknown thread, or of an unknown kind. It may raise BrokenRecord."""
    payload = decode(_PAYLOAD_DECODER, data)
    thread = payload.thread
    if payload.event == "model":
        ticket = Ticket(thread, "model", now)
        return HookCall(thread, [_described(payload, now)], ticket, listens=payload.listens, answer=_answer)
    if payload.event == "tool":
        return _tool_call(payload, describe(payload.tool, payload.input), tree, now)
    if payload.event == "child":
        return HookCall(thread, [], answer=_answer, chooses_model=True) if thread in tree.threads else None
    if payload.event == "prompt":
        return HookCall(thread, [_described(payload, now)], prompt=_prompt_call(payload, describe, now))
    events = _reported_ends(payload, now)
    return HookCall(thread, events, answer=_answer) if events and thread in tree.threads else None


def _described(payload: _Payload, now: float) -> ev.ThreadDescribed:
    return ev.ThreadDescribed(
        payload.thread,
        now,
        parent=payload.parent,
        provider=payload.provider,
        model=payload.model,
        context_window=payload.window,
    )


def _tool_call(payload: _Payload, tool_call: ToolCall, tree: Tree, now: float) -> HookCall:
    thread = payload.thread
    started = tool_call.started(thread, now, payload.call)
    events = [_described(payload, now), started]
    if spawn := started.spawn:
        # The child will name its parent, so it does not have to take over the stand-in.
        ticket = Ticket(
            spawn.id,
            "spawn",
            now,
            payload.call,
            hides_reply_end=payload.hidden,
            replaces_stand_in=False,
            parent_call=payload.parent_call,
        )
        return HookCall(thread, [*events, spawn.requested(thread, now)], ticket, answer=_answer)
    ticket = Ticket(
        thread,
        step_of(started, tree),
        now,
        payload.call,
        revives=tool_call.target or None,
        hides_reply_end=payload.hidden,
        parent_call=payload.parent_call,
    )
    return HookCall(thread, events, ticket, answer=_answer, tool_call=tool_call, cwd=payload.cwd)


def _prompt_call(payload: _Payload, describe: Callable[[str, Any], ToolCall], now: float) -> PromptCall:
    call = payload.call or None
    if prompts := permissions.prompts_of(payload.questions):
        question = ev.QuestionAsked(payload.thread, now, line(prompts[0].text), call, prompts=prompts)
        return PromptCall(question, payload.dialog, partial(_encode_answer, prompts))
    tool_call = describe(payload.tool, payload.input)
    question = permissions.approval(payload.thread, now, tool_call.summary, call)
    permission = partial(permissions.describe, tool_call, payload.cwd or "", payload.purpose)
    return PromptCall(question, payload.dialog, partial(_encode_answer, question.prompts), tool_call, permission)


def answer_fields(prompts: Sequence[ev.Prompt], answer: OperatorAnswer) -> dict[str, Any]:
    """Returns the operator's answer as the plugins take it. `picked` has the options that each answer names."""
    picked = [picked_options(prompt, choice) for prompt, choice in zip(prompts, answer.choices, strict=False)]
    note = answer.refusal if answer.reason else ""
    return {"answers": answer.choices, "picked": picked, "reason": note, "final": answer.is_kill}


def _encode_answer(prompts: Sequence[ev.Prompt], answer: OperatorAnswer) -> bytes:
    return msgspec.json.encode(answer_fields(prompts, answer))


def _reported_ends(payload: _Payload, now: float) -> list[ev.Event]:
    thread = payload.thread
    match payload.event:
        case "returned" if payload.error:
            retried = ev.RequestRetried(thread, now, prose(payload.error), classify(payload.error))
            return [retried, ev.RequestReturned(thread, now)]
        case "returned":
            return [ev.RequestReturned(thread, now)]
        case "toolEnded":
            return [ev.ToolEnded(thread, now, payload.call)]
        case "idle":
            # A turn can stop without a trace in the log, as when a permission is rejected.
            return [ev.TurnYielded(thread, now), ev.EndReported(thread, now, "", "done")]
    return []


def _answer(answer: HookAnswer) -> bytes:
    if refusal := answer.refusal:
        return msgspec.json.encode({"refusal": refusal.reason, "final": refusal.final, "advice": refusal.advice})
    if answer.child_model:
        return msgspec.json.encode({"model": answer.child_model})
    return msgspec.json.encode({"note": answer.note}) if answer.note else b""
