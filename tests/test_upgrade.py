"""A real install of the first release is upgraded, and loses nothing."""

import json
import signal
import subprocess
import time

import pytest

from tests.support.home import Home, missing, until
from tests.support.hooks import held, hook, orders, passes_in_silence
from tests.support.installs import OLDEST, UV, Installed, build_current_wheel, installer
from tests.support.logs import Rollout
from tests.support.manual import TOP
from tests.support.plans import tables
from tests.support.players import Player
from tests.support.plugin_link import install_link, plugin_call

pytestmark = pytest.mark.install

RELEASE = "9336128"
CONFIG = """\
# My own settings
recent = "2h"
rules = ["throttle provider:zai 8", "budget all --tokens 5M"]

[prices."gpt-5.5"]
input = 2.0
output = 8.0
"""


@pytest.fixture(scope="module")
def wheels():
    """Builds the release from git's history, and the working tree as it is now."""
    if not UV:
        missing("uv is not installed")
    archive = subprocess.run(["git", "-C", TOP, "archive", RELEASE], capture_output=True)
    if archive.returncode:
        missing(f"git's history does not reach back to {RELEASE}")
    home = Home()
    try:
        source = home.path / "release"
        source.mkdir()
        home.run("tar", "-xf", home.write("release.tar", archive.stdout), "-C", source)
        installer(home, UV, "build", "--wheel", "--python", OLDEST, "--out-dir", home.top / "old", source)
        yield {"release": next(home.top.glob("old/*.whl")), "current": build_current_wheel(home)}
    finally:
        home.close()


@pytest.fixture
def released(home, wheels):
    """Installs the release, and attaches it to a Codex with one thread."""
    installed = Installed(home)
    installed.uv(wheels["release"], OLDEST)
    Rollout(home.path, "t", time.time() - 5).start()
    home.tower("attach", "codex", "claude", "opencode", "dsh", "--yes")
    return installed


def printed_json(home, *arguments):
    return json.loads(home.tower(*arguments, "--json").stdout)


def run_half_of_a_plan(home):
    first = {"name": "first", "command": "echo ran >> ~/runs; touch first"}
    second = {"name": "second", "command": "test -e ~/again || sleep 301; touch second", "needs": ["first"]}
    plan = home.write("port.toml", tables([first, second]))
    running = home.start("tower", "run", plan)
    until(lambda: home.processes("sleep", "301"), "the second task")
    running.send_signal(signal.SIGINT)
    assert running.wait(60) == 1
    return plan


def test_an_upgrade_in_place_loses_nothing(home, wheels, released):
    config = home.write(".config/tower/config.toml", CONFIG)
    home.git("init", "-qb", "main")
    cart = home.write("shop/cart", "one\n")
    home.git("add", ".")
    home.git("commit", "-qm", "start")
    plan = run_half_of_a_plan(home)

    # The file is edited twice, so that only tower's copies, and not git, know what Ann started from.
    cart.write_text("one\ntwo\n")
    ann = Player(home, "ann")
    ann.run("echo three >> cart")
    ann.log.spend("1", 1_000_000)
    ann.finish()
    home.until_state("ann", "done")

    past = Player(home, "past")
    past.hook("PreModelRequest")
    past.log.spend("1", 1234)
    past.finish()
    home.until_state("past", "done")
    export = home.path / "past.tower"
    home.tower("export", "past", "-o", export)
    exported_tree = printed_json(home, "ls", "--from", export)["threads"]
    past.log.path.unlink()

    home.tower("throttle", "model:m", "4")
    home.tower("throttle", "model:m", "2")
    call = held(home)
    standing = printed_json(home, "orders")
    hook_settings = [".codex/hooks.json", ".codex/config.toml", ".claude/settings.json", ".dsh/cordis.patch.yml"]
    user_files = {path: path.read_bytes() for path in [config, *(home.path / name for name in hook_settings)]}
    old_daemon = home.daemon()

    released.uv(wheels["current"], OLDEST)

    assert home.daemon() != old_daemon
    home.until_state("t", "paused")
    assert call.poll() is None
    assert home.alerts("unguarded") + home.alerts("unreadable") == []
    assert printed_json(home, "orders") == standing
    assert {path: path.read_bytes() for path in user_files} == user_files

    home.tower("undo")
    assert passes_in_silence(call)
    home.tower("undo")
    assert orders(home) == [("throttle", "model:m", 4)]

    assert printed_json(home, "report", "past")["tokens"] == 1234
    # Fields may be added, and each of the release's must keep its value.
    (reopened,), (exported,) = printed_json(home, "ls", "--from", export)["threads"], exported_tree
    assert {field: reopened[field] for field in exported} == exported
    assert home.thread("ann")["cost_usd"] == 2
    home.tower("revert", "ann", "--yes")
    assert cart.read_text() == "one\ntwo\n"

    home.write("again", "")
    home.tower("run", plan)
    assert home.git("ls-tree", "--name-only", "tower/port").stdout.split() == ["cart", "first", "second"]
    assert (home.path / "runs").read_text() == "ran\n"

    # All of that worked on the release's hooks. Codex and Claude Code have gained some, which only an attach adds.
    assert {path: path.read_bytes() for path in user_files} == user_files
    attach = "attach", "codex", "claude", "opencode", "dsh", "--yes"
    assert [home.tower(*attach).stdout.count("already attached") for _ in range(2)] == [2, 4]
    home.tower("detach")
    assert [name for name in (*hook_settings, ".claude/skills") if (home.path / name).exists()] == []


def test_the_releases_hook_and_plugin_stay_held_through_an_upgrade_into_another_environment(home, released):
    install_link(home, home.state / "hooks/dsh/link.mjs")
    home.tower("pause", "t", "--for", "99999999h")
    old_daemon = home.daemon()
    calls = [hook(home), hook(home), plugin_call(home)]
    home.until_state("t", "paused")
    until(lambda: sum(bool(c.laddr) for c in old_daemon.net_connections("unix")) > len(calls), "every call to connect")

    released.leave()
    daemon = home.daemon()

    assert daemon != old_daemon
    assert printed_json(home, "orders")["orders"][0]["until"] == "9999-12-31T23:59:59+00:00"
    assert "older than the running daemon" in home.run(released.tower, "resume", "t", check=False).stderr
    # The release's hooks run this command, and let their agents go if it fails.
    assert home.run(released.tower, "daemon", "start").stdout == f"daemon already running, pid {daemon.pid}\n"
    home.until_state("t", "paused")
    assert [call.poll() for call in calls] == [None] * len(calls)
    assert home.alerts("unguarded") == []
    home.tower("resume", "t")
    assert all(passes_in_silence(call) for call in calls)


def test_stop_ends_a_hung_daemon_of_the_release(home, released):
    call = held(home)
    home.daemon().suspend()
    released.leave()

    assert "daemon stopped" in home.tower("daemon", "stop").stdout

    assert passes_in_silence(call)
    assert home.processes() == []
