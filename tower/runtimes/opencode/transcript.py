"""This module reads one session's rows as a transcript, in the tables of either version."""

import sqlite3
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any, NamedTuple

from tower.core.transcript import Entry, Excerpt, Kind
from tower.runtimes.base import Log
from tower.runtimes.common.records import loose, text_at
from tower.runtimes.common.transcript import PAGE_BYTES, entries
from tower.runtimes.common.transcript.long_lines import LONG_LINE_BYTES, LineShortener
from tower.runtimes.opencode import connection as db
from tower.runtimes.opencode import tools
from tower.runtimes.opencode.records import USER_ROLE

_LOCK_TIMEOUT_S = 2.0
_HEAD_BYTES = 512
_SLOTS_PER_MESSAGE = 10_000
"""Each part has two fixed indexes in this range, so that an entry keeps its key when a later one appears."""


class _Message(NamedTuple):
    """A _Message is a prompt or a reply with its parts, in one shape for both versions."""

    position: int
    at: float
    type: str
    fields: dict[str, Any]
    parts: list[Any]
    size: int

    @property
    def is_complete(self) -> bool:
        return self.type == "assistant" and _time(self.fields, "completed") is not None


class SessionTranscript:
    """A SessionTranscript is the transcript of one session.

    A message's position is its number in version 2, and its time of creation in version 1, which has no numbers.
    """

    def __init__(self, log: Log, brief: bool) -> None:
        self._log = log
        self._brief = brief

    def end(self) -> int:
        with db.snapshot(self._log.path, _LOCK_TIMEOUT_S) as connection:
            table, position = _layout(connection)
            query = f"SELECT max({position}) FROM {table} WHERE session_id = ?"
            last: int | None = connection.execute(query, (self._log.key,)).fetchone()[0]
        return 0 if last is None else last + 1

    def after(self, position: int = 0) -> Excerpt:
        with db.snapshot(self._log.path, _LOCK_TIMEOUT_S) as connection:
            open_from = self._open_from(connection)
            groups, has_later = _page(self._messages(connection, position, sys.maxsize, "ASC"), open_from)
        end = min(groups[-1][0].position + 1, open_from) if groups else position
        return Excerpt(self._entries(groups), position, max(position, end), position > 0, has_later)

    def before(self, position: int | None = None) -> Excerpt:
        until = sys.maxsize if position is None else position
        with db.snapshot(self._log.path, _LOCK_TIMEOUT_S) as connection:
            open_from = self._open_from(connection)
            groups, has_earlier = _page(self._messages(connection, 0, until, "DESC"), open_from)
        groups = [group[::-1] for group in reversed(groups)]
        start = groups[0][0].position if has_earlier else 0
        end = min(groups[-1][0].position + 1, open_from) if groups else 0
        return Excerpt(self._entries(groups), start, end, has_earlier, until < self.end())

    def entries_at(self, position: int) -> list[Entry]:
        with db.snapshot(self._log.path, _LOCK_TIMEOUT_S) as connection:
            return self._entries([list(self._messages(connection, position, position + 1, "ASC"))])

    def _open_from(self, connection: sqlite3.Connection) -> int:
        """Returns the position from which messages may still change: the last reply, or the prompt after it."""
        table, position = _layout(connection)
        query = f"SELECT rowid, {position}, {_type_column(table)} FROM {table} WHERE session_id = ? ORDER BY 2 DESC"
        open_from = sys.maxsize
        for row, place, kind in connection.execute(query, (self._log.key,)):
            fields = _load(connection, table, row)[0] if kind in ("", "assistant") else {}
            if (kind or fields.get("role")) == "assistant":
                return open_from if _time(fields, "completed") else int(place)
            if table == "message":
                # Version 1 writes a prompt's text after its message.
                open_from = place
        return open_from

    def _messages(self, connection: sqlite3.Connection, start: int, until: int, order: str) -> Iterator[_Message]:
        table, position = _layout(connection)
        query = (
            f"SELECT rowid, id, {position}, time_created / 1000.0, {_type_column(table)} FROM {table} "
            f"WHERE session_id = ? AND {position} >= ? AND {position} < ? ORDER BY {position} {order}, id {order}"
        )
        for row, id, place, created, kind in connection.execute(query, (self._log.key, start, until)):
            # A fork copies its origin's messages with their old times.
            if created < self._log.about.at:
                continue
            fields, size = _load(connection, table, row)
            parts = fields.get("content")
            if table == "message":
                rows = connection.execute("SELECT rowid FROM part WHERE message_id = ? ORDER BY id", (id,)).fetchall()
                loaded = [_load(connection, "part", part) for (part,) in rows]
                parts = [part for part, _ in loaded]
                size += sum(part_size for _, part_size in loaded)
            elif not isinstance(parts, list):
                parts = [{"type": "text", "text": fields.get("text")}]
            yield _Message(place, created, kind or text_at(fields, "role"), fields, parts or [], size)

    def _entries(self, groups: list[list[_Message]]) -> list[Entry]:
        found = []
        for group in groups:
            for rank, message in enumerate(group):
                for slot, entry in self._slots(message):
                    entry.position = message.position
                    entry.index = rank * _SLOTS_PER_MESSAGE + slot
                    found.append(entry)
        return found

    def _slots(self, message: _Message) -> Iterator[tuple[int, Entry]]:
        for number, part in enumerate(message.parts):
            # Tower does not own this format, so an unforeseen shape must cost only its own part.
            with suppress(AttributeError, KeyError, TypeError):
                yield from enumerate(self._part(message, part, number == len(message.parts) - 1), 2 * number)
        for entry in _ending(message):
            yield _SLOTS_PER_MESSAGE - 1, entry

    def _part(self, message: _Message, part: dict[str, Any], is_last: bool) -> list[Entry]:
        at = _time(part, "start", "created") or message.at
        text = text_at(part, "text")
        if part["type"] == "compaction":
            return entries.words(at, "note", entries.COMPACTED)
        if message.type != "assistant":
            is_prompt = message.type == "user" and not part.get("synthetic")
            return entries.told_by_tower(at, text) or (entries.words(at, "prompt", text) if is_prompt else [])
        if part["type"] == "tool":
            return self._tool(part, message.at)
        is_streaming = is_last and not (message.is_complete or _time(part, "end", "completed"))
        if is_streaming or message.fields.get("agent") == "compaction":
            return []
        kind: Kind = "thought" if part["type"] == "reasoning" else "said"
        return [] if self._brief and kind == "thought" else entries.words(at, kind, text)

    def _tool(self, part: dict[str, Any], created: float) -> list[Entry]:
        state = part["state"]
        if state["status"] in ("pending", "streaming"):
            return []
        timed = state if "time" in state else part
        began = _time(timed, "start", "created") or created
        call = text_at(part, "callID", "id")
        given = state.get("input")
        described = tools.describe(text_at(part, "tool", "name"), given)
        found = [entries.tool_call(began, call, described, given, self._brief)]
        if self._brief or state["status"] not in ("completed", "error"):
            return found
        if state["status"] == "error":
            output = text_at(state, "error") or text_at(state.get("error"), "message")
            outcome = "failed"
        else:
            output = text_at(state, "output") or entries.text_of(state.get("content"))
            outcome = entries.exit_outcome((state.get("metadata") or {}).get("exit"))
        return [*found, entries.result(_time(timed, "end", "completed") or began, call, output, outcome)]


def _layout(connection: sqlite3.Connection) -> tuple[str, str]:
    """Returns the table of messages, and its column that gives a message's position."""
    return ("message", "time_created") if db.session_table(connection) == "session" else ("session_message", "seq")


def _type_column(table: str) -> str:
    return "type" if table == "session_message" else "''"


def _load(connection: sqlite3.Connection, table: str, row: int) -> tuple[dict[str, Any], int]:
    """Returns a row's data, which is empty if it is broken, and the number of bytes that were kept of it."""
    with connection.blobopen(table, "data", row, readonly=True) as blob:
        head = blob.read(_HEAD_BYTES)
        # In version 1 a user's message has its text in parts, and its own diffs of the worktree can be huge.
        if table == "message" and USER_ROLE.search(head):
            return {"role": "user"}, len(head)
        shortener = LineShortener(head)
        while piece := blob.read(LONG_LINE_BYTES):
            shortener.feed(piece)
    data = shortener.line()
    return loose(data), len(data)


def _page(messages: Iterator[_Message], open_from: int) -> tuple[list[list[_Message]], bool]:
    """Takes enough messages for a page, grouped by position, and says whether more follow.

    The messages that may still change are never split over pages, since each page would begin with them again.
    """
    groups: list[list[_Message]] = []
    size = 0
    for position, group in groupby(messages, lambda message: message.position):
        if size >= PAGE_BYTES and min(position, groups[-1][0].position) < open_from:
            return groups, True
        groups.append(list(group))
        size += sum(message.size for message in groups[-1])
    return groups, False


def _ending(message: _Message) -> list[Entry]:
    if message.type == "compaction":
        return entries.words(message.at, "note", entries.COMPACTED)
    error = message.fields.get("error")
    if message.type != "assistant" or not isinstance(error, dict):
        return []
    at = _time(message.fields, "completed") or message.at
    name = text_at(error, "name", "type")
    if name in ("MessageAbortedError", "aborted"):
        return entries.turn_ended(at, "was interrupted")
    return entries.turn_ended(at, "failed", text_at(error.get("data", error), "message") or name)


def _time(fields: dict[str, Any], *names: str) -> float | None:
    """Returns the first of these times that a message, a part or a tool's state has, in seconds."""
    times = fields.get("time")
    for name in names:
        if isinstance(times, dict) and isinstance(times.get(name), int | float):
            return float(times[name]) / 1000
    return None
