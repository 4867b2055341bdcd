"""Following OpenCode's database while another connection writes to it."""

import asyncio
import json
import sqlite3
import subprocess
import threading
import time
import tracemalloc
from contextlib import closing
from itertools import count

import pytest

from tests.runtimes.test_captures import CAPTURES
from tests.support.home import until
from tests.support.logs import observe, refresh, rows
from tests.support.reading import Reading
from tower.core.events import Tokens
from tower.ingest.read_queue import Priority
from tower.runtimes.opencode import connection, reader
from tower.runtimes.opencode.database import SessionDatabase

SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE session (id text PRIMARY KEY, parent_id, directory, title, version, agent, time_created, time_updated);
CREATE TABLE message (id text PRIMARY KEY, session_id, time_created, time_updated, data);
CREATE TABLE part (id text PRIMARY KEY, message_id, session_id, time_created, time_updated, data);
CREATE TABLE event_sequence (aggregate_id text PRIMARY KEY, seq);
"""
SECOND = """
CREATE TABLE session_v2 (id text PRIMARY KEY, parent_id, directory, title, version, agent, time_created, time_updated,
    fork_session_id, cost DEFAULT 0.0, tokens_input DEFAULT 0, tokens_output DEFAULT 0, tokens_reasoning DEFAULT 0,
    tokens_cache_read DEFAULT 0, tokens_cache_write DEFAULT 0);
CREATE TABLE session_message (id text PRIMARY KEY, session_id, type, seq, time_created, time_updated, data);
"""


class Writer:
    def __init__(self, home):
        self.path = home / ".local/share/opencode/opencode.db"
        self.path.parent.mkdir(parents=True)
        self.connection = sqlite3.connect(self.path, isolation_level=None)
        self.connection.executescript(SCHEMA)
        self.clock = count(int(time.time() - 1) * 1000)

    def put(self, table, thread, *values):
        self.connection.execute(f"REPLACE INTO {table} VALUES ({','.join('?' * len(values))})", values)
        self.connection.execute("REPLACE INTO event_sequence VALUES (?, ?)", (thread, next(self.clock)))

    def session(self, id, parent=None, title="Work", folder="/shop", version="1.19.5"):
        self.put("session", id, id, parent, folder, title, version, "build", now := next(self.clock), now)

    def message(self, thread, id, created=None, role="assistant", **fields):
        now = next(self.clock)
        times = {"created": created or now} | ({"completed": now} if "finish" in fields or "error" in fields else {})
        self.put("message", thread, id, thread, created or now, now, json.dumps({"role": role, "time": times} | fields))

    def tool(self, thread, message, tool, status="completed", **state):
        data = {"type": "tool", "tool": tool, "callID": "c", "state": {"status": status} | state}
        self.put("part", thread, f"{message}/c", message, thread, now := next(self.clock), now, json.dumps(data))

    def second(self, thread, id, created, **fields):
        data = json.dumps({"time": {"created": created, "completed": created + 1}, "finish": "stop"} | fields)
        self.put("session_message", thread, id, thread, "assistant", next(self.clock), created, next(self.clock), data)

    def total(self, thread, created, tokens):
        self.put(
            "session_v2",
            thread,
            thread,
            None,
            "/shop",
            "Work",
            "2.2.5",
            None,
            created,
            created,
            None,
            0.0,
            tokens,
            0,
            0,
            0,
            0,
        )


@pytest.fixture
def db(home):
    writer = Writer(home.path)
    with closing(writer.connection):
        yield writer


def host(home, db):
    """A process in the project's folder that has the database open, as OpenCode would."""
    process = home.start("sh", "-c", 'exec 3<>"$0"; echo; exec sleep 300', db.path, stdout=subprocess.PIPE)
    process.stdout.readline()
    db.clock = count(int(time.time() * 1000))
    return process


def again(monitor, thread="s"):
    refresh(monitor)
    return monitor.view(True).rows[thread]


def test_reasoning_is_output_and_the_cache_figure_is_kept_whole(home, db):
    db.session("s")
    counts = {"input": 375, "output": 123, "reasoning": 69, "cache": {"read": 65_856, "write": 0}}
    db.message("s", "m", finish="stop", tokens=counts, cost=0.25, modelID="unheard-of")
    assert (rows(home.path)["s"].tokens, rows(home.path)["s"].cost) == (Tokens(375, 65_856, 0, 192), 0.25)


def test_rows_that_change_in_place_are_followed_through_the_wal_and_counted_once(home, db, monkeypatch):
    host(home, db)
    db.session("s", folder=str(home.project))
    for number in range(50):
        db.message("s", f"old {number}", finish="tool-calls", tokens={"input": 1})
    db.message("s", "m")
    db.tool("s", "m", "question", "running", input={"questions": [{"question": "Which?"}]})
    monitor = observe(home.path)
    assert (again(monitor).state, again(monitor).reason) == ("asking", "Which?")

    decoded, decode = [], reader.decode
    monkeypatch.setattr(reader, "decode", lambda decoder, data: decoded.append(data) or decode(decoder, data))
    db.tool("s", "m", "question")
    for _ in range(2):
        db.message("s", "m", finish="tool-calls", tokens={"input": 7})
    db.message("s", "last", finish="stop", tokens={"input": 100})
    assert (again(monitor).state, again(monitor).tokens.total) == ("done", 157)
    assert len(decoded) == 3


def test_a_huge_diff_is_never_loaded(home, db):
    db.session("s")
    db.message("s", "u", role="user", summary={"diffs": "x" * 40_000_000})
    db.message("s", "m", finish="stop", tokens={"input": 5})
    rows(home.path)
    tracemalloc.start()
    row, peak = rows(home.path)["s"], tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (row.tokens.total, row.skipped_lines, peak < 4_000_000) == (5, 0, True)


def test_files_come_from_calls_that_completed(home, db):
    db.session("s")
    files = [{"filePath": "/shop/a", "type": "move", "movePath": "/shop/b"}, {"filePath": "/shop/c", "type": "delete"}]
    files += [{"file": "e", "status": "modified", "patch": "Index: /shop/d\n-one\n+two\n"}]
    for id in "123":
        db.message("s", id)
    db.tool("s", "1", "apply_patch", metadata={"files": files})
    db.tool("s", "2", "write", "error", input={"filePath": "/shop/refused"})
    db.put(
        "part", "s", "p", "3", "s", now := next(db.clock), now, '{"hash":"h","type":"patch","files":["/shop/siblings"]}'
    )
    assert [file.path for file in rows(home.path)["s"].files] == [f"/shop/{name}" for name in "abcde"]


@pytest.mark.parametrize(("code", "kind"), [("1302", "rate_limit"), ("1310", "quota")])
def test_the_providers_code_decides_between_rate_and_quota(home, db, code, kind):
    db.session("s")
    about = {"message": "Usage limit or so", "statusCode": 429, "responseBody": json.dumps({"error": {"code": code}})}
    db.message("s", "m", error={"name": "APIError", "data": about})
    assert [alert.kind for alert in observe(home.path).view(True).overview.alerts] == [kind]


def test_oh_my_openagents_agents_go_by_their_names():
    capture = next(capture for capture in CAPTURES if capture.name == "opencode-omo")
    assert {row.label for row in rows(capture / "home").values()} == {
        "shop Sisyphus: Shop maintenance", "Sisyphus-Junior: fix", "explore: scan", "oracle: stuck", "Metis: plan",
        "librarian: ask",
    }  # fmt: skip


def test_invisible_characters_are_no_part_of_a_name(home, db):
    db.session("s", "gone", "plan (@\u200b\u200bMomus - Plan Critic subagent)")
    assert rows(home.path)["s"].label == "Momus: plan"


def test_an_upgraded_database_is_read_in_one_generation_and_an_old_fork_stays_deflated(home, db):
    db.session("s")
    db.message("s", "m", finish="stop", tokens={"input": 30})
    monitor, born = observe(home.path), next(db.clock)
    db.connection.executescript(SECOND)
    db.total("s", born, 1030)
    db.second("s", "copy", born - 500, tokens={"input": 1000})
    db.second("s", "m", born + 1, tokens={"input": 30})
    assert again(monitor).tokens.total == rows(home.path)["s"].tokens.total == 30


def test_a_total_that_runs_ahead_of_its_message_is_not_added_twice(home, db):
    db.connection.executescript(SECOND)
    db.total("s", born := next(db.clock), 107)
    monitor = observe(home.path)
    db.second("s", "m", born + 1, tokens={"input": 100})
    assert again(monitor).tokens.total == 107


def test_what_is_newer_or_broken_is_reported_and_the_rest_is_read(home, db):
    db.session("s", version="3.0.0")
    db.message("s", "m", finish="stop", tokens={"input": 5})
    db.put("message", "s", "bad", "s", now := next(db.clock), now, "{")
    db.connection.execute("CREATE TABLE session_v3 (id)")
    view = observe(home.path).view(True)
    said = " ".join(alert.message for alert in view.overview.alerts if alert.kind == "unreadable")
    assert view.rows["s"].tokens.total == 5
    assert all(words in said for words in ("session_v3", "OpenCode 3.0.0 is newer", "1 broken line"))


def test_a_locked_database_is_reported_and_caught_up_with(home, db):
    db.session("s")
    monitor = observe(home.path)
    db.connection.execute("PRAGMA locking_mode = EXCLUSIVE")
    db.message("s", "m", finish="stop", tokens={"input": 5})
    again(monitor)
    assert "locked" in monitor.view(True).overview.alerts[0].message
    db.connection.close()
    assert (again(monitor).tokens.total, monitor.view(True).overview.alerts) == (5, ())


def test_the_event_loop_goes_on_while_a_query_is_slow_and_a_cancelled_poll_loses_nothing(home, db, monkeypatch):
    reading = Reading(home.path).update()
    db.session("s")
    db.session("child", parent="s")
    asked, may_answer, changes = threading.Event(), threading.Event(), SessionDatabase.changes

    def slow_changes(database):
        asked.set()
        assert may_answer.wait(60), "the query ran on the event loop"
        return changes(database)

    async def poll_and_identify():
        poll = asyncio.create_task(reading.log_set.refresh(reading.since))
        await asyncio.to_thread(asked.wait)
        poll.cancel()
        may_answer.set()
        await reading.log_set.identify(reading.runtimes["opencode"], "child", None)

    monkeypatch.setattr(SessionDatabase, "changes", slow_changes)
    asyncio.run(poll_and_identify())
    assert reading.tree.threads["child"].parent == "s"


def test_a_reader_that_meets_a_lock_gives_way_and_tries_again(home, db, monkeypatch):
    monkeypatch.setattr(connection, "LOCK_TIMEOUT_S", 600)
    db.session("s")
    reading = Reading(home.path)
    asyncio.run(reading.log_set.refresh(reading.since))
    db.connection.execute("PRAGMA locking_mode = EXCLUSIVE")
    db.message("s", "m", finish="stop", tokens={"input": 5})
    assert all(reading.log_set.step(Priority.FIRST) for _ in range(20))
    db.connection.close()
    assert reading.read().tokens() == {"s": 5}


def test_a_file_that_is_no_database_is_named(home):
    path = home.write(".local/share/opencode/opencode.db", "not a database, but long enough to be read as one" * 9)
    (alert,) = home.ls()["alerts"]
    assert (alert["kind"], str(path) in alert["message"]) == ("unreadable", True)


def test_without_the_plugin_a_process_is_named_only_if_it_is_the_one_in_that_folder(home, db):
    first = host(home, db)
    second = host(home, db)
    for id, folder in (("here", str(home.project)), ("elsewhere", "/other")):
        db.session(id, folder=folder)
        db.message(id, id)
    until(lambda: rows(home.path)["elsewhere"].state == "lost")
    assert (rows(home.path)["here"].state, rows(home.path)["here"].pid) == ("running", None)
    second.kill()
    second.wait()
    assert rows(home.path)["here"].pid == first.pid
