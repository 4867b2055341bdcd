"""What DeepSeek Harness's tool calls mean, for logs and hooks alike."""

import os
from typing import Any

from tower.core import events as ev
from tower.core.text import line
from tower.core.tickets import Touch
from tower.runtimes.common import writes
from tower.runtimes.common.records import first_question, text_at
from tower.runtimes.common.uses import Use, named, on_files, spawning
from tower.runtimes.dsh.records import Meta

SPAWNS = ("subagent", "subagent_fork")
_TOUCHES: dict[str, Touch] = {"read": "read", "write": "replace", "edit": "edit"}
_HARMLESS = ("read_image", "glob", "grep", "web_search", "web_fetch", "todo_write", "skill", "send_message")


@named
def describe(tool: str, given: Any) -> Use:
    if tool == "bash":
        command = text_at(given, "command")
        return Use(line(command), command=command, workdir=text_at(given, "workdir"))
    if tool in SPAWNS:
        return spawning(text_at(given, "description"), text_at(given, "prompt"))
    if tool in ("workflow", "job_output", "list_agents"):
        return Use(tool, "wait")
    if tool == "ask_user_question":
        return Use(first_question(given), "ask")
    path, target = text_at(given, "file_path"), text_at(given, "agent_id") if tool == "send_message" else ""
    subject = os.path.basename(path) or text_at(given, "pattern", "url", "query", "agent_id")
    if tool in _TOUCHES:
        return on_files(f"{tool} {subject}", [(path, _TOUCHES[tool])])
    return Use(line(f"{tool} {subject}"), target=target, tool_class="read" if tool in _HARMLESS else "shared")


def file_events(thread: str, at: float, tool: str, given: Any, meta: Meta, cwd: str) -> list[ev.Event]:
    """Of a call that succeeded. Format 3 gives no path but the one that was typed."""
    if not (name := meta.path or text_at(given, "file_path")):
        return []
    path = os.path.join(cwd, name)
    if meta.diffs is None:
        return [ev.FileRead(thread, at, path)] if tool == "read" else []
    old, new = ("\n".join(text_at(diff, key) for diff in meta.diffs) for key in ("oldText", "newText"))
    if tool != "write":
        return [writes.edited(thread, at, path, old, new)]
    return [writes.replaced(thread, at, path, text_at(given, "content"), created=not meta.diffs)]
