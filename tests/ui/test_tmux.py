"""These tests run tower in a real tmux that is set up as the manual says, and watch it from a second tmux."""

import re
import sys
import time
from itertools import cycle

import pytest

from tests.support import manual
from tests.support.home import TOWER, until
from tests.support.hooks import hook, orders
from tests.support.logs import Rollout
from tests.support.tmux import Pane

HOSTILE = "#[fg=red]#(touch ran)#{host}\x1b]2;x\x07 한글"
_HOLD = "import sys, time; log = open(sys.argv[1], 'a'); time.sleep(600)"


class UserTmux:
    """A UserTmux is the user's own tmux server, with one client attached."""

    def __init__(self, home):
        self._home = home
        settings = home.write("tmux.conf", manual.blocks("tmux")[0].replace("interval 5", "interval 1"))
        self.terminal = Pane(
            home, "terminal", ["env", "-u", "TMUX", "tmux", "-L", "own", "-f", settings, "new", "-s", "ops"]
        )
        self.terminal.shows("[ops]")

    def tmux(self, *words):
        return self._home.run("tmux", "-L", "own", *words).stdout.strip()

    def agent(self, name, *where):
        """Starts a process that hosts a thread, and returns its pane."""
        log = Rollout(self._home.path, name, time.time() - 5, cwd=str(self._home.project), agent_nickname=name).start()
        return self.tmux(*where, "-d", "-P", "-F", "#{pane_id}", sys.executable, "-c", _HOLD, log.path)

    def active_pane(self):
        return self.tmux("list-clients", "-F", "#{pane_id}")

    def filter(self, name):
        self.terminal.press("/", name, "Enter")
        self.terminal.shows(f"filter: {name}")


@pytest.fixture
def user(home):
    return UserTmux(home)


def test_o_goes_to_the_pane_of_the_selected_threads_agent_in_another_session(user):
    user.agent("primary", "new-session", "-s", "work")
    user.tmux("new-window", "-d", "-t", "work:")
    second = user.agent("second", "split-window", "-t", "work:1")
    user.terminal.press(str(TOWER), "Enter")
    user.terminal.shows("2 running")
    user.filter("second")
    own = user.active_pane()
    until(lambda: user.terminal.press("o") or user.active_pane() != own, user.terminal.screen)
    assert user.active_pane() == second
    assert (
        "it is in tmux pane work:1.1"
        in until(lambda: re.search("it is in.*", user.tmux("capture-pane", "-p", "-t", own)))[0]
    )


def test_the_popup_closes_when_o_has_gone_to_a_pane(user):
    pane = user.agent("primary", "new-window")
    user.terminal.press("C-b", "T")
    user.terminal.shows("1 running")
    until(lambda: user.terminal.press("o") or user.active_pane() == pane, user.terminal.screen)
    until(lambda: "THREADS" not in user.terminal.screen(), user.terminal.screen)


def test_o_says_how_to_reach_another_server_and_when_there_is_no_pane(home, user):
    pane = user.agent("primary", "new-window")
    home.start(
        sys.executable,
        "-c",
        _HOLD,
        Rollout(home.path, "loose", time.time() - 5, cwd="/", agent_nickname="loose").start().path,
    )
    tower = Pane(home, "tower", ["tower"])
    tower.shows("2 running")
    for name, words in (("primary", f"/own attach -t {pane}"), ("loose", "is in no tmux pane")):
        tower.press("Escape")
        tower.shows("all swarms")
        tower.press("/", name, "Enter")
        tower.shows(f"filter: {name}")
        until(lambda words=words: tower.press("o") or words in tower.screen(), tower.screen)


def test_the_status_line_follows_the_daemon_and_a_binding_pauses_everything(home, user):
    user.terminal.shows("[ops]", "tower: off")
    assert not home.state.exists()
    Rollout(home.path, "t", time.time() - 5, agent_nickname=HOSTILE).start().spend("r", 18_000)
    home.tower("attach", "codex", "--yes")
    user.terminal.shows("[ops]", "tower: 1 run | 18k/min")

    user.terminal.press("C-b", "P")
    until(lambda: orders(home) == [("pause", "all", None)])
    call = hook(home)
    assert user.terminal.shows("[ops]", "tower: PAUSED | 1 paused").isascii()
    assert call.poll() is None
    user.terminal.press("C-b", "R")
    assert call.wait(60) == 0
    assert not (home.project / "ran").exists()

    home.daemon().kill()
    user.terminal.shows("[ops]", "tower: DOWN")


def demo(home, *variables):
    """The demo draws the most kinds of thing, and takes some seconds to get there."""
    pane = Pane(home, "tower", ["env", *variables, "tower", "demo"], (120, 32))
    pane.shows("ASK", "reindex")
    return pane


def small_swarm(home, *variables):
    Rollout(home.path, "t", time.time() - 5).start().spend("r", 18_000)
    Rollout(home.path, "child", time.time() - 5, parent_thread_id="t", agent_nickname="cart").start()
    pane = Pane(home, "tower", ["env", *variables, "tower"], (120, 32))
    pane.shows("cart", "running")
    return pane


def styled(pane):
    """Returns the screen with its escape codes, with a dialog open and without."""
    tree = pane.screen("-e")
    pane.press("C-p")
    pane.shows("pause all:")
    palette = pane.screen("-e")
    pane.press("Escape")
    until(lambda: "pause all:" not in pane.screen())
    pane.press("?")
    pane.shows("this help")
    return tree + palette + pane.screen("-e")


def test_256_colours(home):
    drawn = styled(small_swarm(home))
    assert ("38;5;" in drawn, "38;2;" in drawn) == (True, False)


def test_no_color(home):
    drawn = styled(demo(home, "NO_COLOR=1"))
    codes = {code for codes in re.findall(r"\x1b\[([\d;]*)m", drawn) for code in codes.split(";")}
    assert {"1", "7"} <= codes <= {"", "0", "1", "2", "3", "4", "7", "39", "49"}


@pytest.mark.parametrize(("locale", "screen"), [("LC_ALL=C", demo), ("LANG=C", small_swarm)])
def test_a_terminal_with_only_ascii(home, locale, screen):
    drawn = styled(screen(home, locale))
    assert drawn.isascii(), {glyph for glyph in drawn if not glyph.isascii()}
    assert "`- " in drawn


def test_ls_on_a_terminal_with_only_ascii(home):
    Rollout(home.path, "t").start()
    Rollout(home.path, "child", parent_thread_id="t", agent_nickname="café 한").start()
    assert Pane(home, "ls", ["env", "LC_ALL=C", "tower", "ls"]).shows("`-- child cafe ??")


def test_the_screen_follows_a_resize_and_the_mouse(home):
    pane = Pane(home, "tower", ["tower", "demo"], (160, 40))
    pane.shows("THREAD", "STATE")
    # The transcript beside the tree takes the room of the last columns.
    pane.press("L")
    pane.shows("THREAD", "MEM")
    pane.shows("ASK", "reindex")
    pane.resize(44, 20)
    until(lambda: "TOKENS" not in pane.screen() and pane.screen().splitlines()[-1].endswith("? help"), pane.screen)
    pane.resize(100, 40)
    pane.shows("THREAD", "5 MIN")

    # Two clicks on one cell are a double click, which would open the thread.
    columns = cycle([10, 12])

    def click():
        """Rows move as the demo goes on, so a click may miss and is repeated."""
        screen = pane.screen()
        if re.search(r"^> .* lockfile ", screen, re.MULTILINE):
            return True
        for row, text in enumerate(screen.splitlines(), 1):
            if "─ lockfile " in text[2:30]:
                column = next(columns)
                pane.press("-l", f"\x1b[<0;{column};{row}M\x1b[<0;{column};{row}m")
        return False

    until(click, pane.screen)
