"""This module stores the orders, the changes that can be undone, the messages, and what children cost to start."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path

import msgspec

from tower.core.messages import MAX_SETTLED, AgentMessage
from tower.core.orders.change import OrderChange
from tower.core.orders.types import Order
from tower.core.startup import Project
from tower.core.text import line
from tower.core.thread import Startup
from tower.store.connection import Connection

MIGRATIONS = (
    """
    CREATE TABLE orders (position INTEGER PRIMARY KEY, body TEXT NOT NULL);
    CREATE TABLE changes (position INTEGER PRIMARY KEY, body TEXT NOT NULL);
    """,
    # In format 2 orders also gain kinds and terms, which a release that knows only format 1 would take for damage.
    """
    CREATE TABLE startups (
        position INTEGER PRIMARY KEY, runtime TEXT NOT NULL, folder TEXT NOT NULL, tokens INTEGER NOT NULL, cost REAL
    );
    """,
    # Format 3 also has the order that chooses a model, and a kill's reason. And a thread's provider now follows its
    # endpoint, so the orders that were given before are marked to keep the threads that they held.
    """
    CREATE TABLE messages (
        position INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, thread TEXT NOT NULL, state TEXT NOT NULL,
        body TEXT NOT NULL
    );
    UPDATE orders SET body = json_set(body, '$.by_default_provider', json('true'))
    WHERE json_valid(body) AND json_extract(body, '$.scope.kind') = 'provider';
    """,
)
_MAX_STARTUP_ROWS = 200


class Store:
    """A Store is the daemon's main database.

    The file is opened for each use, so a disk that was full when the daemon started is no obstacle later.
    """

    def __init__(self, path: Path) -> None:
        self._path = path

    def _opened(self) -> AbstractAsyncContextManager[Connection]:
        return Connection(self._path, "orders").opened(MIGRATIONS)

    @property
    def _is_new(self) -> bool:
        return not (self._path.exists() and self._path.stat().st_size)

    async def load(self) -> tuple[list[Order], list[OrderChange]]:
        if self._is_new:
            return [], []
        async with self._opened() as connection:
            orders = await connection.rows("SELECT body FROM orders ORDER BY position")
            changes = await connection.rows("SELECT body FROM changes ORDER BY position")
            with connection.explained():
                return (
                    [msgspec.json.decode(body, type=Order) for (body,) in orders],
                    [msgspec.json.decode(body, type=OrderChange) for (body,) in changes],
                )

    async def save(self, orders: Sequence[Order], changes: Sequence[OrderChange]) -> None:
        async with self._opened() as connection, connection.transaction() as sql:
            for table, values in (("orders", orders), ("changes", changes)):
                await sql.execute(f"DELETE FROM {table}")
                bodies = [(msgspec.json.encode(value).decode(),) for value in values]
                await sql.executemany(f"INSERT INTO {table} (body) VALUES (?)", bodies)

    async def load_messages(self, thread: str | None = None) -> list[AgentMessage]:
        """Returns the messages of one thread or of all, oldest first."""
        if self._is_new:
            return []
        async with self._opened() as connection:
            query = "SELECT body FROM messages WHERE thread = coalesce(?, thread) ORDER BY position"
            rows = await connection.rows(query, thread)
            with connection.explained():
                return [msgspec.json.decode(body, type=AgentMessage) for (body,) in rows]

    async def save_messages(self, messages: Sequence[AgentMessage]) -> None:
        """Adds or updates these messages, and drops the oldest settled ones beyond the limit."""
        rows = [(each.id, each.thread, each.state, msgspec.json.encode(each).decode()) for each in messages]
        async with self._opened() as connection, connection.transaction() as sql:
            await sql.executemany(
                "INSERT INTO messages (id, thread, state, body) VALUES (?, ?, ?, ?) ON CONFLICT (id) "
                "DO UPDATE SET thread = excluded.thread, state = excluded.state, body = excluded.body",
                rows,
            )
            await sql.execute(
                "DELETE FROM messages WHERE position IN "
                "(SELECT position FROM messages WHERE state != 'waiting' ORDER BY position DESC LIMIT -1 OFFSET ?)",
                (MAX_SETTLED,),
            )

    async def load_startups(self) -> dict[Project, Startup]:
        if self._is_new:
            return {}
        async with self._opened() as connection:
            rows = await connection.rows("SELECT runtime, folder, tokens, cost FROM startups ORDER BY position")
        return {(runtime, folder): Startup(tokens, cost) for runtime, folder, tokens, cost in rows}

    async def save_startups(self, startups: Mapping[Project, Startup]) -> None:
        rows = [(runtime, line(folder, 4096), *startup) for (runtime, folder), startup in startups.items()]
        async with self._opened() as connection, connection.transaction() as sql:
            await sql.execute("DELETE FROM startups")
            await sql.executemany(
                "INSERT INTO startups (runtime, folder, tokens, cost) VALUES (?, ?, ?, ?)", rows[-_MAX_STARTUP_ROWS:]
            )
