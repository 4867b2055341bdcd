"""This module opens OpenCode's database, read-only and for a moment at a time.

The database also holds credentials, in tables that tower never names.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tower.runtimes.opencode import session_files

LOCK_TIMEOUT_S = 0.1


class DatabaseLocked(OSError):
    """A DatabaseLocked is raised when another connection keeps the database from being read."""


@contextmanager
def snapshot(path: Path, lock_timeout_s: float = LOCK_TIMEOUT_S) -> Iterator[sqlite3.Connection]:
    """Opens one consistent view of a database, or of an older release's session. Every failure is an OSError."""
    # With no write-ahead log nothing has the database open, and a plain read-only connection would leave files behind.
    mode = "mode=ro" if path.with_name(f"{path.name}-wal").exists() else "immutable=1"
    is_in_files = session_files.is_session_file(path)
    # An empty name gives a temporary database, which SQLite moves out of memory if it grows large.
    name = "" if is_in_files else f"{path.as_uri()}?{mode}"
    try:
        with closing(sqlite3.connect(name, uri=True, timeout=lock_timeout_s)) as connection:
            connection.text_factory = lambda data: data.decode(errors="replace")
            if is_in_files:
                session_files.load(path, connection)
            else:
                connection.execute("BEGIN")
            yield connection
    except sqlite3.Error as error:
        is_locked = getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")
        kind = DatabaseLocked if is_locked else OSError
        raise kind(0, str(error)) from None


def tables(connection: sqlite3.Connection) -> set[str]:
    return {name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}


def session_table(connection: sqlite3.Connection) -> str | None:
    """Returns the newest table of sessions. An upgrade copies the sessions and leaves the old tables behind."""
    present = tables(connection)
    return next((table for table in ("session_v2", "session") if table in present), None)
