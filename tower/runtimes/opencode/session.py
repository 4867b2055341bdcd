"""Reads what has changed in one session's rows."""

import re
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from tower.core import events as ev
from tower.runtimes.base import BrokenRecord, Log, ReadProgress, Rewritten
from tower.runtimes.common.records import decode
from tower.runtimes.opencode import connection as db
from tower.runtimes.opencode.records import MESSAGE, PART, Message, Part
from tower.runtimes.opencode.story import Story

T = TypeVar("T")

_LARGEST = 32 << 20
_HEAD = 512
_BATCH = 200
_IS_USER = re.compile(rb'"role"\s*:\s*"user"')
_SILENT_PARTS = ("agent", "file", "patch", "reasoning", "retry", "snapshot", "step-finish", "step-start", "subtask")
_IS_SILENT = re.compile(rb'\{\s*"type"\s*:\s*"(?:%s)"' % "|".join(_SILENT_PARTS).encode())
_SILENT_MESSAGES = (
    "agent-switched",
    "compaction",
    "location-switched",
    "model-switched",
    "shell",
    "skill",
    "synthetic",
    "system",
)
_TOTALS = (
    ", tokens_input, tokens_cache_read, tokens_cache_write, tokens_output + tokens_reasoning, cost, fork_session_id, "
    "time_updated"
)
_OUTCOMES: dict[str | None, ev.Outcome] = {"succeeded": "done", "interrupted": "killed"}


class _Row(NamedTuple):
    rowid: int
    id: str
    about: str
    """For a part, its message. For a message of generation 2, its type."""
    created: float
    updated: int


class SessionReader:
    def __init__(self, path: Path, log: Log, retry: Callable[[], None]) -> None:
        self._path, self._thread, self._born, self._retry = path, log.about.thread, log.about.at, retry
        self._story = Story(self._thread, log.about.cwd or "")
        self._table: str | None = None
        self._cursors: dict[str, int] = {}
        self._roles: dict[str, str] = {}
        self._sizes: dict[str, int] = {}
        self._broken: set[str] = set()
        self._unknown: set[str] = set()
        self._version: str | None = None
        self._copied: dict[str, ev.Tokens] = {}
        self._own, self._told, self._told_cost = ev.Tokens(), ev.Tokens(), 0.0
        self._model: str | None = None

    def standing(self) -> ReadProgress:
        return ReadProgress(sum(self._sizes.values()), len(self._broken), len(self._unknown), self._version)

    def poll(self) -> Iterator[list[ev.Event]]:
        events: list[ev.Event] = []
        totals = failure = None
        try:
            with db.reading(self._path) as connection:
                table = db.session_table(connection)
                if table != (self._table or table):
                    raise Rewritten
                self._table, is_first = table, table == "session"
                query = f"SELECT version{'' if is_first else _TOTALS} FROM {table} WHERE id = ?"
                if (found := connection.execute(query, (self._thread,)).fetchone()) is None:
                    return
                self._version, totals = str(found[0]), found[1:]
                rows = self._first_generation(connection) if is_first else self._second_generation(connection)
                for number, told in enumerate(rows, 1):
                    events += told
                    if number % _BATCH == 0:
                        yield []
        except OSError as error:
            self._retry()
            failure = error
        # What was told before a failure will not be told again, so it goes out all the same.
        yield sorted(self._squared(totals, events) if totals else events, key=lambda event: event.at)
        if failure:
            raise failure

    def _changed(self, connection: sqlite3.Connection, table: str, about: str, order: str) -> list[_Row]:
        """Rows of the newest millisecond are read twice, since one may change again within it."""
        query = (
            f"SELECT rowid, CAST(id AS TEXT), CAST({about} AS TEXT), CAST(time_created AS INTEGER) / 1000.0, "
            f"CAST(time_updated AS INTEGER) FROM {table} WHERE session_id = ? AND time_updated >= ? ORDER BY {order}"
        )
        return [_Row(*row) for row in connection.execute(query, (self._thread, self._cursors.get(table, 0)))]

    def _advance(self, table: str, rows: list[_Row]) -> None:
        self._cursors[table] = max((row.updated for row in rows), default=self._cursors.get(table, 0))

    def _load(
        self,
        connection: sqlite3.Connection,
        table: str,
        row: _Row,
        decoder: msgspec.json.Decoder[T],
        skip: Callable[[bytes], T | None],
    ) -> T | None:
        """A blob handle gives a value's size and first bytes without loading it. `skip` may answer from those."""
        with connection.blobopen(table, "data", row.rowid, readonly=True) as blob:
            self._sizes[row.id], head = len(blob), blob.read(_HEAD)
            try:
                if (known := skip(head)) is None and len(blob) > _LARGEST:
                    raise BrokenRecord
                value = decode(decoder, head + blob.read()) if known is None else known
            except BrokenRecord:
                self._broken.add(row.id)
                return None
        self._broken.discard(row.id)
        return value

    def _first_generation(self, connection: sqlite3.Connection) -> Iterator[list[ev.Event]]:
        story, messages = self._story, []
        rows = self._changed(connection, "message", "''", "time_created, id")
        for row in rows:
            # A fork copies its origin's messages under new ids, but with their old times.
            if row.created < self._born:
                self._roles[row.id] = "copy"
            elif message := self._load(connection, "message", row, MESSAGE, _user_message):
                self._roles[row.id] = message.role or ""
                messages.append((row, message))
            yield []
        parts = self._changed(connection, "part", "message_id", "time_created, id")
        for row in parts:
            role = self._roles.get(row.about)
            part = None if role == "copy" else self._load(connection, "part", row, PART, _silent_part)
            if part is None or part.type in _SILENT_PARTS:
                continue
            if part.type == "compaction":
                story.compacts_itself = bool(part.auto)
            elif part.type not in ("text", "tool"):
                self._unknown.add(row.id)
            elif role == "user":
                yield story.task("" if part.synthetic else part.text or "", row.created)
            else:
                yield story.part(row.about, part, row.updated / 1000)
        for row, message in messages:
            if message.role == "assistant":
                yield story.reply(row.id, message, row.created)
            else:
                story.prompt(row.id, row.created)
        self._advance("message", rows)
        self._advance("part", parts)

    def _second_generation(self, connection: sqlite3.Connection) -> Iterator[list[ev.Event]]:
        story, rows = self._story, self._changed(connection, "session_message", "type", "seq")
        for row in rows:
            if row.about not in ("user", "assistant", "idle"):
                self._unknown.update([] if row.about in _SILENT_MESSAGES else [row.id])
            elif (message := self._load(connection, "session_message", row, MESSAGE, lambda head: None)) is None:
                continue
            elif row.created < self._born:
                self._copied[row.id] = message.tokens.tokens() if message.tokens else ev.Tokens()
            elif row.about == "user":
                story.prompt(row.id, row.created)
                yield story.task(message.text or "", row.created)
            elif row.about == "assistant":
                told = [
                    event for part in message.content or () for event in story.part(row.id, part, row.updated / 1000)
                ]
                yield story.reply(row.id, message, row.created) + told
            elif row.id not in self._roles:
                self._roles[row.id] = "idle"
                yield [story.end(row.created, _OUTCOMES.get(message.outcome, "failed"), message.error)]
        self._advance("session_message", rows)

    def _squared(self, totals: tuple[object, ...], events: list[ev.Event]) -> list[ev.Event]:
        """Generation 2 also keeps a total, which has the titles and compactions that no message shows."""
        *counted, cost, origin, updated = totals
        total = ev.Tokens(*(count if isinstance(count, int) else 0 for count in counted))
        # A fork from before the upgrade has no link to its origin, and its total still includes the copy.
        inflated = origin is None and bool(self._copied)
        total = total.beyond(sum(self._copied.values(), ev.Tokens())) if inflated else total
        spends = [event for event in events if isinstance(event, ev.TokensSpent)]
        self._own = sum((spent.tokens for spent in spends), self._own)
        # The total may run ahead of the messages, so a message adds only what the total has not already brought.
        room = (self._own + total.beyond(self._own)).beyond(self._told)
        self._told += room
        squared = [event for event in events if not isinstance(event, ev.TokensSpent)]
        for spent in spends:
            self._model, share = spent.model or self._model, spent.tokens.beyond(spent.tokens.beyond(room))
            price = spent.cost and spent.cost * share.total / spent.tokens.total
            room, self._told_cost = room.beyond(share), self._told_cost + (price or 0)
            squared.append(replace(spent, tokens=share, cost=price))
        if room.total:
            rest = max(0.0, cost - self._told_cost) if isinstance(cost, float) and cost and not inflated else None
            self._told_cost += rest or 0
            at = spends[-1].at if spends else updated / 1000 if isinstance(updated, int) else self._born
            squared.append(ev.TokensSpent(self._thread, at, room, self._model, side=True, cost=rest))
        return squared


def _user_message(head: bytes) -> Message | None:
    """Nothing in one is needed, and its diffs of the whole worktree can be huge."""
    return Message("user") if _IS_USER.search(head) else None


def _silent_part(head: bytes) -> Part | None:
    return Part(_SILENT_PARTS[0]) if _IS_SILENT.match(head) else None
