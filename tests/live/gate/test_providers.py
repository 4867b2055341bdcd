"""The limits that follow a provider are tried against a server that has limits of its own."""

import pytest

from tests.live import agents
from tests.live.model import Fail, Shell
from tests.live.scripts import ALL, fan_out, on, steps, with_and_without
from tests.support.home import until

CHILDREN = [f"child{number}" for number in range(8)]
QUOTA = Fail(429, "You exceeded your current quota. It resets in 2 hours.", "insufficient_quota")


def crowded(model, rounds=2):
    def child():
        # On a busy machine children start far apart. The first ones wait, so that one too many would be seen.
        if len(model.requests(*CHILDREN)) <= model.capacity:
            model.linger_until(lambda: model.rejections, 5)
        yield from steps(rounds)()

    model.scripts = {"root": fan_out(*CHILDREN)} | dict.fromkeys(CHILDREN, child)
    model.linger, model.capacity = 0.7, 3


@pytest.mark.shared_gate
@on(*ALL)
@with_and_without
def test_a_cap_of_3_on_a_server_that_allows_3_gives_no_429(agent, home, ordered):
    crowded(model := agent.model)
    if not ordered:
        agent.launch()
        until(lambda: model.rejections, "a 429")
        return
    home.tower("attach", "--yes")
    home.tower("throttle", f"provider:{agent.provider}", "3")

    assert agent.launch().wait(120) == 0
    assert (model.rejections, model.finished, model.peak(model.ids)) == (0, {"root", *CHILDREN}, 3)


@on("Codex")
def test_one_cap_from_the_config_is_shared_by_two_runtimes(agent, home):
    other = agents.OpenCode(home)
    try:
        for model in (agent.model, other.model):
            crowded(model)
        home.write(".config/tower/config.toml", 'rules = ["throttle provider:scripted 3"]')
        home.tower("attach", "--yes")
        first = other.launch()
        other.id("root")
        assert [process.wait(120) for process in (agent.launch(), first)] == [0, 0]
        assert other.model.ledger[-1].began > agent.model.ledger[0].began
        agent.model.ledger += other.model.ledger
        assert agent.model.peak(["root", *CHILDREN]) == 3
    finally:
        other.model.close()


@pytest.mark.shared_gate
@on(*ALL)
def test_auto_finds_a_limit_that_it_was_not_told(agent, home):
    crowded(model := agent.model, rounds=4)
    model.linger = 0.4
    home.tower("attach", "--yes")
    home.tower("throttle", "all", "auto")

    assert agent.launch().wait(120) == 0

    assert model.finished == {"root", *CHILDREN}
    late = model.ledger[len(model.ledger) // 2 :]
    assert model.rejections > 0
    assert sum(request.rejected for request in late) <= 3
    assert "was " in home.tower("orders").stdout


@pytest.mark.shared_gate
@on(*ALL)
def test_a_rate_lets_that_many_requests_out_and_the_rest_wait(agent, home):
    model = agent.model
    model.scripts = {"root": steps(6)}
    home.tower("attach", "--yes")
    home.tower("rate", f"provider:{agent.provider}", "4")
    process = agent.launch()

    until(lambda: "by rate 4/min" in home.thread(agent.id("root"))["reason"], home.ls)
    assert len(model.ledger) == 4
    home.tower("rate", f"provider:{agent.provider}", "off")
    assert (process.wait(60), len(model.ledger)) == (0, 7)


@pytest.mark.shared_gate
@on(*ALL)
def test_a_spent_quota_holds_the_providers_work_and_is_not_taken_for_load(agent, home):
    model = agent.model
    home.env["CLAUDE_CODE_MAX_RETRIES"] = "0"

    def broke():
        until(lambda: home.processes("sleep", "0.1"), "the sibling's command")
        yield QUOTA

    waiting = [Shell("until [ -e go ]; do sleep 0.1; done")]
    model.scripts = {"root": fan_out("broke", "sibling"), "broke": broke, "sibling": lambda: iter([waiting])}
    model.abandoned.add("broke")
    home.tower("attach", "--yes")
    home.tower("throttle", "all", "auto")
    process = agent.launch()

    (alert,) = until(lambda: home.alerts("quota"), home.ls)
    (home.project / "go").touch()
    assert "quota of provider:" in home.until_state(agent.id("sibling"), "held")["reason"]
    assert alert.startswith(f"provider:{agent.provider} is held")
    assert "uota" in alert.partition(": ")[2]
    assert "rate limited" not in home.tower("orders").stdout
    assert len(model.requests("sibling")) == 1

    home.tower("resume", f"provider:{agent.provider}")
    assert process.wait(60) == 0
    assert "sibling" in model.finished
