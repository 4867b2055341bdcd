"""Codex's hook calls as events and tickets."""

from functools import partial
from pathlib import Path

from tower.core import events as ev
from tower.core.text import prose
from tower.core.tickets import Refused, Ticket, step_of
from tower.core.tree import Tree
from tower.runtimes.base import HookCall
from tower.runtimes.codex import tools
from tower.runtimes.common import hookwire
from tower.runtimes.common.records import text_at
from tower.runtimes.common.trouble import classify

EVENTS = ("PreModelRequest", "PostModelRequest", "PreToolUse", "PostToolUse", "PermissionRequest")


def translate(data: bytes, tree: Tree, now: float) -> HookCall | None:
    payload = hookwire.read(data)
    if payload.transcript_path is None:
        # A thread without a rollout is a side call, such as the one that makes a title.
        return None
    thread, deadline = payload.thread, now + hookwire.LONGEST_HOLD
    call = partial(HookCall, thread, log=Path(payload.transcript_path))
    use = tools.describe(payload.tool_name, payload.tool_input)
    match payload.hook_event_name:
        case "PreModelRequest":
            model = ev.ThreadDescribed(thread, now, model=payload.model if isinstance(payload.model, str) else None)
            # No answer to this hook ends a thread, so a killed one can only be kept waiting.
            ticket = Ticket(thread, "model", now, refusable=False, deadline=deadline)
            return call([model, ev.QuestionAnswered(thread, now)], ticket)
        case "PostModelRequest":
            if not payload.error:
                return call([ev.RequestReturned(thread, now)])
            error = prose(text_at(payload.error, "message") or str(payload.error))
            retried = ev.RequestRetried(thread, now, error, classify(payload.error, payload.status))
            return call([ev.RequestReturned(thread, now), retried])
        case "PreToolUse":
            started = use.started(thread, now, payload.tool_use_id)
            asked = partial(Ticket, at=now, call=payload.tool_use_id, deadline=deadline)
            if spawn := started.spawn:
                ticket = asked(spawn.id, "spawn", embodies=False, caller_waits=False)
                return call([spawn.requested(thread, now)], ticket, answer=_before_tool)
            revives = _addressee(use.target, thread, tree)
            ticket = asked(thread, step_of(started, tree), revives=revives, may_outlast=bool(use.command))
            return call([], ticket, answer=_before_tool, use=use, cwd=payload.cwd)
        case "PostToolUse":
            ended = [ev.ToolEnded(thread, now, payload.tool_use_id), ev.QuestionAnswered(thread, now)]
            return call(ended, listens=True, answer=_after_tool)
        case "PermissionRequest":
            return call([ev.QuestionAsked(thread, now, f"approve `{use.summary}`?")])
    return None


def _addressee(target: str, caller: str, tree: Tree) -> str | None:
    """Version 1 addresses an agent by its id, and version 2 by a path of task names."""
    if not target or target in tree.threads or caller not in tree.threads:
        return target or None
    found = tree.threads[caller]
    if target.startswith("/root"):
        found, target = tree.session(found), target.removeprefix("/root")
    for name in filter(None, target.split("/")):
        child = next((child for child in tree.children(found) if child.label == name), None)
        if child is None:
            return None
        found = child
    return found.id


def _before_tool(refusal: Refused | None, note: str) -> bytes:
    return hookwire.denial(refusal.reason) if refusal else b""


def _after_tool(refusal: Refused | None, note: str) -> bytes:
    return hookwire.answer("PostToolUse", additionalContext=note) if note else b""
