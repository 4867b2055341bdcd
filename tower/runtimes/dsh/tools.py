"""What DeepSeek Harness's tool calls mean, for logs and hooks alike."""

import os
from typing import Any

from tower.core import events as ev
from tower.core.text import line
from tower.runtimes.base import Use
from tower.runtimes.common import writes
from tower.runtimes.common.records import first_question, text_at
from tower.runtimes.dsh.records import Meta


def describe(tool: str, given: Any) -> Use:
    if tool == "bash":
        command = text_at(given, "command")
        return Use(line(command), command=command, workdir=text_at(given, "workdir"))
    if tool in ("subagent", "subagent_fork"):
        return Use(line(f"spawn {text_at(given, 'description')}"), "wait")
    if tool in ("workflow", "job_output", "list_agents"):
        return Use(tool, "wait")
    if tool == "ask_user_question":
        return Use(first_question(given), "ask")
    subject = os.path.basename(text_at(given, "file_path")) or text_at(given, "pattern", "url", "query", "agent_id")
    return Use(line(f"{tool} {subject}"), target=text_at(given, "agent_id") if tool == "send_message" else "")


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
