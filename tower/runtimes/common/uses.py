"""A tool call in tower's words, whichever runtime made it, and whether a hook or the log told of it."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple
from zlib import crc32

from tower.core import events as ev
from tower.core.text import line, prose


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
    tool: str = ""
    fingerprint: int = 0

    @property
    def known_class(self) -> ev.ToolClass | None:
        return self.tool_class if self.role == "work" else None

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


def spawning(label: str, task: str) -> Use:
    return Use(line(f"spawn {label}", 80), "wait", child=(line(label, 80), prose(task)))


def named(describe: Callable[[str, Any], Use]) -> Callable[[str, Any], Use]:
    """Adds the tool's name, and a fingerprint. A command's is of its text alone: models reword its description."""

    @wraps(describe)
    def described(tool: str, given: Any) -> Use:
        use = describe(tool, given)
        essence = use.command or f"{tool} {given}"
        return use._replace(tool=tool, fingerprint=crc32(essence.encode(errors="replace")) or 1)

    return described
