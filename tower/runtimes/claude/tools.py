"""What Claude Code's tool calls mean, for logs and hooks alike."""

import os
from typing import Any

from tower.core import events as ev
from tower.core.text import line
from tower.runtimes.common import shell, writes
from tower.runtimes.common.records import first_question, text_at

SPAWNS = frozenset({"Agent", "Task"})
_WAITS = frozenset({"TaskOutput", "AgentOutputTool"})
_PATH = ("file_path", "notebook_path")


def started(thread: str, at: float, call: str, name: str, given: Any) -> ev.ToolStarted:
    if name == "Bash":
        command = text_at(given, "command")
        lasting = bool(command and given.get("run_in_background"))
        return ev.ToolStarted(thread, at, call, line(command), command=command, lasting=lasting)
    if name in SPAWNS:
        return ev.ToolStarted(thread, at, call, line(f"spawn {text_at(given, 'description')}"), "wait")
    if name in _WAITS:
        return ev.ToolStarted(thread, at, call, "wait for a task", "wait")
    if name == "ExitPlanMode":
        return ev.ToolStarted(thread, at, call, "approve the plan?", "ask")
    if name == "AskUserQuestion":
        return ev.ToolStarted(thread, at, call, first_question(given), "ask")
    subject = os.path.basename(text_at(given, *_PATH)) or text_at(given, "pattern", "url", "query", "to", "skill")
    return ev.ToolStarted(thread, at, call, line(f"{name} {subject}"))


def file_events(thread: str, at: float, name: str, given: Any, cwd: str, result: str, failed: bool) -> list[ev.Event]:
    """What a finished call did to files. `result` is the start of its output."""
    if name == "Bash":
        ran = not failed or "Exit code" in result
        return shell.file_events(thread, at, text_at(given, "command"), cwd, not failed) if ran else []
    if failed or not text_at(given, *_PATH):
        return []
    path = os.path.join(cwd, text_at(given, *_PATH))
    match name:
        case "Read":
            return [ev.FileRead(thread, at, path)]
        case "Write":
            return [writes.replaced(thread, at, path, text_at(given, "content"), created="File created" in result)]
        case "Edit" | "MultiEdit" | "NotebookEdit":
            edits = given["edits"] if isinstance(given.get("edits"), list) else [given]
            old, new = ("\n".join(text_at(edit, key) for edit in edits) for key in ("old_string", "new_string"))
            return [writes.edited(thread, at, path, old, new)]
    return []
