"""The commands that control agents work whatever the config says."""

import pytest

from tests.support.home import until
from tests.support.hooks import held, hook, orders, passes_in_silence
from tests.support.tmux import Pane
from tower import config
from tower.core.errors import TowerError
from tower.core.units import duration
from tower.paths import Paths

CONFIG = ".config/tower/config.toml"
TYPO = "recnet = '1h'"
FAULT = "recnet: unknown key"


def warns(home, *arguments):
    """Runs a command that must succeed and name the fault once. Returns what it printed."""
    done = home.tower(*arguments)
    (warning,) = done.stderr.splitlines()
    assert FAULT in warning
    return done.stdout


def test_every_brake_works_and_names_the_fault(attached):
    home = attached
    home.tower("daemon", "stop")
    home.write(CONFIG, TYPO)
    assert "not running" in warns(home, "orders")

    warns(home, "pause", "t")
    call = hook(home)
    until(lambda: "1 paused" in warns(home, "status"), "the hold")
    warns(home, "resume", "t")
    assert passes_in_silence(call)

    warns(home, "kill", "t", "--yes")
    assert orders(home) == [("kill", "t", None)]
    warns(home, "undo")
    assert orders(home) == []
    assert "detached" in warns(home, "detach")
    assert "daemon stopped" in warns(home, "daemon", "stop")


def test_the_screen_opens_and_pauses(attached):
    attached.write(CONFIG, TYPO)
    pane = Pane(attached, "tower", ["tower"])
    pane.shows("last good config", FAULT)
    pane.select("shop")
    pane.press("p")
    until(lambda: orders(attached) == [("pause", "t", None)], "the order")


def test_a_hook_restarts_a_crashed_daemon_which_keeps_the_last_good_rules(attached):
    home = attached
    home.write(CONFIG, "rules = ['throttle all 3']")
    until(lambda: "throttle" in home.tower("orders").stdout, "the rule")
    call = held(home)
    crashed = home.daemon()
    home.write(CONFIG, TYPO)

    crashed.kill()

    until(lambda: "1 unreadable | 1 paused" in home.tower("status").stdout, "the alert and the hold")
    assert call.poll() is None
    assert "throttle" in warns(home, "orders")
    home.write(CONFIG, "")
    until(lambda: "throttle" not in home.tower("orders").stdout and not home.alerts("unreadable"), "the mended config")


@pytest.mark.parametrize(
    "content",
    [b"recent = ", b"\xff", b"version = 2", b"x = " + b"[" * 5000, b"copies = " + b"9" * 5000, b"rules = ['\"']"],
    ids=["syntax", "encoding", "newer", "nested", "huge number", "open quote"],
)
def test_any_fault_falls_back_on_the_defaults(home, content):
    path = home.write(CONFIG, content)
    usable, warning = config.load_or_fall_back(Paths(home.env))
    assert usable == config.Config()
    assert warning.startswith(f"the default config applies: {path}")


@pytest.mark.parametrize("text", ["99999999h", "365001d", "9" * 400 + "s"], ids=["hours", "days", "infinite"])
def test_a_duration_that_ends_on_no_date_is_refused(text):
    with pytest.raises(TowerError, match="at most 1000 years"):
        duration(text)
