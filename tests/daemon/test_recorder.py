"""What the daemon records, through the installed command."""

import json
import os
import random
import shutil
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest

from tests.support.home import until
from tests.support.hooks import held, orders, passes_in_silence
from tests.support.logs import Rollout
from tests.support.paths import FORMATS
from tower.store import recordings


def tokens(home, *flags):
    return {thread["id"]: sum(thread["tokens"].values()) for thread in home.ls("--all", *flags)["threads"]}


def iso(moment):
    return datetime.fromtimestamp(moment, UTC).isoformat()


def record(home):
    home.daemon()
    home.ls("--all")
    home.tower("daemon", "stop")


def delete_logs(home):
    shutil.rmtree(home.path / ".codex/sessions")


def test_a_recording_outlives_its_logs(home):
    Rollout(home.path, "root").start().spend("1", 1000).finish()
    Rollout(home.path, "child", parent_thread_id="root").start().spend("2", 500).finish()
    before = home.ls("--all")
    record(home)
    next(home.path.rglob("*-child.jsonl")).unlink()
    assert home.ls("--all") == before
    delete_logs(home)
    assert home.ls("--all") == before
    assert json.loads(home.tower("report", "child", "--json").stdout)["tokens"] == 1500
    assert home.processes() == []


def test_a_hold_is_in_the_recording(attached):
    def state_at(moment):
        return attached.ls("--at", iso(moment))["threads"][0]["state"]

    def first_moment_in(state):
        """The daemon notes a change of the gate a little after it happens."""
        return until(lambda: state_at(now := time.time()) == state and now, f"{state} in the recording", limit=10)

    call = held(attached)
    while_held = first_moment_in("paused")
    attached.tower("resume", "t")
    assert passes_in_silence(call)
    afterwards = first_moment_in("running")
    for _ in ("with the daemon", "without"):
        assert [state_at(while_held), state_at(afterwards)] == ["paused", "running"]
        attached.tower("daemon", "stop")
    assert json.loads(attached.tower("report", "t", "--json").stdout)["held_seconds"] > 0


@pytest.mark.slow
def test_sigkill_while_recording_loses_and_doubles_nothing(home):
    rng = random.Random(6)
    names = ["root", "a", "b", "c"]
    logs = {name: Rollout(home.path, name, **{"parent_thread_id": "root"} if name != "root" else {}) for name in names}
    spent = dict.fromkeys(names, 0)
    for log in logs.values():
        log.start()
    home.tower("throttle", "provider:openai", "3")
    journal = home.state / "recordings.db-journal"

    def write():
        name, amount = rng.choice(names), rng.randint(1, 999)
        logs[name].at -= 1.49
        logs[name].spend(f"{name}{spent[name]}", amount)
        spent[name] += amount

    def writes_until(condition):
        deadline = time.monotonic() + 5
        while not condition() and time.monotonic() < deadline:
            if rng.random() < 0.1:
                write()
            # A transaction lasts about a millisecond, so the look for its journal must come more often than that.
            time.sleep(0.0003)

    daemon = home.daemon()
    for attempt in range(8):
        moment = time.monotonic() + rng.uniform(0, 2.5)
        # Every other blow falls inside a transaction, which a random moment would hardly ever hit.
        writes_until(journal.exists if attempt % 2 else lambda moment=moment: time.monotonic() > moment)
        daemon.kill()
        until(lambda: not home.processes(), "the daemon to be gone")
        write()
        daemon = home.daemon()
        assert tokens(home) == spent
        assert orders(home) == [("throttle", "provider:openai", 3)]
        copy = home.path / "copy.tower"
        home.tower("export", "root", "-o", copy)
        assert tokens(home, "--from", copy) == spent
    home.tower("daemon", "stop")
    delete_logs(home)
    assert tokens(home) == spent


def _swarm(home, name, days_old, live=False):
    log, rng = Rollout(home.path, name, time.time() - 86400 * days_old - 20).start(), random.Random(name)
    for number in range(3000):
        log.at -= 1.499
        log.spend(f"{name}{number}", rng.randrange(10**6))
    log.finish() if not live else None
    os.utime(log.path, (log.at, log.at))


@pytest.mark.parametrize(
    ("caps", "kept"),
    [
        ("", {"old", "newer", "newest", "live"}),
        ('age = "5d"', {"newer", "newest", "live"}),
        ("SIZE", {"newest", "live"}),
        ('size = "1k"', {"live"}),
    ],
    ids=["default", "age", "size", "tiny"],
)
def test_the_caps_drop_the_oldest_ended_swarms_and_never_a_live_one_or_an_order(home, caps, kept):
    for name, days_old in (("old", 9), ("newer", 3), ("newest", 1), ("live", 0)):
        _swarm(home, name, days_old, live=name == "live")
    spent = tokens(home)
    home.tower("throttle", "all", "2")
    # The daemon reads an old swarm, and so records it, only when it is asked about it.
    for name in ("old", "newer", "newest"):
        home.tower("resume", name)
    record(home)
    whole = json.loads(home.tower("du", "--json").stdout)["recordings"]["bytes"]
    home.write(".config/tower/config.toml", "[recordings]\n" + caps.replace("SIZE", f"size = {whole * 6 // 10}"))
    home.daemon()
    # The daemon trims only once it has read which swarms are live, and a listing waits for that.
    home.ls()
    home.tower("daemon", "stop")
    delete_logs(home)
    assert tokens(home) == {name: spent[name] for name in kept}
    assert orders(home) == [("throttle", "all", 2)]
    # A swarm is a fifth of the file. Each daemon rewrites the live one, which alone can free or take a page.
    assert ((home.state / "recordings.db").stat().st_size < 0.85 * whole) == bool(caps)
    assert "of which recordings" in home.tower("du").stdout


@pytest.mark.parametrize(("damage", "words"), [("PRAGMA user_version = 99", "newer tower"), (None, "damaged")])
def test_a_store_that_cannot_be_read_is_named_and_left_alone_and_the_gate_works(attached, damage, words):
    attached.tower("daemon", "stop")
    path = attached.state / "recordings.db"
    if damage:
        with closing(sqlite3.connect(path)) as database:
            database.execute(damage)
    else:
        path.write_text("not a database, but long enough to be read as one")
    before = path.read_bytes()
    held(attached)
    (alert,) = attached.alerts("unreadable")
    report = attached.tower("report", "t")
    attached.tower("daemon", "stop")
    assert (words in alert, words in report.stderr, "Threads" in report.stdout) == (True, True, True)
    assert path.read_bytes() == before


@pytest.mark.parametrize("version", range(1, len(recordings.MIGRATIONS) + 1))
def test_each_released_format_opens_whole(home, version):
    home.state.mkdir(parents=True)
    with closing(sqlite3.connect(home.state / "recordings.db")) as database:
        database.executescript((FORMATS / f"recordings-{version}.sql").read_text())
    report = json.loads(home.tower("report", "migrate", "--json").stdout)
    assert (report["threads"], report["tokens"], len(report["conflicts"])) == (10, 1_659_000, 1)
    assert report["held_seconds"] > 40
