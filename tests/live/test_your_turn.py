"""Two interactive sessions share a folder. Tower says when each waits for its user, and finds each one's pane."""

import pytest

from tests.live.model import Shell, marker
from tests.live.scripts import on
from tests.support.home import until
from tests.support.tmux import Pane


def turns(home):
    return [alert["thread"] for alert in home.ls()["alerts"] if alert["kind"] == "turn"]


def press_enter(home, name):
    """The pane may have closed by now."""
    home.run("tmux", "send-keys", "-t", name, "Enter", check=False)


@pytest.mark.shared_gate
@on("Codex", "Claude", "OpenCode", "OpenCode2", "Copilot")
def test_a_finished_session_calls_an_interrupted_one_waits_and_one_that_has_exited_is_done(agent, home):
    def slow():
        yield [Shell("sleep 300")]

    agent.model.scripts = {"slow": slow}
    home.tower("attach", "--yes")
    first = Pane(home, "first", agent.interactive(marker("quick")))
    assert "your turn" in home.tower("wait", home.until_state(agent.id("quick"), "done")["id"]).stdout
    second = Pane(home, "second", agent.interactive(marker("slow")))
    until(lambda: home.processes("sleep", "300"), second.screen)
    assert "open" not in home.thread(agent.id("slow"))

    until(lambda: home.thread(agent.id("slow")).get("open") or agent.interrupt(second), second.screen)
    assert home.thread(agent.id("slow"))["state"] == "done"
    assert turns(home) == [agent.id("quick")]

    tower = Pane(home, "tower", ["tower"])
    tower.shows("TURN", "quick is finished")
    for name, pane in (("quick", "first"), ("slow", "second")):
        tower.press("/", agent.id(name), "Enter")
        tower.shows(f"filter: {agent.id(name)} ")
        tower.shows("? help")
        tower.press("o")
        assert "or else" not in tower.shows(f"it is in tmux pane {pane}:0.0")
        tower.press("Escape")
        tower.shows("all swarms")

    first.press("/exit")
    first.shows("/exit")
    # Codex's server unloads the session only after a minute, which must not be what closes it.
    until(lambda: "open" not in home.thread(agent.id("quick")) or press_enter(home, "first"), "the exit", limit=40)
    assert (turns(home), home.thread(agent.id("slow"))["open"]) == ([], True)
