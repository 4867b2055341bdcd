"""The daemon's process copes with deleted files, a hang, a flooded log and a change of installation."""

import os
import re
import shutil
import sys
import sysconfig
import time

import pytest

from tests.support.home import Home, until
from tests.support.hooks import held, hook, orders, passes_in_silence
from tests.support.logs import Rollout
from tests.support.manual import TOP
from tower.daemon.log_file import MAX_LOG_BYTES
from tower.link.messages import PROTOCOL
from tower.paths import Paths


def assert_still_held(home, call):
    """Checks that the call waits, that it was never let go, and that a resume is what ends it."""
    home.until_state("t", "paused")
    assert call.poll() is None
    assert home.alerts("unguarded") == []
    home.tower("resume", "t")
    assert passes_in_silence(call)


def test_deleted_files_are_put_back_by_the_same_daemon(attached):
    call = held(attached)
    daemon = attached.daemon()
    paths = Paths(attached.env)
    for path in (paths.lock, paths.armed, paths.socket):
        path.unlink()

    until(lambda: paths.lock.exists() and paths.armed.exists() and paths.socket.exists(), "the files")
    assert attached.tower("daemon", "run", check=False).stderr == "tower: a daemon is already running\n"
    assert attached.daemon() == daemon
    assert_still_held(attached, call)


def test_a_command_reaches_the_daemon_right_after_the_folder_of_its_socket_was_deleted():
    home = Home("long" * 30)
    try:
        Rollout(home.path, "t", time.time() - 5).start()
        home.tower("attach", "codex", "--yes")
        call = held(home)
        folder = Paths(home.env).socket.parent
        assert folder != home.state

        shutil.rmtree(folder)
        assert "not running" not in home.tower("orders").stdout
        shutil.rmtree(folder)
        home.tower("resume", "t")
        assert passes_in_silence(call)
    finally:
        home.tower("daemon", "stop")
        home.close()


def test_a_daemon_that_was_superseded_hands_its_holds_over(attached):
    call = held(attached)
    first = attached.daemon()
    paths = Paths(attached.env)
    first.suspend()
    paths.lock.unlink()
    paths.socket.unlink()
    second = attached.daemon()

    first.resume()

    until(lambda: first not in attached.processes(), "the first daemon to exit")
    assert attached.daemon() == second
    assert_still_held(attached, call)


# With this, SIGTERM has no effect, as when the event loop is stuck.
IGNORE_SIGTERM = "import signal; signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])"


@pytest.mark.parametrize("has_socket", [True, False])
def test_stop_ends_a_hung_daemon_and_releases_its_holds(attached, has_socket):
    home = attached
    if not has_socket:
        home.tower("daemon", "stop")
        home.env["PYTHONPATH"] = str(home.write("site/sitecustomize.py", IGNORE_SIGTERM).parent)
    call = held(home)
    home.daemon().suspend()
    if not has_socket:
        Paths(home.env).socket.unlink()

    assert "daemon stopped" in home.tower("daemon", "stop").stdout

    assert passes_in_silence(call)
    assert passes_in_silence(hook(home))
    assert home.processes() == []
    assert not Paths(home.env).armed_next_boot.exists()


def test_an_order_to_a_hung_daemon_says_what_to_do(attached):
    attached.daemon().suspend()
    failed = attached.tower("pause", "all", check=False)
    assert failed.returncode == 1
    assert "tower daemon stop" in failed.stderr


def test_the_log_stays_bounded_while_an_alert_command_floods_it(attached):
    flood = "yes flood | head -c 5000000 >&2; wc -c < ~/.local/state/tower/daemon.log > ~/size; echo newest >&2"
    attached.tower("daemon", "stop")
    attached.write(".config/tower/config.toml", f"[notify]\ncommands = {{ all = '{flood}' }}")
    attached.tower("pause", "t")
    paths = Paths(attached.env)

    paths.abandoned.touch()

    until(lambda: paths.log.read_bytes().endswith(b"newest\n"), "the command's last line")
    assert int((attached.path / "size").read_text()) <= MAX_LOG_BYTES
    assert paths.log.stat().st_size <= MAX_LOG_BYTES


class Environment:
    """An Environment is a virtual environment with its own copy of tower, and the test run's dependencies."""

    def __init__(self, home, name, protocol=PROTOCOL):
        self._home = home
        self.path = home.top / name
        home.run(sys.executable, "-m", "venv", "--without-pip", self.path)
        site = next(self.path.glob("lib/*/site-packages"))
        (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
        self.package = site / "tower"
        shutil.copytree(TOP / "tower", self.package)
        self.set_constant("link/messages.py", "PROTOCOL", protocol)

    def set_constant(self, module, name, value):
        path = self.package / module
        text, count = re.subn(rf"^{name} = .*", f"{name} = {value}", path.read_text(), flags=re.MULTILINE)
        assert count == 1
        path.write_text(text)

    def tower(self, *arguments, **options):
        return self._home.run(self.path / "bin/python", "-m", "tower", *arguments, **options)

    def use(self):
        """Makes this the tower that the home's helpers run."""
        self._home.tower = self.tower


def held_by(home, environment):
    Rollout(home.path, "t", time.time() - 5).start()
    environment.use()
    home.tower("attach", "codex", "--yes")
    return held(home)


def test_holds_survive_a_newer_tower_and_the_older_one_cannot_end_them(home):
    older = Environment(home, "older")
    call = held_by(home, older)
    replaced = home.daemon()

    Environment(home, "newer", PROTOCOL + 1).use()
    daemon = home.daemon()
    assert daemon != replaced

    for command in ("daemon start", "resume all"):
        assert "older than the running daemon" in older.tower(*command.split(), check=False).stderr
    assert home.daemon() == daemon

    # The waiting hook is the older tower's, yet it has to restart the newer one.
    daemon.kill()
    until(lambda: "1 paused" in home.tower("status").stdout, "a new daemon")
    assert "older than the running daemon" in older.tower("orders", check=False).stderr
    assert_still_held(home, call)


def test_holds_survive_the_removal_of_an_environment_that_the_user_has_left(home):
    first = Environment(home, "first")
    call = held_by(home, first)
    second = Environment(home, "second")
    second.use()
    assert orders(home) == [("pause", "t", None)]

    shutil.rmtree(first.path)

    launcher = Paths(home.env).launcher("codex")
    until(lambda: str(second.path) in launcher.read_text(), "the hooks to move")
    assert_still_held(home, call)


# With this, a Python that the daemon tries as its successor goes on only once the package is back.
WAIT_FOR_PACKAGE = """
import os, sys, time
if "-c" in sys.orig_argv:
    open(os.path.expanduser("~/tried"), "w").close()
    while not os.path.exists(os.path.join(os.path.dirname(__file__), "tower")):
        time.sleep(0.01)
"""


def test_holds_survive_a_reinstall_that_ends_while_the_daemon_looks_for_a_successor(home):
    environment = Environment(home, "venv")
    call = held_by(home, environment)
    daemon = home.daemon()
    site = environment.package.parent
    (site / "wait_for_package.py").write_text(WAIT_FOR_PACKAGE)
    (site / "wait_for_package.pth").write_text("import wait_for_package")

    away = environment.package.rename(home.top / "away")
    until((home.path / "tried").exists, "the daemon to notice")
    away.rename(environment.package)

    log = Paths(home.env).log
    assert until(lambda: re.findall("package is back|restarting", log.read_text())) == ["package is back"]
    assert_still_held(home, call)
    assert home.daemon() == daemon


def test_holds_end_with_an_uninstall_and_a_later_install_says_so(home):
    environment = Environment(home, "venv")
    environment.set_constant("daemon/process.py", "UNINSTALL_CHECKS", 2)
    call = held_by(home, environment)

    away = environment.package.rename(home.top / "away")

    assert passes_in_silence(call)
    assert passes_in_silence(hook(home))
    until(lambda: not home.processes(), "the daemon to exit")
    os.rename(away, environment.package)
    assert "ran free" in home.tower("daemon", "start").stderr
