"""This module says what OpenCode's tool calls mean, under the names of both versions and of oh-my-openagent."""

import os
import re
from typing import Any

from tower.core import events as ev
from tower.core.text import line
from tower.core.tickets import Touch
from tower.runtimes.common import checks, writes
from tower.runtimes.common.records import first_question, text_at
from tower.runtimes.common.tool_call import ToolCall, file_call, patch_call, spawn_call, with_fingerprint
from tower.runtimes.opencode import tmux_command
from tower.runtimes.opencode.records import Metadata, ToolState

MONITOR = "monitor_start"
"""This tool of oh-my-openagent starts a command that goes on in the background."""

_SHELLS = ("bash", "shell")
_FILE_TOOLS: dict[str, Touch] = {"read": "read", "write": "replace", "edit": "edit", "multiedit": "edit"}
_READ_ONLY_TOOLS = (
    "glob",
    "grep",
    "list",
    "webfetch",
    "websearch",
    "codesearch",
    "todoread",
    "todowrite",
    "skill",
    "lsp",
)
_PATH_IN_DIFF_HEADER = re.compile(r"\AIndex: (/.+)")
_PATH_FIELDS = ("filePath", "path")


@with_fingerprint
def describe(tool: str, given: Any) -> ToolCall:
    command = _command(tool, given)
    if command is not None:
        return ToolCall(line(command), command=command, workdir=text_at(given, "workdir"), lasting=tool == MONITOR)
    if tool in ("task", "subagent", "call_omo_agent"):
        resumed = text_at(given, "task_id", "sessionID", "session_id")
        use = spawn_call(text_at(given, "description"), text_at(given, "prompt"))
        return use._replace(child=None, target=resumed) if resumed else use
    if tool == "background_output":
        return ToolCall("wait for a background task", "wait")
    if tool == "question":
        return ToolCall(first_question(given), "ask")
    if tool in ("apply_patch", "patch"):
        return patch_call(text_at(given, "patchText"))
    path = text_at(given, *_PATH_FIELDS)
    summary = f"{tool} {os.path.basename(path) or text_at(given, 'pattern', 'url', 'query')}"
    if tool in _FILE_TOOLS:
        return file_call(summary, [(path, _FILE_TOOLS[tool])])
    return ToolCall(line(summary), tool_class="read" if tool in _READ_ONLY_TOOLS else "shared")


def _command(tool: str, given: Any) -> str | None:
    """Returns the shell command that a call runs, or None if it runs none."""
    if tool in _SHELLS or tool == MONITOR:
        return text_at(given, "command")
    if tool == "interactive_bash":
        return tmux_command.shell_command(text_at(given, "tmux_command"))
    if tool == "opencode_schedule_create" and isinstance(given, dict):
        # A schedule can have conditions, which are commands that it runs again and again.
        conditions = [text_at(given.get(kind), "run") for kind in ("if", "until")]
        return "\n".join(filter(None, conditions)) or None
    return None


def result(tool: str, state: ToolState) -> str:
    """Returns a word or two on how a call ended, or an empty string if there is nothing to say."""
    if state.status == "error":
        return "failed"
    code = state.metadata.exit if state.metadata else None
    return f"exit {code}" if tool in _SHELLS and isinstance(code, int) else ""


def file_events(thread: str, at: float, tool: str, state: ToolState, cwd: str) -> list[ev.Event]:
    """Returns the reads, writes and checks of a finished call.

    They are taken only from the call itself. OpenCode's own diffs cover the whole worktree, siblings' work included.
    """
    given = state.input
    metadata = state.metadata or Metadata()
    if state.status != "completed":
        return []
    if tool in _SHELLS:
        folder = os.path.join(cwd, text_at(given, "workdir"))
        # A command that was aborted has no exit status.
        exit_code = metadata.exit if isinstance(metadata.exit, int) else -1
        return checks.events(thread, at, text_at(given, "command"), folder, exit_code)
    if tool in ("apply_patch", "patch"):
        files = metadata.files if isinstance(metadata.files, list) else []
        events = [event for file in files for event in _patch_events(thread, at, file, cwd)]
        # Older versions do not list the files.
        return events or writes.of_patch(thread, at, text_at(given, "patchText"), cwd)
    name = metadata.filepath if isinstance(metadata.filepath, str) else text_at(given, *_PATH_FIELDS)
    if not name:
        return []
    path = os.path.join(cwd, name)
    match tool:
        case "read":
            return [ev.FileRead(thread, at, path)]
        case "write":
            created = metadata.exists is False or b"Created file" in bytes(memoryview(state.content)[:80])
            return [writes.replaced(thread, at, path, text_at(given, "content"), created)]
        case "edit" | "multiedit":
            edits = given["edits"] if isinstance(given, dict) and isinstance(given.get("edits"), list) else [given]
            old = "\n".join(text_at(edit, "oldString") for edit in edits)
            new = "\n".join(text_at(edit, "newString") for edit in edits)
            return [writes.edited(thread, at, path, old, new)]
    return []


def _patch_events(thread: str, at: float, file: Any, cwd: str) -> list[ev.Event]:
    if not (name := text_at(file, "filePath", "file")):
        return []
    path = os.path.join(cwd, name)
    diff = text_at(file, "patch", "diff")
    moved = text_at(file, "movePath")
    match text_at(file, "type", "status"):
        case "add" | "added":
            content = "\n".join(text[1:] for text in diff.splitlines() if text[:1] == "+" and text[:4] != "+++ ")
            return [writes.replaced(thread, at, path, content, created=True)]
        case "delete" | "deleted":
            return [writes.replaced(thread, at, path, "", created=False)]
    # Version 2 lists a moved file under its new name, and only the diff has the old one.
    old = _PATH_IN_DIFF_HEADER.search(diff)
    if not moved and old and old.group(1) != os.path.normpath(path):
        moved = path
        path = old.group(1)
    return writes.patched(thread, at, path, diff, os.path.join(cwd, moved) if moved else None)
