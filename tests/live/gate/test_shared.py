"""Limits that span hosts, days and a subscription are tried with real agents, against one provider's ledger."""

import time

import pytest

from tests.live.model import TOKENS, Shell
from tests.live.scripts import fan_out, on, outside_ci, steps
from tests.support.home import until
from tests.support.valkey import Valkey


def three_hosts(agent, homes):
    """Returns agents on three machines that all call the model of the first."""
    return [agent, *(type(agent)(homes(), agent.model) for _ in range(2))]


@pytest.mark.slow
@on("Dsh", *outside_ci("Claude", "Codex"))
def test_three_hosts_keep_to_one_cap_when_a_host_and_then_the_server_die(agent, home, homes):
    model, server = agent.model, Valkey(homes())
    model.linger, model.capacity = 0.3, 3
    fleet = three_hosts(agent, homes)
    crews = [[f"{host}{number}" for number in range(3)] for host in "abc"]
    is_over = []

    def worker():
        while not is_over:
            yield [Shell("true")]

    def outlast(crew, more):
        goal = len(model.requests(*crew)) + more
        until(lambda: len(model.requests(*crew)) >= goal, f"{crew} to go on")

    for each, root, crew in zip(fleet, "abc", crews, strict=True):
        model.scripts |= {root: fan_out(*crew)} | dict.fromkeys(crew, worker)
        each.home.write(".config/tower/config.toml", f'[shared]\nurl = "{server.url}"\n')
        each.home.tower("attach", "--yes")
    home.tower("throttle", f"provider:{agent.provider}", "3", "--shared")
    for each in fleet:
        until(lambda each=each: "shared throttle 3" in each.home.tower("orders").stdout)
    runs = [each.launch(root) for each, root in zip(fleet, "abc", strict=True)]
    for crew in crews:
        outlast(crew, 4)

    fleet[2].home.close()
    for crew in crews[:2]:
        outlast(crew, 4)
    server.kill()
    until(lambda: home.alerts("unreachable"))
    for crew in crews[:2]:
        outlast(crew, 4)
    is_over.append(True)

    assert [run.wait(120) for run in runs[:2]] == [0, 0]
    assert model.finished >= {"a", "b", *crews[0], *crews[1]}
    assert (model.rejections, model.peak(model.ids)) == (0, 3)


@on(*outside_ci("Dsh"))
def test_three_hosts_that_each_keep_to_the_cap_pass_it_together(agent, homes):
    model = agent.model
    model.linger, model.capacity = 1.0, 3
    for each, root in zip(three_hosts(agent, homes), "abc", strict=True):
        crew = [f"{root}{number}" for number in range(3)]
        model.scripts |= {root: fan_out(*crew)} | dict.fromkeys(crew, steps(20))
        each.home.tower("attach", "--yes")
        each.home.tower("throttle", f"provider:{agent.provider}", "3")
        each.launch(root)
    until(lambda: model.rejections, "a 429")


@on("Claude", *outside_ci("Codex", "OpenCode", "OpenCode2", "Dsh", "Copilot"))
def test_a_daily_budget_counts_an_ended_swarm_after_a_restart(agent, home):
    model = agent.model
    model.scripts = {"early": steps(1), "late": steps(6)}
    home.write(".config/tower/config.toml", 'recent = "1s"')
    home.tower("attach", "--yes")
    home.tower("budget", "all", "--tokens", str(int(4.5 * TOKENS)), "--per", "day")
    assert agent.launch("early").wait(60) == 0
    until(lambda: not home.ls()["threads"], "the swarm to leave the view")
    home.tower("daemon", "stop")
    home.daemon()

    late = agent.launch("late")
    assert "daily budget" in home.until_state(agent.id("late"), "paused")["reason"]
    assert len(model.ledger) + model.side_calls * agent.logs_side_calls == 5
    home.tower("budget", "all", "off", "--per", "day")
    assert (late.wait(60), len(model.ledger)) == (0, 9)


@on("Claude")
def test_a_claude_subscription_is_held_at_the_users_figure_and_goes_on_at_the_reset(agent, home):
    del home.env["ANTHROPIC_API_KEY"]
    home.env["CLAUDE_CODE_OAUTH_TOKEN"] = "dummy-token-for-the-scripted-model"
    settings = '{ "statusLine": {"type": "command", "command": "echo mine"} }\n'
    file = home.write(".claude/settings.json", settings)
    model = agent.model
    resets_at = []

    def script():
        for percent in (40, 91, 2):
            resets_at.append(int(time.time()) + (8 if percent > 90 else 3600))
            usage = {"5h-utilization": percent / 100, "5h-reset": resets_at[-1], "status": "allowed"}
            usage |= {"7d-utilization": 0.17, "7d-reset": resets_at[0] + 86400, "representative-claim": "five_hour"}
            model.headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in usage.items()}
            yield [Shell("true")]

    model.scripts = {"root": script}
    home.tower("attach", "--yes")
    home.tower("quota", "provider:anthropic", "90")
    assert '"statusLine": {"type": "command", "command": "echo mine"}' in file.read_text()
    process = agent.launch()

    (alert,) = until(lambda: home.alerts("quota"), home.ls)
    assert ("resets in" in alert, "91% of its quota for 5h is used" in alert) == (True, True)
    assert process.wait(60) == 0
    third_began_at = model.ledger[2].began + time.time() - time.monotonic()
    assert (third_began_at >= resets_at[1] - 0.01, len(model.ledger)) == (True, 4)
    home.tower("detach")
    assert (file.read_text(), list(home.path.glob(".claude/skills/tower-*"))) == (settings, [])
