"""This module reads and answers the prompts of threads in Codex's app-server.

The server sends a pending prompt to every client that joins its thread, and takes the first answer. So the dialog
stays usable, and a call runs at most once.
"""

import json
import shlex
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from tower.core import events as ev
from tower.core.answers import ALWAYS, ONCE, REJECT, OperatorAnswer, Permission
from tower.core.text import line
from tower.core.thread import Thread
from tower.runtimes.codex import appserver
from tower.runtimes.codex.appserver import AppServerClient, ServerRequest
from tower.runtimes.common import permissions, shell
from tower.runtimes.common.records import text_at

_WAITING_FLAGS = frozenset({"waitingOnApproval", "waitingOnUserInput"})
_FLAG_LAG_S = 1.0
"""The server's flag has caught up with the hook after this long."""
_DECISIONS = {ONCE: "accept", ALWAYS: "acceptForSession", REJECT: "decline"}


class _PendingPrompt(NamedTuple):
    """A _PendingPrompt is a request of the app-server in tower's terms."""

    question: ev.QuestionAsked
    permission: Permission | None
    result: Callable[[OperatorAnswer], dict[str, Any]]


class _Sighting(NamedTuple):
    """A _Sighting is a thread's prompt, if tower can answer it, and the thread's last sign of life at that time."""

    prompt: _PendingPrompt | None
    heard_at: float


class AppServerPrompts:
    """AppServerPrompts finds the threads that wait for their user. In a rollout that looks like any running tool."""

    def __init__(self, socket: Path) -> None:
        self._socket = socket
        self._sightings: dict[str, _Sighting] = {}

    async def inspect(self, threads: list[Thread], now: float) -> list[ev.Event]:
        unsure = [thread for thread in threads if thread.direct and (thread.question or _open_call(thread))]
        earlier = self._sightings
        found: dict[str, _Sighting] = {}
        events: list[ev.Event] = []
        if unsure:
            with suppress(appserver.AppServerError):
                async with appserver.connect(self._socket) as server:
                    for thread in unsure:
                        if await _is_waiting(server, thread):
                            found[thread.id] = await _look(server, thread, earlier.get(thread.id), now)
                            events += _news(thread, found[thread.id].prompt, now)
                        elif thread.question and (thread.id in earlier or now - thread.question.at > _FLAG_LAG_S):
                            events.append(ev.QuestionAnswered(thread.id, now))
        self._sightings = found
        return events

    def permission(self, thread: Thread) -> Permission | None:
        sighting = self._sightings.get(thread.id)
        prompt = sighting.prompt if sighting else None
        is_current = prompt and thread.question and prompt.question.ref == thread.question.ref
        return prompt.permission if prompt and is_current else None

    async def answer(self, thread: Thread, ref: str, answer: OperatorAnswer) -> bool:
        with suppress(appserver.AppServerError):
            async with appserver.connect(self._socket) as server:
                request = await server.pending_request(thread.id)
                prompt = _translate(request, thread, 0) if request else None
                if request and prompt and prompt.question.ref == ref:
                    await server.respond(request, prompt.result(answer))
                    return True
        return False


async def _is_waiting(server: AppServerClient, thread: Thread) -> bool:
    answer = await server.call("thread/read", threadId=thread.id)
    return not _WAITING_FLAGS.isdisjoint(answer["thread"]["status"].get("activeFlags", ()))


async def _look(server: AppServerClient, thread: Thread, earlier: _Sighting | None, now: float) -> _Sighting:
    """A prompt can wait for hours, so the thread is joined again only if something has happened in it."""
    heard_at = thread.heard_at
    if earlier and earlier.heard_at == heard_at and thread.question and thread.question.ref:
        return earlier
    request = await server.pending_request(thread.id)
    return _Sighting(_translate(request, thread, now) if request else None, heard_at)


def _news(thread: Thread, prompt: _PendingPrompt | None, now: float) -> list[ev.Event]:
    known = thread.question
    if prompt:
        return [] if known and known.ref == prompt.question.ref else [replace(prompt.question, at=now)]
    if known and not known.ref:
        return []
    return [ev.QuestionAnswered(thread.id, now), ev.QuestionAsked(thread.id, now, f"approve `{_open_call(thread)}`?")]


def _open_call(thread: Thread) -> str:
    """Returns the summary of the thread's first open tool call, unless that only waits for children."""
    return next((call.summary for call in thread.open_calls() if call.role != "wait"), "")


def _translate(request: ServerRequest, thread: Thread, now: float) -> _PendingPrompt | None:
    """Returns None for a request that only Codex's own screen can answer, such as a form or a secret."""
    params = request.params
    call = text_at(params, "itemId") or None
    purpose = text_at(params, "reason")
    approval = partial(permissions.approval, thread.id, now, call=call)
    match request.method, params:
        case "item/commandExecution/requestApproval", _:
            command = _script(text_at(params, "command"))
            permission = Permission(_command_heading(params), command, False, purpose, permissions.SAME_CALL)
            prompt = _PendingPrompt(approval(line(command) or _open_call(thread)), permission, _decision)
        case "item/fileChange/requestApproval", _:
            # The request does not hold the patch. The hook that came before it did.
            question = approval(_open_call(thread) or "a patch")
            if thread.question and thread.question.call == call:
                question = replace(question, text=thread.question.text)
            prompt = _PendingPrompt(question, None, _decision)
        case "item/permissions/requestApproval", {"permissions": dict(wanted)}:
            text = json.dumps(wanted, indent=2, ensure_ascii=False)
            permission = Permission("Grant for this turn", text, False, purpose, "these, for the rest of the session")
            prompt = _PendingPrompt(approval("more permissions"), permission, partial(_grant, wanted))
        case "mcpServer/elicitation/request", {"_meta": {"codex_approval_kind": "mcp_tool_call", **about}}:
            text = json.dumps(about.get("tool_params"), indent=2, ensure_ascii=False)
            permission = Permission(line(text_at(params, "message")), text, always="this tool, for the session")
            prompt = _PendingPrompt(approval(_open_call(thread)), permission, _elicited)
        case "item/tool/requestUserInput", {"questions": [_, *_] as asked} if not any(map(_is_secret, asked)):
            prompts = permissions.prompts_of(asked)
            question = ev.QuestionAsked(thread.id, now, line(prompts[0].text), call, prompts=prompts)
            prompt = _PendingPrompt(question, None, partial(_user_input, asked))
        case _:
            return None
    # The server numbers its requests anew each time that it starts.
    return prompt._replace(question=replace(prompt.question, ref=f"{call or params.get('turnId')}/{request.id}"))


def _script(command: str) -> str:
    """Returns a command without the shell that Codex wraps it in."""
    with suppress(ValueError):
        words = shlex.split(command)
        if len(words) == 3 and words[1] in ("-c", "-lc") and words[0].startswith(("/bin/", "/usr/bin/")):
            return shell.script_of(words) or command
    return command


def _command_heading(params: dict[str, Any]) -> str:
    folder = text_at(params, "cwd")
    if host := text_at(params.get("networkApprovalContext"), "host"):
        return f"{permissions.run_heading(folder)}, with access to {line(host)}"
    if more := params.get("additionalPermissions"):
        return f"{permissions.run_heading(folder)}, with {json.dumps(more)}"
    return permissions.run_heading(folder, leaves_sandbox=bool(params.get("reason")))


def _is_secret(question: Any) -> bool:
    return isinstance(question, dict) and bool(question.get("isSecret"))


def _decision(answer: OperatorAnswer) -> dict[str, Any]:
    return {"decision": _DECISIONS[answer.choices[0]]}


def _grant(wanted: dict[str, Any], answer: OperatorAnswer) -> dict[str, Any]:
    granted = {} if answer.rejects else {name: value for name, value in wanted.items() if value is not None}
    return {"permissions": granted, "scope": "session" if answer.choices == (ALWAYS,) else "turn"}


def _elicited(answer: OperatorAnswer) -> dict[str, Any]:
    meta = {"persist": "session"} if answer.choices == (ALWAYS,) else None
    return {"action": "decline" if answer.rejects else "accept", "content": None, "_meta": meta}


def _user_input(asked: list[Any], answer: OperatorAnswer) -> dict[str, Any]:
    pairs = zip(asked, answer.choices, strict=True)
    return {"answers": {text_at(question, "id"): {"answers": [choice]} for question, choice in pairs}}
