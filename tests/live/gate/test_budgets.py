"""Budgets on the real CLIs are judged by the model server's ledger."""

import pytest

from tests.live.model import TOKENS, Join, Shell, Spawn
from tests.live.scripts import ALL, Ticking, fan_out, on, steps, with_and_without
from tests.support.home import until

TWELVE = [f"child{number}" for number in range(12)]


def spawning(model, names):
    """A parent that waits for those of its children that were not refused."""

    def script():
        yield [Spawn(name) for name in names]
        asked = next(request for request in reversed(model.ledger) if request.agent not in names)
        if refused := asked.body.count("refused by tower"):
            until(lambda: len(model.ids.keys() & names) == len(names) - refused, "the others to start")
            model.abandoned.update(set(names) - model.ids.keys())
        yield Join(names)

    return script


@pytest.mark.shared_gate
@on(*ALL)
@with_and_without
def test_with_5_spawns_five_of_twelve_children_reach_the_model_and_the_parent_finishes(agent, home, ordered):
    model = agent.model
    model.scripts = {"root": spawning(model, TWELVE)} | dict.fromkeys(TWELVE, steps(1))
    home.tower("attach", "--yes")
    if ordered:
        home.tower("budget", "all", "--spawns", "5")

    assert agent.launch().wait(120) == 0

    assert len(model.ids) == 1 + (5 if ordered else 12)
    assert model.finished == set(model.ids)
    assert model.was_told("root", "at its budget of 5 spawns") == ordered
    assert home.alerts("budget") == ["7 spawns stopped at the budget of 5 spawns"] * ordered


@pytest.mark.shared_gate
@on(*ALL)
def test_a_spawn_past_the_depth_is_refused(agent, home):
    model = agent.model
    model.scripts = {"root": fan_out("lead"), "lead": lambda: iter([[Spawn("deep")]])}
    home.tower("attach", "--yes")
    home.tower("budget", "all", "--depth", "1")

    assert agent.launch().wait(120) == 0
    assert model.finished == set(model.ids) == {"root", "lead"}
    assert model.was_told("lead", "at its budget of depth 1")


@pytest.mark.shared_gate
@on(*ALL)
@with_and_without
def test_a_token_budget_stops_spending_within_one_step_for_each_thread_and_raising_it_goes_on(agent, home, ordered):
    model, crew, limit = agent.model, ["a", "b", "c"], 14 * TOKENS
    model.scripts = {"root": fan_out(*crew)} | dict.fromkeys(crew, steps(8))
    home.tower("attach", "--yes")
    if ordered:
        home.tower("budget", "all", "--tokens", limit)
    process = agent.launch()

    def spent():
        return sum(request.tokens for request in model.ledger) + TOKENS * model.side_calls * agent.logs_side_calls

    if ordered:
        until(lambda: [thread["state"] for thread in home.ls()["threads"]] == ["paused"] * 4, home.ls)
        assert "raise the budget to go on" in home.alerts("budget")[0]
        # Another swarm has a budget of its own, and is the clock by which this one's silence is measured.
        before, ticking = spent(), Ticking(model)
        model.scripts["other"] = ticking
        other = agent.launch("other")
        ticking.outlast("other", 4)
        assert limit <= before <= limit + 4 * TOKENS
        assert sum(request.tokens for request in model.requests("root", *crew)) <= before
        ticking.over.set()
        assert other.wait(60) == 0
        home.tower("budget", "all", "--tokens", "1M")

    assert process.wait(120) == 0
    assert model.finished >= {"root", *crew}
    assert spent() > limit + 4 * TOKENS


@pytest.mark.shared_gate
@on(*ALL)
def test_a_budget_of_tool_calls_lets_exactly_that_many_run(agent, home):
    agent.model.scripts = {"root": lambda: ([Shell("echo x >> calls")] for _ in range(6))}
    home.tower("attach", "--yes")
    home.tower("budget", "all", "--tool-calls", "4")
    process = agent.launch()

    home.until_state(agent.id("root"), "paused")
    assert (home.project / "calls").read_text() == "x\n" * 4
    home.tower("budget", "all", "off")
    assert process.wait(60) == 0
    assert (home.project / "calls").read_text() == "x\n" * 6
