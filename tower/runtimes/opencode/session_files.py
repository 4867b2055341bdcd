"""This module loads a session of the releases that kept one JSON file for each session, message and part.

The files hold what version 1 later put into rows. So they are loaded into such tables, and read like any database.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tower.runtimes.common.numbers import as_count
from tower.runtimes.common.records import loose, text_at

_TABLES = """
CREATE TABLE session (id PRIMARY KEY, version);
CREATE TABLE message (id PRIMARY KEY, session_id, time_created, time_updated, data);
CREATE TABLE part (id, message_id, session_id, time_created, time_updated, data);
CREATE INDEX part_by_message ON part (message_id);
"""


def is_session_file(path: Path) -> bool:
    return path.suffix == ".json" and path.parent.parent.name == "session"


def message_folder(session_file: Path) -> Path:
    return session_file.parents[2] / "message" / session_file.stem


def files_of(session_file: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Yields the file of each message, with those of its parts."""
    parts = session_file.parents[2] / "part"
    for message in _json_files(message_folder(session_file)):
        yield message, _json_files(parts / message.stem)


def _json_files(folder: Path) -> list[Path]:
    return sorted(filter(Path.is_file, folder.glob("*.json")))


def load(session_file: Path, connection: sqlite3.Connection) -> None:
    session = session_file.stem
    connection.executescript(_TABLES)
    version = text_at(loose(session_file.read_bytes()), "version")
    connection.execute("INSERT INTO session VALUES (?, ?)", (session, version))
    for message, parts in files_of(session_file):
        with suppress(FileNotFoundError):
            data = message.read_bytes()
            times = loose(data).get("time")
            created = as_count(times.get("created")) if isinstance(times, dict) else 0
            # A file that is damaged has no time. It must not pass for a fork's copy, which is older than its session.
            created = created or round(message.stat().st_mtime * 1000)
            connection.execute(
                "INSERT INTO message VALUES (?, ?, ?, ?, ?)", (message.stem, session, created, created, data)
            )
            rows = ((part.stem, message.stem, session, created, created, part.read_bytes()) for part in parts)
            connection.executemany("INSERT INTO part VALUES (?, ?, ?, ?, ?, ?)", rows)
