"""This module reads what a tool call says that it will write: a whole file, an edit, a patch or a shell command.

Only hooks use it. A log is read too late to copy any file.
"""

import os
import re
from collections.abc import Iterator
from typing import Any

from tower.core.statements import (
    UNKNOWN_FILE,
    AppendText,
    OpaqueWrite,
    Operation,
    ReplaceLines,
    ReplaceText,
    SetText,
    Statement,
)
from tower.runtimes.common import shell, shell_output
from tower.runtimes.common.records import text_at
from tower.runtimes.common.tool_call import ToolCall

_PATCH_SECTION = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)\n((?:(?!\*\*\* \w+ File: ).*\n)*)", re.MULTILINE)
_MOVE = re.compile(r"\*\*\* Move to: (.+)")
_HUNK_HEAD = re.compile(r"^@@ ?(.*)\n", re.MULTILINE)
_PLAIN_COMMANDS = frozenset({">", "echo", "printf", "cat", "sleep", "true", "cd", "mkdir", "ls", "rm", "mv", "cp"})
"""These write no file but those that their words name."""


def statements(tool_call: ToolCall, cwd: str) -> Iterator[tuple[str, Statement]]:
    """Yields each write of the call in order, with its absolute path. One file may come several times."""
    if tool_call.command:
        yield from _of_command(tool_call.command, os.path.join(cwd, tool_call.workdir))
        listed = (os.path.join(cwd, path) for path, touch in tool_call.files if touch != "read")
        yield from ((path, Statement((OpaqueWrite(),))) for path in listed)
    elif tool_call.patch:
        yield from _of_patch(tool_call.patch, cwd)
    else:
        for path, touch in tool_call.touches(cwd):
            if touch != "read":
                yield path, Statement(tuple(_of_file_tool(tool_call.arguments, touch == "replace")))


def _of_file_tool(arguments: Any, is_whole: bool) -> Iterator[Operation]:
    """The runtimes' tools differ only in the spelling of their arguments."""
    if not isinstance(arguments, dict):
        yield OpaqueWrite()
    elif is_whole:
        content = arguments.get("content")
        yield SetText(content) if isinstance(content, str) else OpaqueWrite()
    else:
        edits = arguments.get("edits")
        yield from map(_of_edit, edits if isinstance(edits, list) else [arguments])


def _of_edit(edit: Any) -> Operation:
    old = text_at(edit, "old_string", "oldString")
    new = text_at(edit, "new_string", "newString")
    if not (old or new):
        return OpaqueWrite()
    return ReplaceText(old, new, bool(edit.get("replace_all") or edit.get("replaceAll")))


def _of_patch(patch: str, cwd: str) -> Iterator[tuple[str, Statement]]:
    """A patch that is quoted inside a script has no lines of its own, and so yields nothing."""
    for verb, name, section in _PATCH_SECTION.findall(patch + "\n"):
        path = os.path.join(cwd, name.strip())
        body = section.partition("*** End Patch")[0]
        if verb == "Add":
            yield path, Statement((SetText(_side(body, "+")),))
        elif verb == "Delete":
            yield path, Statement((SetText(None),))
        elif move := _MOVE.match(body):
            target = os.path.join(cwd, move[1].strip())
            yield path, Statement((SetText(None),), moved_with=frozenset({target}))
            yield target, Statement((OpaqueWrite(),), moved_with=frozenset({path}))
        else:
            yield path, Statement(tuple(_hunks(body)))


def _hunks(body: str) -> Iterator[ReplaceLines]:
    first, *rest = _HUNK_HEAD.split(body)
    for anchor, lines in [("", first), *zip(rest[::2], rest[1::2], strict=True)]:
        if lines.strip():
            yield ReplaceLines(_side(lines, " -"), _side(lines, " +"), anchor.strip())


def _side(hunk: str, signs: str) -> str:
    """Returns the lines that have one of these signs. An empty line is context that has lost its space."""
    lines = [text or " " for text in hunk.split("\n")[:-1]]
    return "".join(f"{text[1:]}\n" for text in lines if text[0] in signs)


def _of_command(command: str, cwd: str) -> Iterator[tuple[str, Statement]]:
    accesses = shell.accesses(command, cwd)
    writes = [access for access in accesses if access.kind != "read"]
    if not writes:
        return
    commands = shell.commands(command)
    runs_programs = commands is None or any(words[0] not in _PLAIN_COMMANDS for words in commands)
    captured = frozenset(access.path for access in accesses if access.captured)
    for access in writes:
        others = frozenset(filter(None, [access.other_end]))
        if "mktemp" in command:
            # The file of unknown name is the command's own.
            others -= {UNKNOWN_FILE}
        if access.program == "mv":
            statement = Statement((_of_access(access),), runs_programs, moved_with=others)
        else:
            sources = others | captured if access.program == "cp" or access.by_shell else frozenset()
            statement = Statement((_of_access(access),), runs_programs, copied_from=sources - {access.path})
        yield access.path, statement


def _of_access(access: shell.Access) -> Operation:
    if access.node is None or not shell_output.runs_once(access.node):
        return OpaqueWrite()
    if access.deletes:
        return SetText(None)
    text = shell_output.redirected_text(access.node)
    if text is None:
        return OpaqueWrite()
    return SetText(text) if access.kind == "replace" else AppendText(text)
