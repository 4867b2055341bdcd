"""The SDK runs in the tests' own process here, against a real daemon in a scratch home."""

import pytest

from tests.support.home import Home
from tests.support.operator import Operator


@pytest.fixture(scope="package")
def shared_home(fork_server):
    home = Home(fork_server=fork_server)
    try:
        home.tower("daemon", "start")
        yield home
        assert "Traceback" not in (home.state / "daemon.log").read_text()
    finally:
        home.close()


@pytest.fixture
def tower(shared_home, monkeypatch):
    """Returns the operator of a daemon that these tests share. An order must cover only the test's own threads."""
    return Operator(shared_home, monkeypatch)


@pytest.fixture
def alone(home, monkeypatch):
    """Returns the operator of a home of the test's own, in which no daemon has been started."""
    return Operator(home, monkeypatch)
