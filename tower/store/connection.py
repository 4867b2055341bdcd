"""This module opens and migrates tower's SQLite files."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

import aiosqlite
import msgspec
import zstandard

from tower.core.errors import TowerError


class Connection:
    """A Connection is an SQLite file with a version. Each failure comes out as a TowerError that names the file."""

    def __init__(self, path: Path, holds: str) -> None:
        """`holds` names what a user would lose by moving the file away."""
        self._path = path
        self._holds = holds
        self._writing = asyncio.Lock()

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turns an error in reading or writing the file, or in decoding what it holds, into a TowerError."""
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            raise TowerError(f"cannot use {self._path}: {error}") from None
        except (sqlite3.Error, msgspec.DecodeError, zstandard.ZstdError) as error:
            raise TowerError(
                f"{self._path} is damaged ({error}): move it away to start with no {self._holds}"
            ) from None

    @asynccontextmanager
    async def opened(self, migrations: Sequence[str]) -> AsyncIterator["Connection"]:
        """Opens the file and brings it up to date.

        The migration at index n takes a file from version n to n + 1. A released migration never changes.
        """
        with self.explained():
            if not self._path.exists():
                self._path.touch(0o600)
            self._sql = await aiosqlite.connect(self._path)
        try:
            ((version,),) = await self.rows("PRAGMA user_version")
            if version > len(migrations):
                raise TowerError(f"{self._path} is from a newer tower (format {version}), so it was left as it is")
            with self.explained():
                for reached, script in enumerate(migrations[version:], version + 1):
                    await self._sql.executescript(f"BEGIN; {script} PRAGMA user_version = {reached}; COMMIT;")
            yield self
        finally:
            await self._sql.close()

    async def rows(self, query: str, *values: object) -> list[Any]:
        with self.explained():
            return list(await self._sql.execute_fetchall(query, values))

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[aiosqlite.Connection]:
        """All the changes in the block are on disk when it ends. If it raises, none of them is."""
        async with self._writing:
            with self.explained():
                try:
                    yield self._sql
                    await self._sql.commit()
                except BaseException:
                    await self._sql.rollback()
                    raise
