"""What OpenCode's tool calls mean, under the names of both versions and of oh-my-openagent."""

import os
import re
from typing import Any

from tower.core import events as ev
from tower.core.text import line
from tower.core.tickets import Touch
from tower.runtimes.common import checks, writes
from tower.runtimes.common.records import first_question, text_at
from tower.runtimes.common.uses import Use, named, on_files, patching, spawning
from tower.runtimes.opencode.records import Metadata, ToolState

_SHELLS = ("bash", "shell")
_TOUCHES: dict[str, Touch] = {"read": "read", "write": "replace", "edit": "edit", "multiedit": "edit"}
_HARMLESS = ("glob", "grep", "list", "webfetch", "websearch", "codesearch", "todoread", "todowrite", "skill", "lsp")
_OLD_NAME = re.compile(r"\AIndex: (/.+)")
_PATH = ("filePath", "path")


@named
def describe(tool: str, given: Any) -> Use:
    if tool in _SHELLS:
        return Use(
            line(text_at(given, "command")), command=text_at(given, "command"), workdir=text_at(given, "workdir")
        )
    if tool in ("task", "subagent", "call_omo_agent"):
        resumed = text_at(given, "task_id", "sessionID", "session_id")
        use = spawning(text_at(given, "description"), text_at(given, "prompt"))
        return use._replace(child=None, target=resumed) if resumed else use
    if tool == "background_output":
        return Use("wait for a background task", "wait")
    if tool == "question":
        return Use(first_question(given), "ask")
    if tool in ("apply_patch", "patch"):
        return patching(text_at(given, "patchText"))
    path = text_at(given, *_PATH)
    summary = f"{tool} {os.path.basename(path) or text_at(given, 'pattern', 'url', 'query')}"
    if tool in _TOUCHES:
        return on_files(summary, [(path, _TOUCHES[tool])])
    return Use(line(summary), tool_class="read" if tool in _HARMLESS else "shared")


def result(tool: str, state: ToolState) -> str:
    code = state.metadata and state.metadata.exit
    return "failed" if state.status == "error" else f"exit {code}" if tool in _SHELLS and isinstance(code, int) else ""


def file_events(thread: str, at: float, tool: str, state: ToolState, cwd: str) -> list[ev.Event]:
    """Only from the call itself: OpenCode's own patches and diffs cover the whole worktree, siblings' work included."""
    given, about = state.input, state.metadata or Metadata()
    if state.status != "completed":
        return []
    if tool in _SHELLS:
        folder = os.path.join(cwd, text_at(given, "workdir"))
        # A command that was aborted has no exit status.
        return checks.events(
            thread, at, text_at(given, "command"), folder, about.exit if isinstance(about.exit, int) else -1
        )
    if tool in ("apply_patch", "patch"):
        files = about.files if isinstance(about.files, list) else []
        return [event for file in files for event in _patched(thread, at, file, cwd)]
    name = about.filepath if isinstance(about.filepath, str) else text_at(given, *_PATH)
    path = os.path.join(cwd, name)
    match tool if name else "":
        case "read":
            return [ev.FileRead(thread, at, path)]
        case "write":
            created = about.exists is False or b"Created file" in bytes(memoryview(state.content)[:80])
            return [writes.replaced(thread, at, path, text_at(given, "content"), created)]
        case "edit" | "multiedit":
            return [writes.edited(thread, at, path, text_at(given, "oldString"), text_at(given, "newString"))]
    return []


def _patched(thread: str, at: float, file: Any, cwd: str) -> list[ev.Event]:
    if not (name := text_at(file, "filePath", "file")):
        return []
    path, diff, moved = os.path.join(cwd, name), text_at(file, "patch", "diff"), text_at(file, "movePath")
    match text_at(file, "type", "status"):
        case "add" | "added":
            content = "\n".join(text[1:] for text in diff.splitlines() if text[:1] == "+" and text[:4] != "+++ ")
            return [writes.replaced(thread, at, path, content, created=True)]
        case "delete" | "deleted":
            return [writes.replaced(thread, at, path, "", created=False)]
    # Version 2 lists a moved file under its new name, and only the diff has the old one.
    if not moved and (old := _OLD_NAME.search(diff)) and old.group(1) != os.path.normpath(path):
        path, moved = old.group(1), path
    return writes.patched(thread, at, path, diff, os.path.join(cwd, moved) if moved else None)
