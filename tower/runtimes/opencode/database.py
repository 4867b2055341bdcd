"""This module finds out which sessions OpenCode's database holds, and which of them have changed."""

import os
import re
import sqlite3
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tower.core import events as ev
from tower.core.text import line
from tower.runtimes.base import Log, TableReader
from tower.runtimes.common.branches import branch_at
from tower.runtimes.opencode import connection as db

_INVISIBLE_CHARACTERS = re.compile("[\u200b-\u200d\u2060\ufeff]")
_SUBAGENT_SUFFIX = re.compile(r" \(@(.+) subagent\)$")
_NEWER_SESSION_TABLE = re.compile(r"session_v([3-9]|\d\d+)")
_UNNAMED_AGENTS = ("", "build", "general")
_FILE_TIME_RESOLUTION_S = 0.05
"""A file can be written again within this time without its size or its time changing."""
_ROW_CHECK_WINDOW_S = 86_400
"""Where a session has no event counter, its rows are checked for this long after its last update."""


class Session(NamedTuple):
    """A Session is what tower needs of a session to find its process."""

    parent: str | None
    folder: str
    active_at: float


class SessionDatabase:
    """A SessionDatabase is one of OpenCode's database files. Each session in it is the log of one thread.

    `changes` may run on any thread, one call at a time, while the readers run on the event loop.
    """

    def __init__(self, path: Path, runtime: str) -> None:
        self.path = path
        self._runtime = runtime
        self.sessions: dict[str, Session] = {}
        self.caveat = ""
        self._file_states: list[tuple[int, int]] | None = None
        """These are the sizes and times of the database and its write-ahead log at the last query."""
        self._revisions: dict[str, object] = {}
        """This maps each session to a value that changes whenever the session does."""
        self._failed_reads: set[str] = set()
        """These sessions are reported as changed once more, because reading them failed."""

    def changes(self) -> list[tuple[Log, float]]:
        while self._failed_reads:
            self._revisions[self._failed_reads.pop()] = None
            self._file_states = None
        stats = [os.stat(path) for path in (self.path, f"{self.path}-wal") if os.path.exists(path)]
        file_states = [(stat.st_size, stat.st_mtime_ns) for stat in stats]
        if not stats or file_states == self._file_states:
            return []
        written_at = max(stat.st_mtime for stat in stats)
        next_write_will_show = abs(time.time() - written_at) > _FILE_TIME_RESOLUTION_S
        with db.snapshot(self.path) as connection:
            changed = self._changed_sessions(connection)
        self._file_states = file_states if next_write_will_show else None
        return changed

    def logs(self) -> list[tuple[Log, float]]:
        self._revisions = {}
        self._file_states = None
        return self.changes()

    def revision(self, log: Log) -> str:
        return str(self._revisions.get(log.key))

    def reader(self, log: Log) -> TableReader:
        from tower.runtimes.opencode.reader import SessionRowReader

        return SessionRowReader(self.path, log, partial(self._failed_reads.add, log.key))

    def size(self, log: Log) -> int:
        total = 0
        with db.snapshot(self.path) as connection:
            tables = ("message", "part") if db.session_table(connection) == "session" else ("session_message",)
            for table in tables:
                for (row,) in connection.execute(f"SELECT rowid FROM {table} WHERE session_id = ?", (log.key,)):
                    with connection.blobopen(table, "data", row, readonly=True) as blob:
                        total += len(blob)
        return total

    def _changed_sessions(self, connection: sqlite3.Connection) -> list[tuple[Log, float]]:
        newer = sorted(filter(_NEWER_SESSION_TABLE.fullmatch, db.tables(connection)))
        self.caveat = f"its table {newer[0]} is from a newer OpenCode, so sessions may be missing" if newer else ""
        table = db.session_table(connection)
        if table is None:
            return []
        counters = _event_counters(connection)
        columns = {row[1] for row in connection.execute(f"PRAGMA table_info({table})")}
        agent = "agent" if "agent" in columns else "NULL"
        describe = f"SELECT parent_id, directory, title, {agent}, time_created FROM {table} WHERE id = ?"
        changed = []
        revisions: dict[str, object] = {}
        for id, updated in connection.execute(f"SELECT id, time_updated FROM {table}").fetchall():
            progress = counters[id] if id in counters else _row_summary(connection, table, id, updated)
            revisions[id] = table, updated, progress
            if isinstance(id, str) and revisions[id] != self._revisions.get(id):
                modified = time.time() if id in self._revisions else _seconds(updated)
                row = connection.execute(describe, (id,)).fetchone()
                changed.append((self._record_session(id, modified, row), modified))
        self._revisions = revisions
        return changed

    def _record_session(self, id: str, modified: float, row: tuple[object, ...]) -> Log:
        log = session_log(self.path, self._runtime, id, row)
        self.sessions[id] = Session(log.about.parent, log.about.cwd or "", modified)
        return log


def session_log(path: Path, runtime: str, id: str, row: tuple[object, ...]) -> Log:
    """Describes a session. `row` holds its parent, folder, title, agent and time of creation, as they were stored."""
    *texts, created = row
    parent, folder, title, agent = (value if isinstance(value, str) else "" for value in texts)
    title, agent = _title_and_agent(title, agent)
    who = " ".join(filter(None, ["" if parent else os.path.basename(folder), agent]))
    label = line(": ".join(filter(None, [who, title])), 80)
    born = _seconds(created)
    branch = branch_at(folder, born)
    about = ev.ThreadDescribed(
        id, born, runtime, parent or None, label, cwd=folder, woken_by_children=True, title=title, branch=branch
    )
    return Log(path, id, about, parent or id)


def _event_counters(connection: sqlite3.Connection) -> dict[str, object]:
    """Returns each session's event counter, which every write moves. The session's own time lags behind its parts.

    The events themselves can be hundreds of megabytes each, and are never touched.
    """
    if "event_sequence" not in db.tables(connection):
        return {}
    return dict(connection.execute("SELECT aggregate_id, seq FROM event_sequence"))


def _row_summary(connection: sqlite3.Connection, table: str, session: str, updated: object) -> object:
    """Returns a value that changes with a recent session's rows, for the versions that keep no event counter."""
    if not isinstance(updated, int) or time.time() - updated / 1000 >= _ROW_CHECK_WINDOW_S:
        return None
    rows = "part" if table == "session" else "session_message"
    query = f"SELECT max(time_updated), count(*) FROM {rows} WHERE session_id = ?"
    return connection.execute(query, (session,)).fetchone()


def _seconds(milliseconds: object) -> float:
    return milliseconds / 1000 if isinstance(milliseconds, int | float) else 0.0


def _title_and_agent(title: str, agent: str) -> tuple[str, str]:
    """Returns the session's title and its agent's name, each of which is empty if it would say nothing."""
    # oh-my-openagent pads its agents' names with invisible characters, and adds a role after a dash.
    title = _INVISIBLE_CHARACTERS.sub("", title)
    if suffix := _SUBAGENT_SUFFIX.search(title):
        title = title[: suffix.start()]
        agent = suffix.group(1)
    agent = _INVISIBLE_CHARACTERS.sub("", agent).partition(" - ")[0].strip()
    if agent in _UNNAMED_AGENTS:
        agent = ""
    if title.startswith(("New session - ", "Child session - ")):
        title = ""
    return line(title), agent
