"""This module translates what a program sends to the gate. A message is a line of its journal, with a few more keys."""

from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from tower.core import events as ev
from tower.core.text import line
from tower.core.tickets import KILLED, Step, Ticket, step_of
from tower.core.tree import Tree
from tower.journals import reader
from tower.journals.journal import JournalEntry
from tower.runtimes.base import HookAnswer, HookCall
from tower.runtimes.common.records import decode
from tower.runtimes.common.tool_call import ToolCall

ASKS = frozenset({"thread", "request", "tool", "task", "step"})
"""Messages of these types ask for a step."""
ENDS = frozenset({"end", "request_end", "tool_end", "step_end"})
"""These end a step, or withdraw the ask for it."""
REPORTS = ENDS | {"retry", "idle"}


class GateMessage(JournalEntry):
    """A GateMessage is one line that a program sends to the daemon."""

    id: int | None = None
    """The answer repeats this number."""
    log: str = ""
    running: bool = False
    """The step began before this connection did, so it is counted and not decided."""
    unlogged: bool = False
    """The line could not be written to the journal, and is to be read in its place."""

    @property
    def path(self) -> Path | None:
        return Path(self.log) if self.log else None


MESSAGE_DECODER = msgspec.json.Decoder(GateMessage)


def translate(message: GateMessage, runtime: str, tree: Tree, now: float) -> HookCall | None:
    """Returns None for a report on a thread that is not known."""
    if message.type in ASKS:
        return _ask(message, runtime, tree, now)
    events = _reported(message, now)
    return HookCall(message.thread, events, log=message.path) if events and message.thread in tree.threads else None


def _ask(message: GateMessage, runtime: str, tree: Tree, now: float) -> HookCall:
    thread = message.thread
    known = tree.threads.get(thread)
    events: list[ev.Event] = []
    if message.type in ("request", "tool") and not (known and known.is_program):
        events.append(ev.ThreadDescribed(thread, now, is_program=True))
    tool_call = None
    step: Step
    match message.type:
        case "thread":
            step = "spawn"
            events = [replace(reader.thread_described(message, runtime), at=now)]
            if message.running:
                events.append(ev.TurnStarted(thread, now))
        case "request":
            step = "model"
            if not known or (known.provider or "", known.model or "") != (message.provider, message.model):
                events.append(reader.model_described(message, now))
        case "tool":
            tool_call = reader.tool_call_of(message)
            started = tool_call.started(thread, now, message.call)
            step = step_of(started, tree)
            events.append(started)
        case _:
            step = "spawn" if message.type == "task" else "wait" if message.waits else "tool"
            tool_call = ToolCall(line(message.text), command=message.text) if message.text else None
            events = [ev.ThreadDescribed(thread, now, parent=message.parent), ev.HookCalled(message.parent, now)]
    ticket = Ticket(
        thread,
        step,
        now,
        thread if step == "spawn" else message.call,
        replaces_stand_in=False,
        parent_call=message.within,
        has_begun=message.running,
        provider=line(message.provider),
        model=line(message.model),
    )
    return HookCall(
        thread,
        events,
        ticket,
        message.path,
        listens=step == "model" and not message.running,
        tool_call=tool_call,
        cwd=message.cwd,
        chooses_model=message.type == "thread" and bool(message.parent),
    )


def _reported(message: GateMessage, now: float) -> list[ev.Event]:
    thread = message.thread
    match message.type:
        case "retry":
            return [reader.model_described(message, now), reader.retried(message, now)]
        case "request_end":
            return [ev.RequestReturned(thread, now, message.call)]
        case "tool_end" | "step_end":
            return [reader.tool_ended(message, now)]
        case "idle":
            return [ev.EndReported(thread, now, "", "done", if_gone=True)]
        case "end":
            return [ev.TurnYielded(thread, now), ev.EndReported(thread, now, "", message.outcome)]
    return []


def reply_to(number: int, answer: HookAnswer) -> dict[str, object]:
    if refusal := answer.refusal:
        if refusal.reason.startswith(KILLED):
            return {"id": number, "killed": kill_words(refusal.advice)}
        return {"id": number, "refused": refusal.reason}
    directions = {"message": answer.note, "model": answer.child_model}
    return {"id": number, **{name: words for name, words in directions.items() if words}}


def kill_words(advice: str) -> str:
    return f"{KILLED}. {advice}" if advice else KILLED


# A `tower run` that began before an upgrade still calls the hook client, once for each step.


class _PlanHook(msgspec.Struct):
    """A _PlanHook is the payload of such a call. Without a step it says that the task's last step is over."""

    log: str
    plan: str
    task: str
    step: Literal["spawn", "tool", "wait"] | None
    call: str = ""
    command: str = ""
    cwd: str = ""


_PLAN_HOOK_DECODER = msgspec.json.Decoder(_PlanHook)


def from_plan_hook(payload: bytes) -> GateMessage:
    hook = decode(_PLAN_HOOK_DECODER, payload)
    kind = {None: "step_end", "spawn": "task"}.get(hook.step, "step")
    return GateMessage(
        kind, hook.task, text=hook.command, cwd=hook.cwd, call=hook.call, waits=hook.step == "wait", parent=hook.plan,
        log=hook.log,
    )  # fmt: skip


def answer_plan_hook(answer: HookAnswer) -> bytes:
    return answer.refusal.reason.encode() if answer.refusal else b""
