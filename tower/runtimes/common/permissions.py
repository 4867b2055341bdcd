"""This module turns a tool call that waits for the user into a question, and into the text that the inbox shows."""

import difflib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from tower.core import events as ev
from tower.core.answers import ALWAYS, ONCE, REJECT, Permission
from tower.core.text import line, prose
from tower.runtimes.common.records import text_at
from tower.runtimes.common.tool_call import ToolCall
from tower.runtimes.common.transcript.entries import diff_header, proposed_diff

SAME_CALL = "this very call again, for the rest of the session"
_DESCRIPTIVE_ARGUMENTS = ("description", "justification")
_MAX_COMPARED_BYTES = 100_000
"""To compare lines takes quadratic time, so a write over a larger file is shown as its new content alone."""


def approval(
    thread: str, at: float, summary: str, call: str | None, options: tuple[str, ...] = (ONCE, ALWAYS, REJECT)
) -> ev.QuestionAsked:
    text = f"approve `{summary}`?"
    return ev.QuestionAsked(thread, at, text, call, prompts=(ev.Prompt(text, options),))


def prompts_of(questions: Any) -> tuple[ev.Prompt, ...]:
    """Reads the list of questions that a model puts to its user. All runtimes give it nearly the same shape."""
    return tuple(map(_prompt, questions)) if isinstance(questions, list) else ()


def _prompt(question: Any) -> ev.Prompt:
    fields = question if isinstance(question, dict) else {}
    options = fields["options"] if isinstance(fields.get("options"), list) else []
    return ev.Prompt(
        prose("\n\n".join(filter(None, [text_at(fields, "question"), text_at(fields, "detail")])), 100_000),
        tuple(text_at(option, "label") for option in options),
        free=True,
        descriptions=tuple(line(text_at(option, "description"), 1000) for option in options),
        multiple=bool(fields.get("multiSelect")),
    )


def identity(tool_call: ToolCall) -> str:
    """Returns a text that is equal for two calls only if they do the same. Models reword their descriptions."""
    given = tool_call.arguments
    if tool_call.command and isinstance(given, dict):
        given = {name: value for name, value in given.items() if name not in _DESCRIPTIVE_ARGUMENTS}
    return json.dumps([tool_call.tool, given], sort_keys=True)


def describe(
    tool_call: ToolCall, cwd: str, purpose: str = "", always: str = SAME_CALL, leaves_sandbox: bool = False
) -> Permission:
    """Returns the whole of what a call would do. This may read a file, so it must run off the event loop."""
    given = tool_call.arguments
    fields = given if isinstance(given, dict) else {}
    typed = tool_call.command or text_at(given, "command", "cmd")
    # A command that applies a patch can do more than that, and a patch can quote its own last line.
    is_plain_patch = typed.startswith("*** Begin Patch") and typed.count("*** End Patch") <= 1
    if tool_call.command or (tool_call.files and typed and not is_plain_patch):
        leaves_sandbox |= bool(fields.get("dangerouslyDisableSandbox") or fields.get("sandbox_permissions"))
        heading = run_heading(os.path.join(cwd, tool_call.workdir), leaves_sandbox)
        return Permission(heading, typed, False, purpose or text_at(given, "justification", "description"), always)
    writes = any(touch != "read" for _, touch in tool_call.files)
    if writes and (diff := _overwrite_diff(tool_call, cwd) or proposed_diff(given)):
        heading = "Change, at every match" if fields.get("replace_all") or fields.get("replaceAll") else "Change"
        return Permission(heading, diff, True, purpose, always)
    arguments = given if isinstance(given, str) else json.dumps(given, indent=2, ensure_ascii=False)
    return Permission(f"Call {line(tool_call.tool)}", arguments, False, purpose, always)


def run_heading(folder: str, leaves_sandbox: bool = False) -> str:
    heading = "Run"
    if folder:
        path = Path(os.path.normpath(folder))
        home = Path.home()
        heading = f"Run in {Path('~', path.relative_to(home)) if path.is_relative_to(home) else path}"
    return f"{heading}, outside the sandbox" if leaves_sandbox else heading


def _overwrite_diff(tool_call: ToolCall, cwd: str) -> str:
    """Compares a write of a whole file with what is there now, since the call does not say what would be lost."""
    content = tool_call.arguments.get("content") if isinstance(tool_call.arguments, dict) else None
    path = Path(cwd, tool_call.files[0][0])
    with suppress(OSError, ValueError):
        if not (isinstance(content, str) and path.is_file()):
            return ""
        header = diff_header(str(path), str(path))
        if max(path.stat().st_size, len(content)) > _MAX_COMPARED_BYTES:
            return "\n".join([header, "@@ replaces the whole file @@", *(f"+{new}" for new in content.splitlines())])
        hunks = difflib.unified_diff(path.read_text(errors="replace").splitlines(), content.splitlines(), lineterm="")
        return "\n".join([header, *list(hunks)[2:]])
    return ""
