"""This module says what DeepSeek Harness's tool calls mean, for logs and hooks alike."""

import os
from typing import Any

from tower.core import events as ev
from tower.core.text import line
from tower.core.tickets import Touch
from tower.runtimes.common import writes
from tower.runtimes.common.records import first_question, text_at
from tower.runtimes.common.tool_call import ToolCall, file_call, spawn_call, with_fingerprint
from tower.runtimes.dsh.records import Meta

SPAWNS = ("subagent", "subagent_fork")
_COMMAND_FIELDS = {"bash": "command", "pwsh": "command", "terminal_send": "text"}
"""This gives, for each tool that runs a shell, the field of its input that holds the command."""
_FILE_TOOLS: dict[str, Touch] = {"read": "read", "write": "replace", "edit": "edit"}
_READ_ONLY_TOOLS = ("read_image", "glob", "grep", "web_search", "web_fetch", "todo_write", "skill", "send_message")


@with_fingerprint
def describe(tool: str, given: Any) -> ToolCall:
    if tool in _COMMAND_FIELDS:
        command = text_at(given, _COMMAND_FIELDS[tool])
        return ToolCall(line(command), command=command, workdir=text_at(given, "workdir"))
    if tool in SPAWNS:
        return spawn_call(text_at(given, "description"), text_at(given, "prompt"))
    if tool in ("workflow", "job_output", "list_agents"):
        return ToolCall(tool, "wait")
    if tool == "ask_user_question":
        return ToolCall(first_question(given), "ask")
    path = text_at(given, "file_path")
    target = text_at(given, "agent_id") if tool == "send_message" else ""
    subject = os.path.basename(path) or text_at(given, "pattern", "url", "query", "agent_id")
    if tool in _FILE_TOOLS:
        return file_call(f"{tool} {subject}", [(path, _FILE_TOOLS[tool])])
    return ToolCall(
        line(f"{tool} {subject}"), target=target, tool_class="read" if tool in _READ_ONLY_TOOLS else "shared"
    )


def file_events(thread: str, at: float, tool: str, given: Any, meta: Meta, cwd: str) -> list[ev.Event]:
    """Returns the read or write of a call that succeeded."""
    # Format 3 gives no path but the one in the call's input.
    if not (name := meta.path or text_at(given, "file_path")):
        return []
    path = os.path.join(cwd, name)
    if tool == "write":
        return [writes.replaced(thread, at, path, text_at(given, "content"), created=meta.diffs == [])]
    if meta.diffs is None and tool == "edit":
        # Older formats log no diffs.
        return [writes.edited(thread, at, path, text_at(given, "old_string"), text_at(given, "new_string"))]
    if meta.diffs is None:
        return [ev.FileRead(thread, at, path)] if tool == "read" else []
    old = "\n".join(text_at(diff, "oldText") for diff in meta.diffs)
    new = "\n".join(text_at(diff, "newText") for diff in meta.diffs)
    return [writes.edited(thread, at, path, old, new)]
