"""Waves on the real CLIs are judged by the model server's ledger."""

import json
from itertools import chain

import pytest

from tests.live.model import Raw, marker
from tests.live.scripts import ALL, Ticking, fan_out, on, steps, with_and_without
from tests.support.home import until
from tests.support.tmux import Pane

NINE = [f"child{number}" for number in range(9)]
THREES = [set(NINE[start : start + 3]) for start in (0, 3, 6)]


def unequal(model):
    model.scripts = {"root": fan_out(*NINE)} | {name: steps((4, 1, 2)[index % 3]) for index, name in enumerate(NINE)}
    model.linger = 0.5


@pytest.mark.shared_gate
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
    settings.write_text(settings.read_text().replace(" = 16", " = 3").replace(": 16", ": 3"))
    home.write(".config/tower/config.toml", 'rules = ["waves all 3"]')
    home.tower("attach", "--yes")

    assert agent.launch().wait(120) == 0
    assert model.waves(NINE) == THREES


@pytest.mark.shared_gate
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


@pytest.mark.shared_gate
@on("Codex", "Claude", "OpenCode", "Copilot")
def test_waves_go_on_where_they_were_after_a_crash_of_the_daemon(agent, home):
    model, ticking = agent.model, Ticking(agent.model)
    unequal(model)
    model.scripts["child3"] = ticking
    home.tower("attach", "--yes")
    home.tower("waves", "all", "3")
    process = agent.launch()

    until(lambda: {"child4", "child5"} <= model.finished, "the second wave")
    home.daemon().kill()
    ticking.outlast("child3", 4)
    assert home.ls()["threads"][0]["reason"] == "wave 2 of 3: 2 of 3 done"
    ticking.over.set()
    assert process.wait(120) == 0
    assert model.waves(NINE) == THREES


@on("OhMyOpenAgent")
def test_background_tasks_are_batched_too(agent, home):
    unequal(model := agent.model)
    model.scripts["root"] = lambda: chain(fan_out(*NINE[:3], background=True)(), Ticking(model)())
    home.tower("attach", "--yes")
    home.tower("waves", "all", "1")

    agent.launch()
    until(lambda: set(NINE[:3]) <= model.finished, "the tasks", limit=120)
    assert model.waves(NINE) == [{name} for name in NINE[:3]]


@pytest.mark.shared_gate
@on("Codex", "Claude")
def test_by_key_beside_an_agents_own_interface(agent, home):
    unequal(model := agent.model)
    home.tower("attach", "--yes")
    home.tower("waves", "all", "1", "--confirm")
    Pane(home, "agent", agent.interactive(marker("root")))
    tower = Pane(home, "tower", ["tower"], (80, 24))

    tower.shows("start wave 1 of")
    tower.press("g", "w")
    tower.shows("Waves on")
    tower.press("3", "Enter")
    tower.shows("waves 3 (each on your word)")
    for number in (1, 2, 3):
        tower.shows(f"start wave {number} of")
        assert len(model.ids) == 3 * number - 2
        # The inbox is still open if this wave came to ask right after the last answer.
        until(lambda: "╭" not in (screen := tower.screen()) or "enter answer" in screen, tower.screen)
        if "enter answer" not in tower.screen():
            tower.press("y")
        tower.shows("enter answer")
        tower.press("Enter")
    until(lambda: set(NINE) <= model.finished, tower.screen)
    # An interactive Claude Code logs nothing while it is held, so its spawns go in the order of their hooks.
    assert model.waves(NINE) == THREES or (agent.name, list(map(len, model.waves(NINE)))) == ("claude", [3, 3, 3])
