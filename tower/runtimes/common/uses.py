"""A tool call in tower's words, whichever runtime made it, and whether a hook or the log told of it."""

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
from tower.runtimes.common.classes import of_files

_PATCHED = re.compile(r"(?:^|\\n)\*\*\* (Add File|Update File|Delete File|Move to): (.+?)(?=\\n|$)", re.MULTILINE)
_PATCH_VERBS: dict[str, Touch] = {
    "Add File": "replace", "Update File": "edit", "Delete File": "replace", "Move to": "replace",
}  # fmt: skip


class Use(NamedTuple):
    summary: str
    role: ev.Role = "work"
    command: str | None = None
    workdir: str = ""
    target: str = ""
    """The agent that the call sends work to."""
    tool_class: ev.ToolClass = "shared"
    child: tuple[str, str] | None = None
    """The label and task of the child that it spawns."""
    lasting: bool = False
    files: tuple[tuple[str, Touch], ...] = ()
    """As the call spells them. Those of a command are in its text."""
    tool: str = ""
    fingerprint: int = 0

    @property
    def known_class(self) -> ev.ToolClass | None:
        return self.tool_class if self.role == "work" else None

    def touches(self, cwd: str) -> list[tuple[str, Touch]]:
        if not self.command:
            return [(os.path.join(cwd, path), touch) for path, touch in self.files if path]
        found: list[tuple[str, Touch]] = []
        carried: set[str] = set()
        for path, touch, by_shell, captured in shell.accesses(self.command, os.path.join(cwd, self.workdir)):
            # As in `old=$(cat f); echo "$old x" > f` or `cp f new; ...; mv new f`: they work on the file as it then is.
            in_passing = touch == "replace" and (path in carried or (not by_shell and (path, "read") in found))
            found.append((path, "edit" if in_passing else touch))
            carried.update([path] if captured else [])
        return found

    def started(
        self, thread: str, at: float, call: str, place: int | None = None, stand_in: str = ""
    ) -> ev.ToolStarted:
        """`place` is given by logs that list a reply's spawns before the hooks have asked about them all."""
        # Some providers number their calls anew in each thread, so a call's id alone could name two stand-ins.
        name = stand_in or f"{crc32(thread.encode(errors='replace')):08x}-{call}"
        spawn = ev.Spawn(name, *self.child, place) if self.child and call else None
        return ev.ToolStarted(
            thread, at, call, self.summary, self.role, self.command, False, self.lasting, self.tool, self.known_class,
            self.fingerprint, spawn,
        )  # fmt: skip


def on_files(summary: str, files: Iterable[tuple[str, Touch]]) -> Use:
    listed = tuple(files)
    return Use(line(summary), tool_class=of_files(path for path, touch in listed if touch != "read"), files=listed)


def patching(patch: str) -> Use:
    """Of the `*** Begin Patch` format, which Codex and OpenCode share. It may still be quoted inside a script."""
    files = [(path.strip(), _PATCH_VERBS[verb]) for verb, path in _PATCHED.findall(patch)]
    return on_files(f"patch {listing([os.path.basename(path) for path, _ in files])}", files or [("", "edit")])


def spawning(label: str, task: str) -> Use:
    return Use(line(f"spawn {label}", 80), "wait", child=(line(label, 80), prose(task)))


def named(describe: Callable[[str, Any], Use]) -> Callable[[str, Any], Use]:
    """Adds the tool's name, and a fingerprint. A command's is of its text alone: models reword its description."""

    @wraps(describe)
    def described(tool: str, given: Any) -> Use:
        use = describe(tool, given)
        essence = use.command or f"{tool} {given}"
        return Use(*use[:-2], tool, crc32(essence.encode(errors="replace")) or 1)

    return described
