"""Which sessions OpenCode's database holds, and which have changed."""

import os
import re
import sqlite3
import time
from pathlib import Path
from typing import NamedTuple

from tower.core import events as ev
from tower.core.text import line
from tower.runtimes.base import Log, TableReader
from tower.runtimes.opencode import connection as db
from tower.runtimes.opencode.session import SessionReader

_INVISIBLE = re.compile("[\u200b-\u200d\u2060\ufeff]")
_SUBAGENT = re.compile(r" \(@(.+) subagent\)$")
_PLAIN_AGENTS = ("", "build", "general")
_GRAIN = 0.05
"""A file can be written again within this time without its size or its time changing."""


class Session(NamedTuple):
    parent: str | None
    folder: str
    active_at: float


class SessionDatabase:
    def __init__(self, path: Path, runtime: str) -> None:
        self.path, self._runtime = path, runtime
        self.sessions: dict[str, Session] = {}
        self.caveat = ""
        self._files: object = None
        self._stamps: dict[str, object] = {}

    def _stat(self) -> tuple[list[tuple[int, int]], float]:
        stats = [os.stat(path) for path in (self.path, f"{self.path}-wal") if os.path.exists(path)]
        return [(stat.st_size, stat.st_mtime_ns) for stat in stats], max((stat.st_mtime for stat in stats), default=0)

    def changes(self) -> list[tuple[Log, float]]:
        files, written = self._stat()
        if not files or files == self._files:
            return []
        settled = abs(time.time() - written) > _GRAIN
        with db.reading(self.path) as connection:
            changed = self._changed(connection)
        self._files = files if settled else None
        return changed

    def _changed(self, connection: sqlite3.Connection) -> list[tuple[Log, float]]:
        present, table = db.tables(connection), db.session_table(connection)
        newer = sorted(name for name in present if re.fullmatch(r"session_v([3-9]|\d\d+)", name))
        self.caveat = f"its table {newer[0]} is from a newer OpenCode, so sessions may be missing" if newer else ""
        if table is None:
            return []
        # A session's own time lags behind its parts, but each write moves its event counter. The events themselves
        # can be hundreds of megabytes each, and are never touched.
        counters = (
            dict(connection.execute("SELECT aggregate_id, seq FROM event_sequence"))
            if "event_sequence" in present
            else {}
        )
        columns = {row[1] for row in connection.execute(f"PRAGMA table_info({table})")}
        fields = f"parent_id, directory, title, {'agent' if 'agent' in columns else 'NULL'}, time_created"
        parts = "part" if table == "session" else "session_message"
        changed = []
        stamps: dict[str, object] = {}
        for id, updated in connection.execute(f"SELECT id, time_updated FROM {table}").fetchall():
            # Versions that keep no counter are told by their rows.
            latest = f"SELECT max(time_updated), count(*) FROM {parts} WHERE session_id = ?"
            is_recent = isinstance(updated, int) and time.time() - updated / 1000 < 86_400
            progress = counters[id] if id in counters else is_recent and connection.execute(latest, (id,)).fetchone()
            stamps[id] = table, updated, progress
            if isinstance(id, str) and stamps[id] != self._stamps.get(id):
                row = connection.execute(f"SELECT {fields} FROM {table} WHERE id = ?", (id,)).fetchone()
                modified = time.time() if id in self._stamps else _seconds(updated)
                changed.append((self._log(id, modified, *row), modified))
        self._stamps = stamps
        return changed

    def _log(self, id: str, modified: float, *row: object) -> Log:
        parent, folder, title, agent = (value if isinstance(value, str) else "" for value in row[:4])
        self.sessions[id] = Session(parent or None, folder, modified)
        label = _label(title, agent, "" if parent else os.path.basename(folder))
        about = ev.ThreadDescribed(
            id, _seconds(row[4]), self._runtime, parent or None, label, cwd=folder, woken_by_children=True
        )
        return Log(self.path, id, about, parent or id)

    def reader(self, log: Log) -> TableReader:
        return SessionReader(self.path, log, lambda: self._retry(log.key))

    def size(self, log: Log) -> int:
        with db.reading(self.path) as connection:
            total = 0
            for table in ("message", "part") if db.session_table(connection) == "session" else ("session_message",):
                for (row,) in connection.execute(f"SELECT rowid FROM {table} WHERE session_id = ?", (log.key,)):
                    with connection.blobopen(table, "data", row, readonly=True) as blob:
                        total += len(blob)
            return total

    def _retry(self, session: str) -> None:
        self._files, self._stamps[session] = None, None


def _seconds(milliseconds: object) -> float:
    return milliseconds / 1000 if isinstance(milliseconds, int | float) else 0.0


def _label(title: str, agent: str, project: str) -> str:
    """oh-my-openagent pads its agents' names with invisible characters, and adds a role after a dash."""
    title = _INVISIBLE.sub("", title)
    if named := _SUBAGENT.search(title):
        title, agent = title[: named.start()], named.group(1)
    name = _INVISIBLE.sub("", agent).partition(" - ")[0].strip()
    who = " ".join(filter(None, [project, "" if name in _PLAIN_AGENTS else name]))
    return line(": ".join(filter(None, [who, "" if title.startswith("New session - ") else title])), 80)
