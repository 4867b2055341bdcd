"""The standing orders, the changes that can still be undone, and what children have cost to start."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import aiosqlite
import msgspec

from tower.core.errors import TowerError
from tower.core.orders import Change, Order
from tower.core.startup import Place
from tower.core.text import line
from tower.core.thread import Startup

_STARTUPS = 200

MIGRATIONS = (
    """
    CREATE TABLE orders (position INTEGER PRIMARY KEY, body TEXT NOT NULL);
    CREATE TABLE changes (position INTEGER PRIMARY KEY, body TEXT NOT NULL);
    """,
    # Orders also gain kinds and terms, which a release that knows only format 1 would take for damage.
    """
    CREATE TABLE startups (
        position INTEGER PRIMARY KEY, runtime TEXT NOT NULL, folder TEXT NOT NULL, tokens INTEGER NOT NULL, cost REAL
    );
    """,
)
"""Entry n takes a database from version n to n + 1. A released entry never changes."""


class Store:
    def __init__(self, connection: aiosqlite.Connection, path: Path) -> None:
        self._connection, self._path = connection, path
        self._writing = asyncio.Lock()

    async def load(self) -> tuple[list[Order], list[Change]]:
        with _explained(self._path):
            orders = await self._connection.execute_fetchall("SELECT body FROM orders ORDER BY position")
            changes = await self._connection.execute_fetchall("SELECT body FROM changes ORDER BY position")
            return (
                [msgspec.json.decode(body, type=Order) for (body,) in orders],
                [msgspec.json.decode(body, type=Change) for (body,) in changes],
            )

    async def save(self, orders: Sequence[Order], changes: Sequence[Change]) -> None:
        """All or nothing, and on disk when it returns."""
        async with self._transaction():
            for table, values in (("orders", orders), ("changes", changes)):
                await self._connection.execute(f"DELETE FROM {table}")
                bodies = [(msgspec.json.encode(value).decode(),) for value in values]
                await self._connection.executemany(f"INSERT INTO {table} (body) VALUES (?)", bodies)

    async def load_startups(self) -> dict[Place, Startup]:
        with _explained(self._path):
            rows = await self._connection.execute_fetchall(
                "SELECT runtime, folder, tokens, cost FROM startups ORDER BY position"
            )
        return {(runtime, folder): Startup(tokens, cost) for runtime, folder, tokens, cost in rows}

    async def save_startups(self, startups: Mapping[Place, Startup]) -> None:
        rows = [(runtime, line(folder, 4096), *startup) for (runtime, folder), startup in startups.items()]
        async with self._transaction():
            await self._connection.execute("DELETE FROM startups")
            await self._connection.executemany(
                "INSERT INTO startups (runtime, folder, tokens, cost) VALUES (?, ?, ?, ?)", rows[-_STARTUPS:]
            )

    @asynccontextmanager
    async def _transaction(self) -> AsyncIterator[None]:
        async with self._writing:
            with _explained(self._path):
                try:
                    yield
                    await self._connection.commit()
                except BaseException:
                    await self._connection.rollback()
                    raise


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.OperationalError, OSError) as error:
        raise TowerError(f"cannot use {path}: {error}") from None
    except (sqlite3.Error, msgspec.DecodeError) as error:
        raise TowerError(f"{path} is damaged ({error}): move it away to start with no orders") from None


@asynccontextmanager
async def open_store(path: Path) -> AsyncIterator[Store]:
    with _explained(path):
        if not path.exists():
            path.touch(0o600)
        connection = await aiosqlite.connect(path)
    try:
        with _explained(path):
            ((version,),) = await connection.execute_fetchall("PRAGMA user_version")
            if version > len(MIGRATIONS):
                raise TowerError(f"{path} is from a newer tower (format {version}), so it was left as it is")
            for reached, script in enumerate(MIGRATIONS[version:], version + 1):
                await connection.executescript(f"BEGIN; {script} PRAGMA user_version = {reached}; COMMIT;")
        yield Store(connection, path)
    finally:
        await connection.close()
