"""What Codex's tool calls mean, for logs and hooks alike."""

import json
import os
import re
from typing import Any, NamedTuple

from tower.core import events as ev
from tower.core.conflicts import checksums
from tower.core.text import line, listing
from tower.runtimes import shell
from tower.runtimes.codex.records import Change
from tower.runtimes.records import loose, text_at

_SHELLS = frozenset({"Bash", "exec_command", "shell", "shell_command", "local_shell", "container.exec"})
_PATCHED = re.compile(r"\*\*\* (?:Add|Update|Delete) File: (.+?)(?:\\n|\n|$)")
_SCRIPTED_COMMAND = re.compile(r"""\bcmd["']?\s*:\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')""")
_SCRIPTED_TOOL = re.compile(r"\btools\.(\w+)")


class Use(NamedTuple):
    summary: str
    role: ev.Role = "work"
    command: str | None = None
    workdir: str = ""
    target: str = ""
    """The agent that the call sends work to."""


def describe(name: str, given: Any) -> Use:
    """Hooks put a namespace in front of a tool's name, so agent tools are matched by their ending."""
    if name == "exec" and isinstance(given, str):
        return _script(given)
    if name == "apply_patch":
        return _patch(given if isinstance(given, str) else text_at(given, "command", "input"))
    fields = loose(given) if isinstance(given, str) else given if isinstance(given, dict) else {}
    if name in _SHELLS:
        words = fields.get("command")
        command = shell.script_of([str(word) for word in words]) if isinstance(words, list) else ""
        command = command or text_at(fields, "cmd", "command")
        return Use(line(command), command=command, workdir=text_at(fields, "workdir", "working_directory"))
    # A parent that polls its children with list_agents is waiting for them too.
    if name.endswith(("wait_agent", "list_agents")) or (name == "wait" and "ids" in fields):
        return Use("wait for children", "wait")
    if name.endswith("spawn_agent"):
        return Use(line(f"spawn {text_at(fields, 'task_name', 'message')}", 80))
    if name.endswith("request_user_input"):
        questions = fields.get("questions")
        asked = text_at(questions[0], "question") if isinstance(questions, list) and questions else ""
        return Use(line(asked) or "a question for you", "ask")
    target = text_at(fields, "target", "id")
    revives = name.endswith(("followup_task", "send_input", "resume_agent"))
    return Use(line(f"{name} {target or text_at(fields, 'path', 'query')}"), target=target if revives else "")


def _patch(text: str) -> Use:
    return Use(line(f"patch {listing([os.path.basename(path) for path in _PATCHED.findall(text)])}"))


def _script(code: str) -> Use:
    """In code mode the logged call is JavaScript. Its first recognisable step stands for it."""
    if found := _SCRIPTED_COMMAND.search(code):
        try:
            command = json.loads(found.group(1))
        except ValueError:
            command = found.group(1)[1:-1]
        return Use(line(command), command=command)
    if "*** Begin Patch" in code:
        return _patch(code)
    called = _SCRIPTED_TOOL.search(code)
    return describe(called.group(1), {}) if called else Use("script")


def writes(thread: str, at: float, changes: dict[str, Change], cwd: str) -> list[ev.Event]:
    found: list[ev.Event] = []
    for name, change in changes.items():
        path = os.path.join(cwd, name)
        if change.type == "add":
            # Replacing a file that exists is logged as `add` too.
            content = checksums((change.content or "").splitlines())
            found.append(ev.FileWritten(thread, at, path, whole=True, added=content, kept=content))
        elif change.type == "delete":
            found.append(ev.FileWritten(thread, at, path, whole=True, kept=frozenset()))
        else:
            diff = (change.unified_diff or "").splitlines()
            plus, minus = (checksums(text[1:] for text in diff if text.startswith(sign)) for sign in "+-")
            found.append(ev.FileWritten(thread, at, path, added=plus - minus, removed=minus - plus))
            if change.move_path:
                found.append(ev.FileWritten(thread, at, os.path.join(cwd, change.move_path), True, added=plus - minus))
    return found
