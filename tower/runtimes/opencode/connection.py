"""Short, read-only looks into OpenCode's database. It also holds credentials, in tables that are never named here."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """One consistent snapshot. Every failure is an OSError."""
    # With no write-ahead log nothing has the database open, and a plain read-only connection would leave files behind.
    mode = "mode=ro" if path.with_name(f"{path.name}-wal").exists() else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True, timeout=0.1)) as connection:
            connection.text_factory = lambda data: data.decode(errors="replace")
            connection.execute("BEGIN")
            yield connection
    except sqlite3.Error as error:
        raise OSError(0, str(error)) from None


def tables(connection: sqlite3.Connection) -> set[str]:
    return {name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}


def session_table(connection: sqlite3.Connection) -> str | None:
    """An upgrade copies the sessions and leaves the old tables behind, frozen, so only one generation is read."""
    present = tables(connection)
    return next((table for table in ("session_v2", "session") if table in present), None)
