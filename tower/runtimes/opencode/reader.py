"""This module reads the rows of one session that have changed, in the tables of either version."""

import re
import sqlite3
import time
from collections.abc import Callable, Iterator
from math import inf
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from tower.core import events as ev
from tower.runtimes.base import BrokenRecord, Log, ReadProgress, Rewritten
from tower.runtimes.common.numbers import as_count
from tower.runtimes.common.records import decode
from tower.runtimes.opencode import connection as db
from tower.runtimes.opencode.events import SessionEvents
from tower.runtimes.opencode.records import MESSAGE, PART, USER_ROLE, Message, Part
from tower.runtimes.opencode.spend import SessionTotal, SpendReconciler

T = TypeVar("T")

_MAX_VALUE_BYTES = 32 << 20
_HEAD_BYTES = 512
_ROWS_PER_STEP = 200
_IGNORED_PARTS = ("agent", "file", "patch", "reasoning", "retry", "snapshot", "step-start", "subtask")
_IGNORED_PART_HEAD = re.compile(rb'\{\s*"type"\s*:\s*"(?:%s)"' % "|".join(_IGNORED_PARTS).encode())
_IGNORED_MESSAGES = (
    "agent-switched",
    "compaction",
    "location-switched",
    "model-switched",
    "shell",
    "skill",
    "synthetic",
    "system",
)
_TOTAL_QUERY = (
    "SELECT tokens_input, tokens_cache_read, tokens_cache_write, max(tokens_output, 0) + max(tokens_reasoning, 0), "
    "cost, fork_session_id, time_updated FROM session_v2 WHERE id = ?"
)
_OUTCOMES: dict[str | None, ev.Outcome] = {"succeeded": "done", "interrupted": "killed"}


class _RowHeader(NamedTuple):
    """A _RowHeader is a message or a part without its data, which is loaded only if it is needed."""

    rowid: int
    id: str
    created: float
    updated_ms: int
    message: str
    """This is the message that a part of version 1 belongs to."""
    type: str
    """This is the type of a message of version 2."""


class SessionRowReader:
    """A SessionRowReader turns the changed rows of one session into events."""

    def __init__(self, path: Path, log: Log, on_failure: Callable[[], None]) -> None:
        """`on_failure` is called when a reading fails, so that the session is polled again."""
        self._path = path
        self._thread = log.about.thread
        self._born = log.about.at
        self._on_failure = on_failure
        self._events = SessionEvents(self._thread, log.about.cwd or "")
        self._spend = SpendReconciler(self._thread)
        self._table: str | None = None
        self._version: str | None = None
        self._total: SessionTotal | None = None
        self._read_until_ms: dict[str, int] = {}
        """This gives, for each table, the newest time of update among the rows that have been read."""
        self._roles: dict[str, str] = {}
        self._sizes: dict[str, int] = {}
        self._broken: set[str] = set()
        self._unknown: set[str] = set()

    def standing(self) -> ReadProgress:
        return ReadProgress(sum(self._sizes.values()), len(self._broken), len(self._unknown), self._version)

    def poll(self) -> Iterator[list[ev.Event]]:
        events: list[ev.Event] = []
        failure = None
        self._total = None
        try:
            yield from self._collect(events)
        except OSError as error:
            self._on_failure()
            failure = error
        # The events from before a failure would not be made a second time, so they go out all the same.
        if self._total:
            events = self._spend.reconcile(self._total, events)
        yield sorted(events, key=lambda event: event.at)
        if failure:
            raise failure

    def _collect(self, events: list[ev.Event]) -> Iterator[list[ev.Event]]:
        """Adds the events of the changed rows to the list, and yields an empty list after each step."""
        deadline = time.monotonic() + db.LOCK_TIMEOUT_S
        while True:
            try:
                # SQLite's own wait for a lock would stall the event loop, so each try is a step of its own.
                with db.snapshot(self._path, lock_timeout_s=0) as connection:
                    for number, of_row in enumerate(self._read(connection), 1):
                        events += of_row
                        if number % _ROWS_PER_STEP == 0:
                            yield []
                return
            except db.DatabaseLocked:
                if time.monotonic() >= deadline:
                    raise
            yield []

    def _read(self, connection: sqlite3.Connection) -> Iterator[list[ev.Event]]:
        table = db.session_table(connection)
        if self._table and table != self._table:
            # OpenCode has been upgraded, and has copied the session into new tables.
            raise Rewritten
        self._table = table
        session = connection.execute(f"SELECT version FROM {table} WHERE id = ?", (self._thread,)).fetchone()
        if session is None:
            return
        self._version = str(session[0])
        if table == "session":
            yield from self._read_version_1(connection)
        else:
            self._total = self._read_total(connection)
            yield from self._read_version_2(connection)

    def _read_total(self, connection: sqlite3.Connection) -> SessionTotal:
        *counts, cost, origin, updated = connection.execute(_TOTAL_QUERY, (self._thread,)).fetchone()
        return SessionTotal(
            ev.Tokens(*map(as_count, counts)),
            cost if isinstance(cost, float) and 0 <= cost < inf else None,
            origin is not None,
            updated / 1000 if isinstance(updated, int) else self._born,
        )

    def _changed_rows(self, connection: sqlite3.Connection, table: str, order: str) -> list[_RowHeader]:
        """Lists the changed rows. Those of the newest millisecond are listed again, since one may change within it."""
        message = "message_id" if table == "part" else "''"
        kind = "type" if table == "session_message" else "''"
        query = (
            "SELECT rowid, CAST(id AS TEXT), CAST(time_created AS INTEGER) / 1000.0, CAST(time_updated AS INTEGER), "
            f"CAST({message} AS TEXT), CAST({kind} AS TEXT) FROM {table} "
            f"WHERE session_id = ? AND time_updated >= ? ORDER BY {order}"
        )
        return [
            _RowHeader(*row) for row in connection.execute(query, (self._thread, self._read_until_ms.get(table, 0)))
        ]

    def _mark_read(self, table: str, rows: list[_RowHeader]) -> None:
        if rows:
            self._read_until_ms[table] = max(row.updated_ms for row in rows)

    def _load(
        self,
        connection: sqlite3.Connection,
        table: str,
        row: _RowHeader,
        decoder: msgspec.json.Decoder[T],
        from_head: Callable[[bytes], T | None] | None = None,
    ) -> T | None:
        """Decodes a row's data, or returns None if it is broken. `from_head` may answer from its first bytes alone."""
        # A blob handle gives a value's size and first bytes without loading it.
        with connection.blobopen(table, "data", row.rowid, readonly=True) as blob:
            self._sizes[row.id] = len(blob)
            head = blob.read(_HEAD_BYTES)
            value = from_head(head) if from_head else None
            try:
                if value is None:
                    if len(blob) > _MAX_VALUE_BYTES:
                        raise BrokenRecord
                    value = decode(decoder, head + blob.read())
            except BrokenRecord:
                self._broken.add(row.id)
                return None
        self._broken.discard(row.id)
        return value

    def _read_version_1(self, connection: sqlite3.Connection) -> Iterator[list[ev.Event]]:
        messages = []
        message_rows = self._changed_rows(connection, "message", "time_created, id")
        for row in message_rows:
            # A fork copies its origin's messages under new ids, but with their old times.
            if row.created < self._born:
                self._roles[row.id] = "copy"
            elif message := self._load(connection, "message", row, MESSAGE, _user_message):
                self._roles[row.id] = message.role or ""
                messages.append((row, message))
            yield []
        part_rows = self._changed_rows(connection, "part", "time_created, id")
        for row in part_rows:
            role = self._roles.get(row.message)
            part = None if role == "copy" else self._load(connection, "part", row, PART, _ignored_part)
            if part is None or part.type in _IGNORED_PARTS:
                continue
            if part.type == "compaction":
                self._events.compaction_is_automatic = bool(part.auto)
            elif part.type == "step-finish":
                self._events.step(row.message, row.id, part)
            elif part.type not in ("text", "tool"):
                self._unknown.add(row.id)
            elif role == "user":
                yield self._events.task(row.message, "" if part.synthetic else part.text or "", row.created)
            else:
                yield self._events.part(row.message, part, row.updated_ms / 1000)
        for row, message in messages:
            if message.role == "assistant":
                yield self._events.reply(row.id, message, row.created)
            else:
                self._events.prompt(row.id, row.created)
        self._mark_read("message", message_rows)
        self._mark_read("part", part_rows)

    def _read_version_2(self, connection: sqlite3.Connection) -> Iterator[list[ev.Event]]:
        rows = self._changed_rows(connection, "session_message", "seq")
        for row in rows:
            if row.type in ("user", "assistant", "idle"):
                if message := self._load(connection, "session_message", row, MESSAGE):
                    yield self._events_of_version_2(row, message)
            elif row.type not in _IGNORED_MESSAGES:
                self._unknown.add(row.id)
        self._mark_read("session_message", rows)

    def _events_of_version_2(self, row: _RowHeader, message: Message) -> list[ev.Event]:
        if row.created < self._born:
            self._spend.note_copy(row.id, message.tokens.tokens() if message.tokens else ev.Tokens())
            return []
        if row.type == "user":
            self._events.prompt(row.id, row.created)
            return self._events.task(row.id, message.text or "", row.created)
        if row.type == "assistant":
            of_parts = []
            for part in message.content or ():
                of_parts += self._events.part(row.id, part, row.updated_ms / 1000)
            return self._events.reply(row.id, message, row.created) + of_parts
        if row.id in self._roles:
            return []
        self._roles[row.id] = "idle"
        return [self._events.turn_ended(row.created, _OUTCOMES.get(message.outcome, "failed"), message.error)]


def _user_message(head: bytes) -> Message | None:
    """Recognizes a user's message by its head. Nothing in one is needed, and its diffs of the worktree can be huge."""
    return Message("user") if USER_ROLE.search(head) else None


def _ignored_part(head: bytes) -> Part | None:
    """Recognizes by its head a part that gives no events."""
    return Part(_IGNORED_PARTS[0]) if _IGNORED_PART_HEAD.match(head) else None
