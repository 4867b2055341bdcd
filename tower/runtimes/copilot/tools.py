"""This module says what Copilot's tool calls mean, for logs and hooks alike."""

import os
from collections import Counter
from typing import Any
from zlib import crc32

from tower.core import events as ev
from tower.core.text import line
from tower.core.tickets import Touch
from tower.runtimes.common import checks, writes
from tower.runtimes.common.records import loose, text_at
from tower.runtimes.common.tool_call import ToolCall, file_call, patch_call, spawn_call, with_fingerprint

_COMMAND_FIELDS = {"bash": "command", "powershell": "command", "write_bash": "input", "write_powershell": "input"}
"""This gives, for each tool that runs a shell, the field of its input that holds the command."""
_FILE_TOOLS: dict[str, Touch] = {"view": "read", "create": "replace", "edit": "edit"}
_WAITING_TOOLS = ("read_agent", "list_agents", "read_bash", "read_powershell")
_READ_ONLY_TOOLS = (
    "fetch_copilot_cli_documentation", "glob", "grep", "list_bash", "report_intent", "rg", "session_store_sql", "skill",
    "sql", "task_complete", "web_fetch", "web_search", "write_agent",
)  # fmt: skip
"""`sql` writes too, but only to the session's own list of things to do."""
_USUAL_NAMES = {"file_text": "content", "old_str": "old_string", "new_str": "new_string"}
"""The code that all runtimes share knows the arguments of a write by these names."""


def describe(tool: str, given: Any) -> ToolCall:
    if isinstance(given, str):
        given = loose(given) or given
    if tool in _FILE_TOOLS and isinstance(given, dict):
        given = {_USUAL_NAMES.get(name, name): value for name, value in given.items()}
    return _describe(tool, given)


@with_fingerprint
def _describe(tool: str, given: Any) -> ToolCall:
    if tool in _COMMAND_FIELDS:
        command = text_at(given, _COMMAND_FIELDS[tool])
        return ToolCall(line(command), command=command, lasting=text_at(given, "mode") == "async")
    if tool == "task":
        return spawn_call(text_at(given, "name", "description"), text_at(given, "prompt"))
    if tool == "apply_patch":
        return patch_call(given if isinstance(given, str) else text_at(given, "input", "patch"))
    if tool in _WAITING_TOOLS:
        return ToolCall(tool, "wait")
    if tool in ("ask_user", "exit_plan_mode"):
        return ToolCall(line(text_at(given, "message", "question", "summary")) or "a question for you", "ask")
    if tool in _FILE_TOOLS:
        path = text_at(given, "path")
        return file_call(f"{tool} {os.path.basename(path)}", [(path, _FILE_TOOLS[tool])])
    return ToolCall(
        line(f"{tool} {text_at(given, 'pattern', 'url', 'query', 'skill', 'agent_id')}"),
        target=text_at(given, "agent_id") if tool == "write_agent" else "",
        tool_class="read" if tool in _READ_ONLY_TOOLS else "shared",
    )


def stand_in(parent: str, spawn: ToolCall, earlier: Counter[str]) -> str:
    """Names the stand-in of a spawn by its content, since a hook does not know the id that the log gives the call.

    `earlier` counts the spawns of the same reply, and this adds the new one.
    """
    content = f"{crc32(ascii((parent, spawn.child)).encode()):08x}"
    earlier[content] += 1
    return f"spawn-{content}-{earlier[content]}"


def file_events(thread: str, at: float, call: ToolCall, cwd: str, exit_code: int | None) -> list[ev.Event]:
    """Returns the reads and writes of a call that succeeded."""
    if call.command:
        return checks.events(thread, at, call.command, cwd, exit_code)
    if call.patch:
        return writes.of_patch(thread, at, call.patch, cwd)
    given = call.arguments
    match call.touches(cwd):
        case [(path, "read")]:
            return [ev.FileRead(thread, at, path)]
        case [(path, "replace")]:
            # Copilot refuses to create a file that exists.
            return [writes.replaced(thread, at, path, text_at(given, "content"), created=True)]
        case [(path, "edit")]:
            return [writes.edited(thread, at, path, text_at(given, "old_string"), text_at(given, "new_string"))]
    return []
