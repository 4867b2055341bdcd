"""Tower reads DSH_HOME the way that dsh does."""

from pathlib import Path

import pytest

from tower.daemon.spawn import clean_environment
from tower.runtimes.dsh import Dsh


@pytest.mark.parametrize(
    ("value", "expected"),
    [("", "/home/dev/.dsh"), (" ", "/home/dev/.dsh"), ("~", "/home/dev"), ("~/work", "/home/dev/work"), ("/a", "/a")],
)
def test_the_shell_and_the_daemon_find_the_home_that_dsh_uses(value, expected):
    environ = {"HOME": "/home/dev", "DSH_HOME": value}
    assert Dsh(environ).home == Dsh(clean_environment(environ)).home == Path(expected)
