"""Claude Code's hook calls as events and tickets.

No hook marks a model request. One follows each prompt, each start of a child and each batch of tools, so those
ask for the model; the reply's own line in the log gives the slot back.
"""

from functools import partial
from pathlib import Path

from msgspec.structs import replace

from tower.core import events as ev
from tower.core.thread import Thread
from tower.core.tickets import Refused, Ticket, step_of
from tower.core.tree import Tree
from tower.runtimes.base import HookCall
from tower.runtimes.claude import commands, tools, transcripts
from tower.runtimes.common import hookwire
from tower.runtimes.common.hookfile import TIMEOUT
from tower.runtimes.common.hookwire import Payload
from tower.runtimes.common.records import text_at

EVENTS = (
    "UserPromptSubmit", "SubagentStart", "PreToolUse", "PermissionRequest", "PostToolUse", "PostToolUseFailure",
    "PostToolBatch", "SubagentStop", "Stop", "StopFailure",
)  # fmt: skip

STALL = 600.0
"""By default a child that waits this long before a model request is failed as stalled."""


def translate(
    payload: Payload, tree: Tree, stall: float, raised_at: float | None, interactive: bool, now: float
) -> HookCall | None:
    """`stall` is the configured time-out, which only children spawned after `raised_at` have.

    The `interactive` main thread logs a reply only once one of its tools has got under way.
    """
    name, thread = payload.hook_event_name, payload.thread
    known = tree.threads.get(thread)
    if payload.agent_id and known is None and name in ("SubagentStop", "StopFailure"):
        # Side calls, such as prompt suggestions, end like children but never start like them.
        return None
    log = Path(payload.transcript_path) if payload.transcript_path else None
    if log and payload.agent_id:
        log = transcripts.child_path(log, payload.agent_id)
    root = payload.session_id if payload.agent_id else None
    about = ev.ThreadDescribed(thread, now, root=root, provider=transcripts.PROVIDER)
    call = partial(HookCall, thread, log=log)
    raised = raised_at is not None and (known is None or known.born > raised_at)
    patience = min(stall if raised else STALL, TIMEOUT) if payload.agent_id else TIMEOUT
    model = partial(Ticket, thread, "model", now, deadline=now + max(patience - hookwire.MARGIN, patience / 2))
    match name:
        case "UserPromptSubmit" | "PostToolBatch":
            events = [about, ev.QuestionAnswered(thread, now)]
            return call(events, model(), listens=True, answer=partial(_before_request, name))
        case "SubagentStart":
            # A workflow starts its agents itself, with no spawn call.
            spawned = [] if payload.agent_type == "workflow-subagent" else [ev.SpawnStarted(thread, now, root or "")]
            return call([about, *spawned], model(refusable=False))
        case "PreToolUse":
            return _before_tool(payload, about, log, tree, interactive, now)
        case "PermissionRequest":
            return call([about, _question(payload, known, now)])
        case "PostToolUse" | "PostToolUseFailure":
            return call([about, ev.ToolEnded(thread, now, payload.tool_use_id)])
        case "SubagentStop" | "Stop" | "StopFailure":
            return call([about, ev.TurnYielded(thread, now)])
    return None


def _before_tool(
    payload: Payload, about: ev.Event, log: Path | None, tree: Tree, interactive: bool, now: float
) -> HookCall:
    thread, name, given = payload.thread, payload.tool_use_id, payload.tool_input
    use = tools.describe(payload.tool_name, given)
    started = use.started(thread, now, name, stand_in=name)
    ticket = partial(Ticket, at=now, call=name, deadline=now + hookwire.LONGEST_HOLD, hides_reply_end=interactive)
    if spawn := started.spawn:
        # Held here, a child costs nothing and can be refused. Once started it can only be let go or kept waiting.
        events = [about, started, spawn.requested(thread, now)]
        return HookCall(thread, events, ticket(spawn.id, "spawn"), log, answer=partial(_answer_tool, None))
    revives = _addressee(text_at(given, "to"), tree, payload.session_id) if payload.tool_name == "SendMessage" else None
    asked = ticket(thread, step_of(started, tree), revives=revives)
    tagged = None
    if started.command and commands.has_twin(started.command, thread, payload.session_id, tree):
        tagged, started = given | {"command": commands.tag(started.command, thread)}, replace(started, tagged=True)
    return HookCall(
        thread, [about, started], asked, log, answer=partial(_answer_tool, tagged), use=use, cwd=payload.cwd
    )


def _addressee(name: str, tree: Tree, session: str) -> str | None:
    if name in tree.threads or session not in tree.threads:
        return name
    named = [thread.id for thread in tree.subtree(tree.threads[session]) if thread.label == name]
    return named[-1] if named else None


def _question(payload: Payload, thread: Thread | None, now: float) -> ev.QuestionAsked:
    """The payload does not name the call, so it is found by what it does."""
    asked = tools.describe(payload.tool_name, payload.tool_input)
    call = next((call.id for call in (thread.open_calls() if thread else ()) if call.summary == asked.summary), None)
    text = asked.summary if asked.role == "ask" else f"approve `{asked.summary}`?"
    return ev.QuestionAsked(payload.thread, now, text, call)


def _stop(refusal: Refused) -> dict[str, object]:
    return {"continue": False, "stopReason": refusal.reason} if refusal.final else {}


def _answer_tool(tagged: dict[str, object] | None, refusal: Refused | None, note: str) -> bytes:
    if refusal:
        # `continue: false` alone would still run the tool.
        return hookwire.denial(refusal.reason, _stop(refusal))
    return hookwire.answer("PreToolUse", updatedInput=tagged) if tagged else b""


def _before_request(event: str, refusal: Refused | None, note: str) -> bytes:
    if refusal and event == "UserPromptSubmit":
        # This is read by the person who typed the prompt, and by no model.
        return hookwire.answer(
            event, _stop(replace(refusal, reason=f"{refusal.reason}: `tower orders` lists the kill"))
        )
    if refusal:
        return hookwire.answer(event, _stop(refusal))
    return hookwire.answer(event, additionalContext=note) if note else b""
