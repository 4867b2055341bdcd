"""Despite odd files and a hostile machine, the rest is read exactly and the gate goes on answering."""

import asyncio
import json
import os
import socket
import sys
import time
import tracemalloc
from contextlib import ExitStack

import psutil
import pytest

from tests.benchmarks import runaway
from tests.support.home import until
from tests.support.hooks import held, hook, orders, passes_in_silence
from tests.support.logs import Rollout, Transcript, observe, refresh, rows
from tower.ingest import price_list
from tower.link import messages as msg
from tower.link.client import Client
from tower.paths import Paths


@pytest.mark.parametrize("is_first", [False, True])
def test_a_line_of_300_mb_is_skipped_without_being_held(tmp_path, is_first):
    log = Rollout(tmp_path, "t").start().spend("1", 100)
    head = log.path.read_bytes()
    with log.path.open("wb") as file:
        file.write(b'{"type":"' if is_first else head + b'{"type":"')
        file.seek(300_000_000)
        file.write(b'"}\n' + head if is_first else b'"}\n')
    log.spend("2", 5).finish()
    # The price list takes a minute to load while allocations are traced.
    price_list.load()
    tracemalloc.start()
    try:
        row, (_, peak) = rows(tmp_path)["t"], tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (row.tokens.total, row.skipped_lines, peak < 120 << 20) == (105, 1, True)


def test_nesting_is_read_up_to_the_stated_limit_and_reported_far_beyond(tmp_path):
    log = Rollout(tmp_path, "t").start()
    for depth, tokens in ((500, 7), (200_000, 1000)):
        fields = b'"usage":{"input_tokens":%d},"other":%s' % (tokens, b"[" * depth + b"]" * depth)
        log.raw(b'{"type":"token_usage_record","payload":{%s}}\n' % fields)
    assert (rows(tmp_path)["t"].tokens.total, rows(tmp_path)["t"].skipped_lines) == (7, 1)


def test_a_log_that_is_truncated_under_its_writer(tmp_path):
    log = Rollout(tmp_path, "t").start().spend("1", 100)
    monitor = observe(tmp_path)
    with log.path.open("wb") as file:
        file.seek(70 << 20)
        file.write(b"\0")
    log.start().spend("2", 5).finish()
    refresh(monitor)
    row = monitor.view(True).rows["t"]
    assert (row.state, row.tokens.total, row.skipped_lines) == ("done", 5, 0)


def test_a_long_run_of_zeros_in_mid_log_loses_nothing(tmp_path):
    log = Rollout(tmp_path, "t").start().spend("1", 100)
    os.truncate(log.path, 70 << 20)
    log.spend("2", 5).finish()
    row = rows(tmp_path)["t"]
    assert (row.state, row.tokens.total, row.skipped_lines) == ("done", 105, 0)


def test_what_cannot_be_opened_is_named_and_the_rest_is_read(tmp_path):
    log = Rollout(tmp_path, "t").start().spend("1", 100).finish()
    os.mkfifo(pipe := log.path.with_name("rollout-pipe.jsonl"))
    (loop := log.path.with_name("rollout-loop.jsonl")).symlink_to(loop.name)
    (locked := Rollout(tmp_path, "locked").start().finish().path).chmod(0)
    view = observe(tmp_path).view(True)
    named = {alert.message.rpartition(": ")[2] for alert in view.overview.alerts}
    assert view.rows["t"].tokens.total == 100
    assert named == {str(pipe), str(loop)} | (set() if os.access(locked, os.R_OK) else {str(locked)})


def test_depth_1000_a_cycle_and_a_missing_parent_in_every_command(home):
    parents = {f"d{n}": f"d{n - 1}" if n else None for n in range(1001)} | {"a": "b", "b": "a", "stray": "nobody"}
    for name, parent in parents.items():
        Rollout(home.path, name, parent_thread_id=parent).start().spend("1", 1).finish()
    assert [thread["tokens"]["input"] for thread in home.ls("--all")["threads"]] == [1] * len(parents)
    assert len(home.tower("ls", "--all").stdout.splitlines()) == len(parents)
    assert json.loads(home.tower("report", "d1000", "--json").stdout)["tokens"] == 1001


def test_an_agents_text_stays_text_in_ls_and_reports(home):
    nasty = "[red]한글🙂\x1b]0;title\x07\x1b[2J|<b>\r\n" * 40
    Transcript(home.path, "s").user(nasty).call("1", "Write", file_path=f"/{nasty}", content="").result("1")
    Transcript(home.path, "s", "kid", description=nasty).user(nasty).call("2", "Bash", command=nasty)
    for command in ("ls", "ls --all", "report s", "report s --markdown", "review s", "du"):
        printed = home.tower(*command.split()).stdout
        assert printed.replace("\n", "").isprintable(), command
        assert "한글🙂" in printed or command == "du", command


def test_orders_hold_on_a_full_disk_and_are_stored_once_there_is_room(attached):
    home = attached
    home.tower("daemon", "stop")
    for path in home.state.glob("*.db"):
        path.unlink()
    home.run("sh", "-c", "ulimit -S -f 0; tower daemon start")
    daemon = home.daemon()
    assert "would not outlast the daemon" in home.tower("pause", "t").stdout
    call = hook(home)
    home.until_state("t", "paused")
    assert call.poll() is None
    assert any("nothing is being recorded" in alert for alert in home.alerts("unreadable"))
    if sys.platform == "linux":
        daemon.rlimit(psutil.RLIMIT_FSIZE, (daemon.rlimit(psutil.RLIMIT_FSIZE)[1],) * 2)
        until(lambda: (home.state / "armed").exists() and b"pause" in (home.state / "tower.db").read_bytes())
    home.tower("daemon", "stop")
    assert passes_in_silence(call)
    assert sys.platform != "linux" or ("pause", "t", None) in orders(home)


def test_damaged_stores_leave_the_gate_at_work(attached):
    attached.tower("daemon", "stop")
    for name in ("copies.db", "recordings.db", "index"):
        (attached.state / name).write_text("not a database, but long enough to be read as one")
    call = held(attached)
    assert sum("damaged" in alert for alert in attached.alerts("unreadable")) == 2
    attached.tower("resume", "t")
    assert passes_in_silence(call)


def test_damaged_orders_break_no_agent(attached):
    attached.tower("pause", "t")
    (attached.state / "tower.db").write_text("not a database, but long enough to be read as one")
    attached.daemon().kill()
    assert passes_in_silence(hook(attached))


NO_WATCHES = """
import watchfiles
async def awatch(*folders, **options):
    raise OSError(28, "OS file watch limit reached")
    yield
watchfiles.awatch = awatch
"""


async def test_with_no_watches_left_logs_are_polled(home):
    home.env["PYTHONPATH"] = str(home.write("site/sitecustomize.py", NO_WATCHES).parent)
    Rollout(home.path, "old").start().finish()
    home.daemon()
    views = Client(Paths(home.env).socket).views(False)
    await anext(views)
    Rollout(home.path, "new").start().spend("1", 7)
    async with asyncio.timeout(15):
        await anext(view async for view in views if "new" in view.rows and view.rows["new"].tokens.total == 7)
    await views.aclose()
    assert "logs are polled" in (home.state / "daemon.log").read_text()


def connect(home, opening):
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(60)
    connection.connect(str(Paths(home.env).socket))
    connection.sendall(opening)
    return connection


def ask(home, thread):
    about = {"session_id": thread, "transcript_path": str(runaway.path_of(home.path, thread))}
    payload = json.dumps({"hook_event_name": "PreModelRequest"} | about).encode()
    return connect(home, b"hook codex %d\n%s" % (len(payload), payload))


def test_500_held_hooks_keep_no_other_thread_waiting_and_all_go_on(attached):
    home, names = attached, [f"kid{number}" for number in range(500)]
    Rollout(home.path, "mid", time.time() - 5, parent_thread_id="t").start()
    for name in names:
        Rollout(home.path, name, time.time() - 5, parent_thread_id="mid").start()
    home.tower("budget", "all", "off")
    home.tower("pause", "mid")
    with ExitStack() as stack:
        calls = [stack.enter_context(ask(home, name)) for name in names]
        assert {call.recv(1) for call in calls} == {b" "}
        assert passes_in_silence(hook(home))
        home.tower("resume", "mid")
        assert {call.makefile("rb").read().lstrip(b" ") for call in calls} == {b"\n"}


def test_a_client_that_stops_reading_or_never_speaks_stalls_nobody(attached):
    runaway.write(attached.path, children=1500, steps=1)
    attached.ls()
    with connect(attached, msg.GREETING + msg.encode(msg.Watch())), connect(attached, b""), connect(attached, b"hook"):
        call = held(attached)
        attached.tower("resume", "t")
        assert passes_in_silence(call)


def test_the_socket_and_the_store_are_private(attached):
    attached.tower("pause", "all")
    private = [attached.state, Paths(attached.env).socket, *attached.state.glob("*.db")]
    assert [path.stat().st_mode & 0o077 for path in private] == [0] * 5


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can play another user")
def test_another_user_is_refused_even_where_the_modes_would_let_it_in(attached):
    path, hello = Paths(attached.env).socket, msg.GREETING + msg.encode(msg.Hello())
    attached.daemon()
    for place in (path, *path.parents[: len(path.parents) - len(attached.top.parents)]):
        place.chmod(0o777)
    with socket.socket(socket.AF_UNIX) as stranger:
        os.seteuid(65534)
        try:
            stranger.connect(str(path))
        finally:
            os.seteuid(0)
        stranger.settimeout(20)
        assert stranger.recv(100) == b""
    with connect(attached, hello) as own:
        assert b"Welcome" in own.recv(100)


def test_a_plan_and_quantities_as_people_save_and_type_them(home):
    plan = home.write("plan.toml", "\ufeffisolate = 'none'\r\n\r\n[[task]]\r\nname = 'a'\r\ncommand = 'true'\r\n")
    assert json.loads(home.tower("run", plan, "--dry-run", "--json").stdout)["waves"] == [["a"]]
    rule = "budget all --tokens 5M --spawns 1.5k --log-bytes 20GiB"
    home.write(".config/tower/config.toml", f"\ufeffcopies = '20GiB'\r\nrules = ['{rule}']\r\n")
    printed = home.tower("orders").stdout
    assert all(words in printed for words in ("5.00M", "1.5k", "20 GiB")), printed
