"""These fixtures and settings apply to every test."""

import os
import time

import pytest
import pytest_textual_snapshot

from tests.support.home import Home
from tests.support.logs import Rollout
from tests.support.paths import SNAPSHOTS

pytest_plugins = ["tests.support.scheduling"]

pytest_textual_snapshot.SVGImageExtension.dirname = classmethod(
    lambda cls, *, test_location: str(SNAPSHOTS / test_location.basename)
)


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


@pytest.fixture
def homes():
    """Makes scratch homes, each standing for one machine."""
    made = []

    def make():
        made.append(Home())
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
