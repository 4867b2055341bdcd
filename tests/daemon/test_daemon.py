"""These tests run the installed command, a real daemon and the real hook client, and play the agent."""

import asyncio
import json
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import aclosing, closing
from datetime import datetime

import pytest

from tests.support.home import TIMEOUT_S, Home, until
from tests.support.hooks import held, hook, orders, passes_in_silence
from tests.support.logs import Rollout
from tests.support.paths import FORMATS
from tower.link.client import Client
from tower.paths import Paths


def test_ls_and_orders_need_no_daemon_and_leave_nothing(home):
    assert home.ls("--all") == {"version": 1, "threads": [], "conflicts": [], "alerts": []}
    assert ".codex/sessions" in home.tower("ls").stdout
    assert orders(home) == []
    assert (home.processes(), home.state.exists()) == ([], False)


def test_ls_prints_a_tree_in_which_an_agents_text_is_only_text(home):
    Rollout(home.path, "root").start().spend("1", 1000).finish()
    Rollout(home.path, "child", parent_thread_id="root", agent_nickname="[red]\x1b[2Jx").start().spend(
        "1", 500
    ).finish()
    first, second = home.tower("ls").stdout.splitlines()
    assert first.startswith("root shop codex  done  1.5k tokens")
    assert second.startswith("└── child [red]x  done  500 tokens")


def test_the_json_of_a_thread(home):
    Rollout(home.path, "t").start().spend("1", 1000, model="unheard-of").finish()
    (thread,) = home.ls()["threads"]
    assert thread.pop("log_bytes") > 0
    started, active, ended = (
        datetime.fromisoformat(thread.pop(f"{name}_at")) for name in ("started", "active", "ended")
    )
    assert started < active == ended
    assert thread == {
        "host": "local", "id": "t", "parent": None, "runtime": "codex", "label": "shop", "state": "done",
        "reason": "finished", "controllable": False, "model": "unheard-of", "cost_usd": None, "files_written": [],
        "tokens": {"input": 1000, "cache_read": 0, "cache_write": 0, "output": 0}, "skipped_lines": 0,
        "verdict": "no_changes", "verdicts": ["no_changes"], "folder": "/shop", "branch": None, "title": None,
    }  # fmt: skip


def test_a_hook_waits_for_resume(attached):
    call = held(attached)
    assert call.poll() is None
    attached.tower("resume", "t")
    assert passes_in_silence(call)


def test_an_order_lapses_by_itself(attached):
    attached.tower("pause", "all", "--for", "1s")
    assert passes_in_silence(hook(attached))
    assert orders(attached) == []


def test_a_hook_that_is_ended_leaves_no_hold(attached):
    held(attached)
    next(p for p in attached.processes() if "hook_client.main" in " ".join(p.cmdline())).kill()
    attached.until_state("t", "pausing")


def test_orders_and_undo_survive_a_restart(home):
    home.tower("throttle", "provider:openai", "4")
    assert "reaches 0 threads" in home.tower("serialize", "all").stdout
    home.tower("throttle", "provider:openai", "2")
    home.daemon().kill()
    assert orders(home) == [("serialize", "all", None), ("throttle", "provider:openai", 2)]
    home.tower("undo")
    home.tower("serialize", "all", "off")
    assert orders(home) == [("throttle", "provider:openai", 4)]


def test_a_held_hook_brings_a_crashed_daemon_back_without_the_agents_keys(attached):
    attached.env["SOME_API_KEY"] = "secret"
    call, crashed = held(attached), attached.daemon()
    crashed.kill()
    until(lambda: json.loads(attached.tower("orders", "--json").stdout)["enforced"], "a new daemon")
    attached.until_state("t", "paused")
    assert call.poll() is None
    assert attached.daemon() != crashed
    assert "SOME_API_KEY" not in attached.daemon().environ()


def test_if_the_daemon_cannot_come_back_agents_go_free_and_the_next_start_says_so(attached):
    call, crashed = held(attached), attached.daemon()
    database = attached.write(".local/state/tower/tower.db", "not a database, but long enough to be read as one")
    crashed.kill()
    assert passes_in_silence(call)
    assert passes_in_silence(hook(attached))
    database.unlink()
    assert "ran free" in attached.tower("daemon", "start").stderr
    assert [alert["kind"] for alert in attached.ls()["alerts"]] == ["unguarded"]


def test_stop_releases_holds_and_no_hook_restarts_it(attached):
    call = held(attached)
    attached.tower("daemon", "stop")
    assert passes_in_silence(call)
    assert passes_in_silence(hook(attached))
    assert attached.processes() == []
    assert "not running" in attached.tower("orders").stdout


def test_stop_returns_only_when_a_daemon_that_is_slow_to_exit_has_gone(home):
    os.mkfifo(fifo := home.top / "exit")
    lingering = f"""import atexit, pathlib, sys
if sys.orig_argv[-1] == "tower.daemon":
    atexit.register(pathlib.Path("{fifo}").read_text)
    atexit.register(pathlib.Path.home().joinpath("exiting").touch)
"""
    home.env["PYTHONPATH"] = str(home.write("site/sitecustomize.py", lingering).parent)
    home.daemon()

    stop = home.start("tower", "daemon", "stop")
    until((home.path / "exiting").exists, "the daemon to begin its exit")
    assert home.tower("daemon", "run", check=False).stderr == "tower: a daemon is already running\n"
    assert stop.poll() is None

    fifo.write_text("")
    assert stop.wait(TIMEOUT_S) == 0
    assert home.processes() == []


def test_garbage_harms_neither_the_agent_nor_the_daemon(attached):
    daemon = attached.daemon()
    assert passes_in_silence(hook(attached, payload="not json"))
    for junk in (b"\xff\n", b"hook x\n", b"hook codex -5\n", b"tower 1\n{}\n", b"x" * 100_000, b"tower 99\n"):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(Paths(attached.env).socket))
            connection.sendall(junk)
    assert attached.daemon() == daemon


def test_two_starts_at_once_give_one_daemon(home):
    starts = [home.start("tower", "daemon", "start", stdout=subprocess.PIPE) for _ in range(3)]
    assert len({start.communicate()[0].split()[-1] for start in starts}) == 1
    assert home.tower("daemon", "run", check=False).stderr == "tower: a daemon is already running\n"


def test_homes_never_share_a_daemon_and_a_long_one_works(home):
    other = Home("long " * 30)
    other.env["XDG_STATE_HOME"] = home.env["XDG_STATE_HOME"] = str(other.top / ("state" * 20))
    try:
        other.tower("pause", "all")
        assert home.daemon() != other.daemon()
        assert (orders(home), len(orders(other))) == ([], 1)
        assert Paths(other.env).socket.parent.stat().st_mode & 0o777 == 0o700
    finally:
        for each in (home, other):
            each.tower("daemon", "stop")
        other.close()


def test_a_database_of_the_first_format_opens(home):
    home.state.mkdir(parents=True)
    with closing(sqlite3.connect(home.state / "tower.db")) as database:
        database.executescript(FORMATS.joinpath("database-1.sql").read_text())
    assert orders(home) == [("kill", "t", None), ("throttle", "model:m", 2)]
    home.tower("undo")
    assert orders(home) == [("kill", "t", None)]


@pytest.mark.parametrize(("damage", "words"), [("PRAGMA user_version = 99", "newer tower"), (None, "damaged")])
def test_a_database_that_cannot_be_read_is_named_and_left_alone(home, damage, words):
    path = home.write(
        ".local/state/tower/tower.db", "" if damage else "not a database, but long enough to be read as one"
    )
    if damage:
        with closing(sqlite3.connect(path)) as database:
            database.execute(damage)
    before = path.read_bytes()
    (line,) = home.tower("pause", "all", check=False).stderr.splitlines()
    assert (words in line, str(path) in line, path.read_bytes()) == (True, True, before)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("pause nothing", 1, "no thread matches 'nothing'"),
        ("pause t", 1, "tower can only watch shop: run `tower attach codex`"),
        ("kill t --yes", 1, "can only watch"),
        ("process freeze t --yes", 1, "no live process"),
        ("attach vim", 1, "unknown runtime 'vim'"),
        ("undo", 1, "no order to undo"),
        ("", 1, "needs a terminal"),
        ("throttle all 0", 2, "'0' is not a limit"),
        ("pause all --for soon", 2, "'soon' is not a duration"),
    ],
)
def test_what_cannot_be_done_is_said_plainly(home, arguments, status, words):
    Rollout(home.path, "t", time.time() - 5).start()
    failed = home.tower(*arguments.split(), check=False)
    assert (failed.returncode, words in failed.stderr, "Traceback" in failed.stderr) == (status, True, False)
    assert status == 2 or len(failed.stderr.splitlines()) == 1
    assert orders(home) == []


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("recent = ", "not valid TOML"),
        ("recnet = '1h'", "recnet: unknown key"),
        ("recent = 'long'", "recent: 'long' is not a duration"),
        ("version = 2", "newer tower"),
        ("[prices.m]\ninput = 1", "prices.m.output: field required"),
    ],
)
def test_a_bad_config_gets_one_line(home, text, words):
    path = home.write(".config/tower/config.toml", text)
    (line,) = home.tower("ls", check=False).stderr.splitlines()
    assert line.startswith(f"tower: {path}: ")
    assert words in line


def test_a_config_as_an_editor_on_windows_saves_it(home):
    Rollout(home.path, "t").start().spend("1", 1_000_000, model="m").finish()
    home.write(".config/tower/config.toml", "\ufeffrecent = '1m'\r\n[prices.m]\r\ninput = 2\r\noutput = 8.5\r\n")
    assert (home.ls()["threads"], home.ls("--all")["threads"][0]["cost_usd"]) == ([], 2)


HOST = """
import os, subprocess, sys, time
lock = open(sys.argv[1], "w")
def run(thread, script):
    subprocess.Popen(["sh", "-c", script], env=os.environ | {"CODEX_THREAD_ID": thread}, start_new_session=True)
run(sys.argv[2], "trap '' TERM; touch .git/index.lock; (sleep 301 &); sleep 302")
run(sys.argv[2], f"{sys.executable} -c 'import os; os.setsid(); os.execlp(\\"sleep\\", \\"sleep\\", \\"303\\")' &")
run(sys.argv[3], "sleep 304")
time.sleep(300)
"""


def test_a_kill_asks_first_ends_only_its_own_commands_and_reports_what_is_left(attached):
    home, own = attached, attached.unique("t")
    home.git("init", "-q")
    change = {str(home.write("shop/half.py", "")): {"type": "add"}}
    Rollout(home.path, own, time.time() - 5, "_more", cwd=str(home.project)).event(
        "patch_apply_end", success=True, changes=change
    )
    home.start(
        sys.executable,
        "-c",
        HOST,
        home.write(f".codex/thread-writer-locks/{own}.lock", ""),
        own,
        home.unique("sibling"),
    )
    until(lambda: all(home.processes("sleep", str(n)) for n in range(301, 305)), "the commands")

    asked = home.tower("kill", own, check=False, input="n\n")
    assert (asked.returncode, orders(home)) == (1, [])
    assert all(words in asked.stdout for words in ("sleep 301", "sleep 302", "half.py")), asked.stdout + asked.stderr

    report = home.tower("kill", own, "--yes").stdout
    assert [n for n in range(301, 305) if home.processes("sleep", str(n))] == [303, 304]
    left = report.partition("Processes left behind:")[2]
    assert ("sleep 303" in left, "index.lock" in left, "sleep 304" in report) == (True, True, False)


async def test_a_watching_client_sees_logs_that_appear_and_grow_without_asking(home):
    home.daemon()
    async with asyncio.timeout(15), aclosing(Client(Paths(home.env).socket).views(False)) as views:
        assert (await anext(views)).rows == {}
        for name in ("first", "second"):
            # Ended threads are not polled, and the sweep comes later than the time-out: only the watcher can tell.
            log = Rollout(home.path, name).start().finish()
            await anext(view async for view in views if name in view.rows and not view.rows[name].unread)
            log.spend("1", 7)
            grown = await anext(view async for view in views if view.rows[name].tokens.total)
            assert grown.rows[name].tokens.total == 7


def test_the_daemon_leaves_when_its_state_folder_is_deleted(home):
    home.daemon()
    shutil.rmtree(home.state)
    until(lambda: not home.processes(), "the daemon to exit")
