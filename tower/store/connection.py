"""An SQLite file with a version, whose failures come out as one line for the operator."""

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
    def __init__(self, path: Path, holds: str) -> None:
        """`holds` names what a user would lose by moving the file away."""
        self._path, self._holds = path, holds
        self._writing = asyncio.Lock()

    @contextmanager
    def explained(self) -> Iterator[None]:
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
        """Entry n takes a file from version n to n + 1. A released entry never changes."""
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
        """All or nothing, and on disk when it ends."""
        async with self._writing:
            with self.explained():
                try:
                    yield self._sql
                    await self._sql.commit()
                except BaseException:
                    await self._sql.rollback()
                    raise
