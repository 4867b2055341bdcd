"""Waves on the real CLIs, judged by the model server's ledger."""

import json

import pytest

from tests.live.model import Raw
from tests.live.scripts import ALL, Ticking, fan_out, on, steps, with_and_without
from tests.support.home import until

pytestmark = pytest.mark.live

NINE = [f"child{number}" for number in range(9)]
THREES = [set(NINE[start : start + 3]) for start in (0, 3, 6)]


def unequal(model):
    model.scripts = {"root": fan_out(*NINE)} | {name: steps((4, 1, 2)[index % 3]) for index, name in enumerate(NINE)}
    model.linger = 0.5


@on(*ALL, "CodexV1")
@with_and_without
def test_nine_children_of_unequal_length_run_as_three_waves_of_three(agent, home, ordered):
    unequal(model := agent.model)
    home.tower("attach", "--yes")
    if ordered:
        home.tower("waves", "all", "3")

    assert agent.launch().wait(120) == 0

    assert model.finished == {"root", *NINE}
    assert (model.waves(NINE) == THREES) == ordered, model.waves(NINE)
    numbers = {thread["id"]: thread.get("wave") for thread in home.ls()["threads"]}
    assert [numbers[model.ids[name]] for name in NINE] == ([1, 1, 1, 2, 2, 2, 3, 3, 3] if ordered else [None] * 9)


@on("Codex", "Dsh")
def test_waves_carry_a_fan_out_past_the_runtimes_own_cap_on_children(agent, home):
    unequal(model := agent.model)
    settings = home.path / agent.settings
    settings.write_text(settings.read_text().replace(" = 16", " = 4").replace(": 16", ": 4"))
    home.write(".config/tower/config.toml", 'rules = ["waves all 3"]')
    home.tower("attach", "--yes")

    assert agent.launch().wait(120) == 0
    assert model.waves(NINE) == THREES


@on(*ALL)
def test_each_wave_can_wait_for_the_operator_who_sees_its_cost_and_changes_its_size(agent, home):
    model, ticking = agent.model, Ticking(agent.model)
    model.scripts = {"root": fan_out(*NINE)} | dict.fromkeys(NINE[:2], ticking) | dict.fromkeys(NINE[2:], steps(2))
    model.linger = 0.5
    home.tower("attach", "--yes")
    home.tower("waves", "all", "2", "--confirm")
    process = agent.launch()

    until(lambda: "start wave 1 of 5?" in str(home.alerts("asking")), lambda: home.ls())
    assert model.requests(*NINE) == []
    home.tower("answer", agent.id("root"), "start")
    ticking.outlast("child0", 2)
    threads = home.ls()["threads"]
    queued = {thread["label"]: thread["wave"] for thread in threads if thread["state"] == "queued"}
    assert queued == dict(zip(NINE[2:], [2, 2, 3, 3, 4, 4, 5], strict=True))
    assert threads[0]["reason"] == "wave 1 of 5: 0 of 2 done"

    ticking.over.set()
    until(
        lambda: "start wave 2 of 5? Starting the 7 queued children takes about 30k" in str(home.alerts("asking")),
        home.ls,
    )
    assert set(model.ids) == {"root", *NINE[:2]}
    home.tower("waves", "all", "7", "--no-confirm")

    assert process.wait(120) == 0
    assert model.waves(NINE) == [set(NINE[:2]), set(NINE[2:])]


@on("Claude")
def test_the_agents_of_a_workflow_pass_no_spawn_call_and_are_batched_all_the_same(agent, home):
    unequal(model := agent.model)
    calls = ", ".join(f"() => agent({json.dumps(f'<<{name}>>')})" for name in NINE[:4])
    script = f"export const meta = {{name: 'w', description: 'w'}}\nreturn await parallel([{calls}])"
    model.scripts["root"] = lambda: iter([[Raw("Workflow", {"script": script})]])
    home.tower("attach", "--yes")
    home.tower("waves", "all", "1")

    agent.launch()
    until(lambda: set(NINE[:4]) <= model.finished, "the workflow")
    assert list(map(len, model.waves(NINE))) == [1, 1, 1, 1]
