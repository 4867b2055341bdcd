"""This module describes a tool call in tower's terms, whichever runtime made it."""

import os
import re
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, NamedTuple
from zlib import crc32

from tower.core import events as ev
from tower.core.text import line, listing, prose
from tower.core.tickets import Touch
from tower.runtimes.common import shell
from tower.runtimes.common.classifier import of_files

_PATCHED = re.compile(r"(?:^|\\n)\*\*\* (Add File|Update File|Delete File|Move to): (.+?)(?=\\n|$)", re.MULTILINE)
_PATCH_VERBS: dict[str, Touch] = {
    "Add File": "replace", "Update File": "edit", "Delete File": "replace", "Move to": "replace",
}  # fmt: skip


class ToolCall(NamedTuple):
    """A ToolCall is what one call of a tool does, as far as its name and its arguments tell."""

    summary: str
    role: ev.Role = "work"
    command: str | None = None
    workdir: str = ""
    target: str = ""
    """This is the agent that the call sends work to."""
    tool_class: ev.ToolClass = "shared"
    child: tuple[str, str] | None = None
    """These are the label and the task of the child that it spawns."""
    lasting: bool = False
    """The command goes on in the background after the call has returned."""
    files: tuple[tuple[str, Touch], ...] = ()
    """The paths are as the call spells them. Those in the text of a command are not listed."""
    patch: str = ""
    tool: str = ""
    fingerprint: int = 0
    arguments: Any = None

    @property
    def known_class(self) -> ev.ToolClass | None:
        return self.tool_class if self.role == "work" else None

    def touches(self, cwd: str) -> list[tuple[str, Touch]]:
        """Returns each file that the call visibly reads or writes, with paths taken from `cwd`."""
        listed = [(os.path.join(cwd, path), touch) for path, touch in self.files if path]
        if not self.command:
            return listed
        found: list[tuple[str, Touch]] = []
        captured_paths: set[str] = set()
        for path, touch, by_shell, captured, *_ in shell.accesses(self.command, os.path.join(cwd, self.workdir)):
            # `old=$(cat f); echo "$old x" > f` and `cp f new; ...; mv new f` build on the file, so they count as edits.
            is_rewrite = touch == "replace" and (path in captured_paths or (not by_shell and (path, "read") in found))
            found.append((path, "edit" if is_rewrite else touch))
            if captured:
                captured_paths.add(path)
        return found + listed

    def started(
        self, thread: str, at: float, call: str, place: int | None = None, stand_in: str = ""
    ) -> ev.ToolStarted:
        """Makes the event for the call's start. `place` is a spawn's rank in a log that lists spawns ahead of hooks."""
        # Some providers number their calls anew in each thread, so a call's id alone could name two stand-ins.
        name = stand_in or f"{crc32(thread.encode(errors='replace')):08x}-{call}"
        spawn = ev.Spawn(name, *self.child, place) if self.child and call else None
        return ev.ToolStarted(
            thread, at, call, self.summary, self.role, self.command, False, self.lasting, self.tool, self.known_class,
            self.fingerprint, spawn,
        )  # fmt: skip


def file_call(summary: str, files: Iterable[tuple[str, Touch]]) -> ToolCall:
    """Describes a call that reads or writes the files that it names."""
    listed = tuple(files)
    return ToolCall(line(summary), tool_class=of_files(path for path, touch in listed if touch != "read"), files=listed)


def patch_call(patch: str) -> ToolCall:
    """Describes a patch in the `*** Begin Patch` format of Codex and OpenCode. It may be quoted inside a script."""
    files = [(path.strip(), _PATCH_VERBS[verb]) for verb, path in _PATCHED.findall(patch)]
    summary = f"patch {listing([os.path.basename(path) for path, _ in files])}"
    return file_call(summary, files or [("", "edit")])._replace(patch=patch)


def spawn_call(label: str, task: str) -> ToolCall:
    """Describes a call that spawns a child."""
    return ToolCall(line(f"spawn {label}", 80), "wait", child=(line(label, 80), prose(task)))


def with_fingerprint(describe: Callable[[str, Any], ToolCall]) -> Callable[[str, Any], ToolCall]:
    """Makes a `describe` function also fill in the tool's name, a fingerprint of the call and its arguments.

    A command's fingerprint covers only its text, because models reword the description of a repeated command.
    """

    @wraps(describe)
    def described(tool: str, given: Any) -> ToolCall:
        tool_call = describe(tool, given)
        identity = tool_call.command or f"{tool} {given}"
        return ToolCall(*tool_call[:-3], tool, crc32(identity.encode(errors="replace")) or 1, given)

    return described
