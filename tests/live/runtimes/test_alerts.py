"""Each runtime reports a question or a rate limit in its own way, and tower raises an alert for it."""

import pytest

from tests.live.model import Fail, Join, Shell, Spawn, marker
from tests.live.scripts import ALL, fan_out, on, steps
from tests.support.home import until
from tests.support.tmux import Pane


def alerts(home, kind):
    return [alert for alert in home.ls()["alerts"] if alert["kind"] == kind]


@on("Codex", "Claude", "Copilot")
@pytest.mark.parametrize("attached", [True, False], ids=["attached", "watching"])
def test_a_permission_prompt_two_levels_down_is_an_alert_until_it_is_answered(agent, home, attached):
    def deep():
        yield [Shell("touch $HOME/approved && sleep 300", escalate=True)]

    agent.model.scripts = {"root": fan_out("lead"), "lead": fan_out("deep"), "deep": deep}
    if agent.name == "codex":
        agent.configure(approval="on-request", sandbox="read-only")
    if agent.name == "copilot":
        agent.make_ask()
    agent.allowed = "Agent"
    home.tower("attach", "--yes") if attached else home.tower("daemon", "start")

    pane = Pane(home, "agent", agent.interactive(marker("root")))

    (alert,) = until(lambda: alerts(home, "asking"), lambda: f"a question: {home.ls()}\n{pane.screen()}")
    assert (alert["thread"], "touch" in alert["message"]) == (agent.id("deep"), True)
    assert home.thread(agent.id("lead"))["state"] == "waiting"
    pane.shows("1. Yes")
    until(lambda: pane.press("Enter") or (home.path / "approved").exists(), pane.screen)
    home.until_state(agent.id("deep"), "running")
    assert not alerts(home, "asking")


@on(*ALL)
def test_a_rate_limit_shows_as_retrying_and_leaks_no_slot(agent, home):
    def limited():
        while not alerts(home, "rate_limit"):
            yield Fail(429, "Rate limit reached, slow down")
        yield [Spawn("child")]
        yield Join(["child"])

    agent.model.scripts = {"root": limited, "child": steps(1)}
    home.tower("attach", "--yes")
    home.tower("throttle", "all", "1")

    assert agent.launch().wait(60) == 0

    assert agent.model.finished == {"root", "child"}
    assert not alerts(home, "rate_limit")
