"""This module translates Claude Code's PermissionRequest hook, which covers its questions and plans too.

The main thread's dialog is open while the hook is held, and either can answer. A child's dialog opens only after the
hook has ended. So tower's mod, where it is loaded, lets that hook go and makes a second call beside the dialog.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

from msgspec.structs import replace

from tower.core import events as ev
from tower.core.answers import ALWAYS, ONCE, REJECT, OperatorAnswer, Permission
from tower.core.text import line
from tower.core.thread import Thread
from tower.runtimes.base import HookCall, OwnDialog, PromptCall
from tower.runtimes.claude import commands, tools
from tower.runtimes.claude.modes import SessionMode
from tower.runtimes.common import hook_payload, permissions
from tower.runtimes.common.hook_payload import HookPayload
from tower.runtimes.common.records import text_at
from tower.runtimes.common.tool_call import ToolCall

_QUESTION_TOOL = "AskUserQuestion"
_PLAN_TOOL = "ExitPlanMode"


def translate(payload: HookPayload, thread: Thread | None, mode: SessionMode, now: float) -> HookCall:
    given = payload.tool_input if isinstance(payload.tool_input, dict) else {}
    if command := text_at(given, "command"):
        given = given | {"command": commands.untagged(command)}
    tool_call = tools.describe(payload.tool_name, given)
    question = _question(payload, tool_call, thread, now)
    if mode.is_headless:
        # Nobody is asked here. To hold the hook would stall a script, and to allow would widen its permissions.
        return HookCall(payload.thread, [replace(question, prompts=())])
    prompt = PromptCall(
        question,
        _own_dialog(payload),
        partial(_encode, payload),
        tool_call if tool_call.role != "ask" else None,
        partial(_permission, payload, tool_call) if payload.tool_name != _QUESTION_TOOL else None,
        outlives_dialog=payload.agent_id is None,
    )
    return HookCall(payload.thread, [], prompt=prompt)


def _own_dialog(payload: HookPayload) -> OwnDialog:
    if payload.agent_id is None or payload.tower_mod == "beside_dialog":
        return "open"
    return "later" if payload.tower_mod else "hidden"


def _question(payload: HookPayload, tool_call: ToolCall, thread: Thread | None, now: float) -> ev.QuestionAsked:
    """The payload does not name the call that needs permission, so this looks for one like it."""
    alike = [call for call in thread.open_calls() if call.summary == tool_call.summary] if thread else []
    same = [call for call in alike if call.fingerprint == tool_call.fingerprint] or alike
    call_id = same[0].id if same else None
    if tool_call.role != "ask":
        return permissions.approval(payload.thread, now, tool_call.summary, call_id)
    if payload.tool_name == _PLAN_TOOL:
        prompts: tuple[ev.Prompt, ...] = (ev.Prompt(tool_call.summary, (ONCE, REJECT)),)
    else:
        prompts = permissions.prompts_of(tool_call.arguments.get("questions"))
    return ev.QuestionAsked(payload.thread, now, tool_call.summary, call_id, prompts=prompts)


def _permission(payload: HookPayload, tool_call: ToolCall) -> Permission:
    if payload.tool_name == _PLAN_TOOL:
        return Permission("Leave plan mode and carry out this plan", text_at(tool_call.arguments, "plan"))
    rules = [words for _, words in _session_rules(payload)]
    always = f"{' and '.join(rules)}, for the rest of the session" if rules else permissions.SAME_CALL
    return permissions.describe(tool_call, payload.cwd or "", always=line(always, 1000))


def _session_rules(payload: HookPayload) -> Iterator[tuple[dict[str, Any], str]]:
    """Yields each rule that the dialog would offer, and its words. Tower's rules last for one session, in no file."""
    suggestions = payload.permission_suggestions
    for suggestion in suggestions if isinstance(suggestions, list) else []:
        match suggestion:
            case {"type": "addRules", "behavior": "allow", "rules": list(rules)}:
                words = ", ".join(map(_rule_words, rules))
            case {"type": "addDirectories", "directories": list(folders)}:
                words = f"access to {', '.join(map(str, folders))}"
            case {"type": "setMode", "mode": "acceptEdits"}:
                words = "all edits"
            case _:
                continue
        yield suggestion | {"destination": "session"}, words


def _rule_words(rule: Any) -> str:
    tool = text_at(rule, "toolName")
    content = text_at(rule, "ruleContent")
    return f"{tool}({content})" if content else tool


def _encode(payload: HookPayload, answer: OperatorAnswer) -> bytes:
    decision: dict[str, Any] = {"behavior": "allow"}
    if answer.is_kill:
        decision = {"behavior": "deny", "message": answer.refusal, "interrupt": True}
    elif payload.tool_name == _QUESTION_TOOL:
        asked = [text_at(question, "question") for question in payload.tool_input["questions"]]
        decision["updatedInput"] = payload.tool_input | {"answers": dict(zip(asked, answer.choices, strict=True))}
    elif answer.rejects:
        decision = {"behavior": "deny", "message": answer.refusal}
    elif payload.tool_name == _PLAN_TOOL:
        # A tool that needs a person takes an `allow` only together with its input.
        decision["updatedInput"] = payload.tool_input
    elif answer.choices == (ALWAYS,):
        decision["updatedPermissions"] = [rule for rule, _ in _session_rules(payload)]
    return hook_payload.answer("PermissionRequest", decision=decision)
