"""This module says what Codex's tool calls mean, for logs and hooks alike."""

import json
import os
import re
from typing import Any

from tower.core import events as ev
from tower.core.text import line
from tower.runtimes.codex.records import Change
from tower.runtimes.common import shell, writes
from tower.runtimes.common.records import first_question, loose, text_at
from tower.runtimes.common.tool_call import ToolCall, patch_call, spawn_call, with_fingerprint

_SHELL_TOOLS = frozenset({"Bash", "exec_command", "shell", "shell_command", "local_shell", "container.exec"})
_READ_ONLY_TOOLS = (
    "update_plan", "view_image", "web_search", "read_file", "list_dir", "grep_files", "tool_search",
    "wait", "send_message", "followup_task", "send_input", "resume_agent", "close_agent", "interrupt_agent",
)  # fmt: skip
_SCRIPTED_COMMAND = re.compile(r"""\bcmd["']?\s*:\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')""")
_SCRIPTED_TOOL = re.compile(r"\btools\.(\w+)")


@with_fingerprint
def describe(name: str, given: Any) -> ToolCall:
    """Hooks put a namespace in front of a tool's name, so agent tools are matched by their ending."""
    if name == "exec" and isinstance(given, str):
        return _script(given)
    if name == "apply_patch":
        return patch_call(given if isinstance(given, str) else text_at(given, "command", "input"))
    fields = _arguments(given)
    if name in _SHELL_TOOLS:
        words = fields.get("command")
        command = shell.script_of([str(word) for word in words]) if isinstance(words, list) else ""
        command = command or text_at(fields, "cmd", "command")
        if "*** Begin Patch" in command and command.lstrip().startswith("apply_patch"):
            return patch_call(command)
        return ToolCall(line(command), command=command, workdir=text_at(fields, "workdir", "working_directory"))
    if name == "write_stdin":
        # What is typed into a running shell is a command too. Without text, the call only polls for output.
        typed = text_at(fields, "chars").strip()
        return ToolCall(line(typed), command=typed) if typed else ToolCall(name, tool_class="read")
    # A parent that polls its children with list_agents is waiting for them too.
    if name.endswith(("wait_agent", "list_agents")) or (name == "wait" and "ids" in fields):
        return ToolCall("wait for children", "wait")
    if name.endswith("spawn_agent"):
        return spawn_call(text_at(fields, "task_name", "message"), "")
    if name.endswith("request_user_input"):
        return ToolCall(first_question(fields), "ask")
    target = text_at(fields, "target", "id")
    revives = name.endswith(("followup_task", "send_input", "resume_agent"))
    summary = line(f"{name} {target or text_at(fields, 'path', 'query')}")
    return ToolCall(
        summary, target=target if revives else "", tool_class="read" if name.endswith(_READ_ONLY_TOOLS) else "shared"
    )


def _arguments(given: Any) -> dict[str, Any]:
    """A rollout has a call's arguments as JSON text, and a hook has them as an object."""
    if isinstance(given, str):
        return loose(given)
    return given if isinstance(given, dict) else {}


def _script(code: str) -> ToolCall:
    """Describes a call in code mode, which is JavaScript, by its first recognisable step."""
    if found := _SCRIPTED_COMMAND.search(code):
        try:
            command = json.loads(found.group(1))
        except ValueError:
            command = found.group(1)[1:-1]
        return ToolCall(line(command), command=command)
    if "*** Begin Patch" in code:
        return patch_call(code)
    called = _SCRIPTED_TOOL.search(code)
    return describe(called.group(1), {}) if called else ToolCall("script")


def file_events(thread: str, at: float, changes: dict[str, Change], cwd: str) -> list[ev.Event]:
    found: list[ev.Event] = []
    for name, change in changes.items():
        path = os.path.join(cwd, name)
        moved = os.path.join(cwd, change.move_path) if change.move_path else None
        if change.type in ("add", "delete"):
            # Replacing a file that exists is logged as `add` too.
            content = change.content if change.type == "add" else ""
            found.append(writes.replaced(thread, at, path, content or "", created=True))
        else:
            found += writes.patched(thread, at, path, change.unified_diff or "", moved)
    return found
