"""This module reads what a session's folder tells without its whole log: whose it is, its name and its process."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from tower.core import events as ev
from tower.core.text import line
from tower.folders import matching
from tower.runtimes.base import BrokenRecord, Log, ProcessEvidence
from tower.runtimes.common.records import READ_ERRORS, beside, decode, first_line, lines, parse_time, text_at
from tower.runtimes.copilot.records import FIELDS, RECORD

STATE_FOLDER = "session-state"
LOG_NAME = "events.jsonl"
_WORKSPACE_NAME = "workspace.yaml"


def log_of(home: Path, session: str) -> Path:
    return home / STATE_FOLDER / session / LOG_NAME


def identify(path: Path, runtime: str) -> Log | None:
    if not (head := first_line(path)).endswith(b"\n"):
        return None
    start = {}
    with suppress(BrokenRecord):
        record = decode(RECORD, head)
        start = decode(FIELDS, record.data) if record.type == "session.start" else {}
    session = text_at(start, "sessionId") or path.parent.name
    cwd = text_at(start.get("context"), "cwd")
    title = _read_name(beside(path, path.with_name(_WORKSPACE_NAME)))
    about = ev.ThreadDescribed(
        session,
        parse_time(text_at(start, "startTime"), 0) or path.stat().st_mtime,
        runtime,
        label=line(": ".join(filter(None, [os.path.basename(cwd), title])), 80) or None,
        cwd=cwd or None,
        model=text_at(start, "selectedModel") or None,
        woken_by_children=True,
        title=title or None,
        branch=line(text_at(start.get("context"), "branch")) or None,
    )
    return Log(path, path.parent.name, about, session)


def _read_name(workspace: Path) -> str:
    import yaml

    with suppress(*READ_ERRORS, yaml.YAMLError, RecursionError):
        if workspace.is_file():
            # This loader leaves every value as text, even a name that looks like a number or a date.
            fields = yaml.load(b"".join(lines(workspace)), getattr(yaml, "CBaseLoader", yaml.BaseLoader))
            return line(text_at(fields, "name", "summary"))
    return ""


class SessionNames:
    """SessionNames holds the names of the running sessions. Copilot renames a session outside its log."""

    def __init__(self) -> None:
        self._read: tuple[object, Mapping[str, str]] = None, {}
        """This is the state of the files with their names. They are replaced together, since any thread may ask."""

    def current(self, folders: Iterable[Path]) -> Mapping[str, str]:
        changed_at = {}
        for folder in folders:
            with suppress(OSError):
                changed_at[folder] = (folder / _WORKSPACE_NAME).stat().st_mtime_ns
        if changed_at != self._read[0]:
            names = {folder.name: _read_name(folder / _WORKSPACE_NAME) for folder in changed_at}
            self._read = changed_at, {session: name for session, name in names.items() if name}
        return self._read[1]


def locks(home: Path) -> Iterator[tuple[str, ProcessEvidence]]:
    """Yields each session that has a lock, with the process that it names. A crash leaves its lock behind.

    There are two lock files, of which one comes only with the first prompt.
    """
    for lock in matching(home, f"{STATE_FOLDER}/*/inuse.*.*"):
        with suppress(OSError, ValueError):
            yield lock.parent.name, ProcessEvidence(int(lock.name.split(".")[1]), started_by=lock.stat().st_mtime)
