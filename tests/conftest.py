"""These fixtures and settings apply to every test."""

import os
import signal
import sys
import time
from contextlib import closing, suppress

import psutil
import pytest
import pytest_textual_snapshot

from tests.support.fork_server import ForkServer
from tests.support.home import Home
from tests.support.logs import Rollout
from tests.support.paths import SNAPSHOTS
from tower.paths import Paths
from tower.system import processes

pytest_plugins = ["tests.support.scheduling"]

pytest_textual_snapshot.SVGImageExtension.dirname = classmethod(
    lambda cls, *, test_location: str(SNAPSHOTS / test_location.basename)
)

# A shell starts a background job with SIGINT ignored, and every process that a test starts would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _never_the_real_home(monkeypatch, tmp_path):
    """Code under test that falls back on the environment finds an empty home, and none of the contributor's agents."""
    for name in list(os.environ):
        if (
            name.startswith(("XDG_", "CODEX_", "CLAUDE_", "ANTHROPIC_", "OPENAI_", "GIT_", "SSH_"))
            or name == "NO_COLOR"
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture(autouse=True)
def _only_its_own_processes(request, monkeypatch):
    """A test that starts no tower sees only the processes that it has started, and is spared a scan of all others."""
    if request.node.get_closest_marker("in_process"):
        monkeypatch.setattr(processes, "of_this_user", lambda: psutil.Process().children(recursive=True))


@pytest.fixture(autouse=True)
def _no_socket_folder_is_left(monkeypatch):
    """The path of a test's own folder is too long for a socket, so tower makes a folder for that under /tmp."""
    made = set()
    prepare = Paths.prepare

    def prepare_and_note(paths):
        if paths.socket.parent != paths.state:
            made.add(paths.socket.parent)
        prepare(paths)

    monkeypatch.setattr(Paths, "prepare", prepare_and_note)
    yield
    for folder in made:
        with suppress(OSError):
            folder.rmdir()


@pytest.fixture(scope="session")
def fork_server(tmp_path_factory):
    """It is None on macOS, whose system libraries are not safe to use after a fork, and under NO_FORK_SERVER."""
    if sys.platform != "linux" or os.environ.get("NO_FORK_SERVER"):
        yield None
        return
    with closing(ForkServer(tmp_path_factory.mktemp("fork-server"))) as server:
        yield server


@pytest.fixture
def homes(request, fork_server):
    """Makes scratch homes, each standing for one machine."""
    is_install = request.node.get_closest_marker("install")
    made = []

    def make():
        made.append(Home(fork_server=None if is_install else fork_server))
        return made[-1]

    yield make
    logged = ""
    for scratch in made:
        log = scratch.state / "daemon.log"
        logged += log.read_text() if log.exists() else ""
        if (scratch.top / "output").exists():
            print((scratch.top / "output").read_text(errors="replace")[-4000:])
        scratch.close()
    assert "Traceback" not in logged, logged


@pytest.fixture
def home(homes):
    return homes()


@pytest.fixture
def in_utc(monkeypatch):
    with monkeypatch.context() as patched:
        patched.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


@pytest.fixture
def attached(home):
    """Returns a home in which Codex is attached and has one running thread, whose id is `t`."""
    Rollout(home.path, "t", time.time() - 5).start()
    home.tower("attach", "codex", "--yes")
    return home
