"""An agent's own interface runs in one tmux pane and `tower` in another, and the test only presses keys."""

import time

import pytest

from tests.live.model import Shell, marker
from tests.live.scripts import Ticking, fan_out, on
from tests.support.home import until
from tests.support.tmux import Pane

CREW = ["one", "two", "three", "four"]


@pytest.mark.shared_gate
@on("Codex", "Claude")
def test_attach_pause_throttle_serialize_and_kill_one_branch_by_key(agent, home):
    model, ticking = agent.model, Ticking(agent.model)

    def sleeper():
        yield [Shell("sleep 300")]

    model.scripts = {"root": fan_out("lead", "sibling", "sleeper"), "lead": fan_out(*CREW), "sleeper": sleeper}
    model.scripts |= dict.fromkeys([*CREW, "sibling"], ticking)
    model.linger = 0.5
    Pane(home, "agent", agent.interactive(marker("root")))
    until(lambda: set(CREW) <= model.ids.keys(), "the swarm")
    tower = Pane(home, "tower", ["tower"], (80, 24))

    def crew_requests_while_the_sibling_goes_on():
        since, before = time.monotonic(), len(model.requests(*CREW))
        ticking.outlast("sibling", 6)
        return since, model.requests(*CREW)[before:]

    tower.shows("lead", "watch")
    tower.select("lead")
    tower.press("o")
    tower.shows("it is in tmux pane agent:0.0")
    tower.press("A")
    tower.shows("y attach")
    tower.press("y")
    until(lambda: sum(thread["controllable"] for thread in home.ls()["threads"]) >= 5, "hooks to be seen")
    assert model.peak(CREW, crew_requests_while_the_sibling_goes_on()[0]) > 2

    tower.select("lead")
    tower.press("p")
    for name in CREW:
        tower.shows(name, "paused")
    assert crew_requests_while_the_sibling_goes_on()[1] == []

    tower.press("-")
    tower.shows("throttle 1 on lead")
    tower.press("+")
    tower.shows("throttle 2 on lead")
    tower.press("p")
    assert model.peak(CREW, crew_requests_while_the_sibling_goes_on()[0]) == 2

    tower.press("s")
    until(lambda: tower.screen().count(" held ") >= 4, tower.screen)
    assert len({request.agent for request in crew_requests_while_the_sibling_goes_on()[1]}) == 1
    tower.press("u")
    until(lambda: len({request.agent for request in crew_requests_while_the_sibling_goes_on()[1]}) > 1)

    tower.press("x")
    tower.shows("Kill lead: 5 threads")
    tower.press("y")
    for name in CREW:
        tower.shows(name, "killed")
    assert crew_requests_while_the_sibling_goes_on()[1] == []

    assert home.processes("sleep", "300")
    tower.select("sleeper")
    tower.press("x")
    tower.shows("sleep 300")
    tower.shows("y kill")
    tower.press("y")
    until(lambda: not home.processes("sleep", "300"), "the command to end", limit=5)

    tower.shows("Killed sleeper")
    tower.press("q")
    tower.shows("exited 0")
    assert crew_requests_while_the_sibling_goes_on()[1] == []
    assert "kill on lead" in home.tower("orders").stdout
