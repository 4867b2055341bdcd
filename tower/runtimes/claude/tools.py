"""This module says what Claude Code's tool calls mean, for logs and hooks alike."""

import os
import re
from typing import Any

from tower.core import events as ev
from tower.core.text import line
from tower.core.tickets import Touch
from tower.runtimes.common import checks, writes
from tower.runtimes.common.records import first_question, text_at
from tower.runtimes.common.tool_call import ToolCall, file_call, spawn_call, with_fingerprint

SPAWN_TOOLS = frozenset({"Agent", "Task"})
SHELL_TOOLS = frozenset({"Bash", "PowerShell", "Monitor"})
_WAIT_TOOLS = frozenset({"TaskOutput", "AgentOutputTool"})
_FILE_TOOLS: dict[str, Touch] = {
    "Read": "read", "Write": "replace", "Edit": "edit", "MultiEdit": "edit", "NotebookEdit": "edit",
}  # fmt: skip
_EXIT_CODE = re.compile(r"Exit code (\d{1,9})")
_READ_ONLY_TOOLS = frozenset(
    {
        "Glob", "Grep", "LS", "LSP", "NotebookRead", "WebFetch", "WebSearch", "ToolSearch", "Skill",
        "TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "TaskStop", "SendMessage", "BashOutput", "EnterPlanMode",
        "TodoWrite", "Workflow", "StructuredOutput",
    }
)  # fmt: skip
_PATH_KEYS = ("file_path", "notebook_path")


@with_fingerprint
def describe(name: str, given: Any) -> ToolCall:
    # A Monitor may watch a WebSocket instead, and then has no command.
    if name in SHELL_TOOLS and (command := text_at(given, "command")):
        return ToolCall(line(command), command=command, lasting=_runs_in_background(name, given))
    if name in SPAWN_TOOLS:
        return spawn_call(text_at(given, "name", "description"), text_at(given, "prompt"))
    if name in _WAIT_TOOLS:
        return ToolCall("wait for a task", "wait")
    if name == "ExitPlanMode":
        return ToolCall("approve the plan?", "ask")
    if name == "AskUserQuestion":
        return ToolCall(first_question(given), "ask")
    path = text_at(given, *_PATH_KEYS)
    subject = os.path.basename(path) or text_at(given, "pattern", "url", "query", "to", "skill")
    if name in _FILE_TOOLS:
        return file_call(f"{name} {subject}", [(path, _FILE_TOOLS[name])])
    return ToolCall(line(f"{name} {subject}"), tool_class="read" if name in _READ_ONLY_TOOLS else "shared")


def _runs_in_background(name: str, given: Any) -> bool:
    return name == "Monitor" or bool(given.get("run_in_background"))


def exit_code(result: str) -> int | None:
    found = _EXIT_CODE.search(result)
    return int(found[1]) if found else None


def file_events(
    thread: str, at: float, name: str, given: Any, cwd: str, result: str, failed: bool, brief: bool = False
) -> list[ev.Event]:
    """Returns what a finished call did to files. `result` is the start of its output. `brief` leaves out the lines."""
    if name in SHELL_TOOLS and (command := text_at(given, "command")):
        if failed:
            # A failure without an exit code means that the command never ran.
            code = exit_code(result)
            return checks.events(thread, at, command, cwd, code) if code else []
        is_running = _runs_in_background(name, given) or "background" in result[:80]
        return checks.events(thread, at, command, cwd, None if is_running else 0)
    if failed or name not in _FILE_TOOLS or not (path := text_at(given, "file_path", "notebook_path")):
        return []
    if not path.startswith("/"):
        path = os.path.join(cwd, path)
    match name:
        case "Read":
            return [ev.FileRead(thread, at, path)]
        case _ if brief:
            return [ev.FileWritten(thread, at, path, name == "Write")]
        case "Write":
            return [writes.replaced(thread, at, path, text_at(given, "content"), created="File created" in result)]
        case "Edit" | "MultiEdit" | "NotebookEdit":
            edits = given["edits"] if isinstance(given.get("edits"), list) else [given]
            old = "\n".join(text_at(edit, "old_string") for edit in edits)
            new = "\n".join(text_at(edit, "new_string", "new_source") for edit in edits)
            return [writes.edited(thread, at, path, old, new)]
    return []
