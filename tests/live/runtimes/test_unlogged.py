"""Agents that keep no log are shown and controlled through their hooks alone."""

import pytest

from tests.live.model import TOKENS, Shell, Write, marker
from tests.live.scripts import Ticking, fan_out, on, steps
from tests.support.home import until
from tests.support.tmux import Pane

FLAGS = {"codex": "--ephemeral", "claude": "--no-session-persistence"}


def launch(agent, name="root"):
    return agent.home.start(*agent.headless(marker(name)), FLAGS[agent.name])


def only_row(home, *states):
    (row,) = until(lambda: [row for row in home.ls()["threads"] if row["state"] in states], home.ls)
    return row


@on("Codex", "Claude")
def test_a_pause_holds_it_and_its_row_ends_with_its_process(agent, home):
    agent.model.scripts = {"root": lambda: iter([[Write("made.txt", "x")]])}
    home.tower("attach", "--yes")
    home.tower("pause", "all")

    process = launch(agent)

    row = only_row(home, "paused")
    assert (agent.model.ledger, row["label"].startswith("shop")) == ([], True)
    home.tower("resume", "all")
    assert process.wait(60) == 0
    row = home.until_state(agent.id("root"), "done")
    assert row["files_written"] == [str(home.project / "made.txt")]
    assert sum(row["tokens"].values()) == (2 * TOKENS if agent.name == "codex" else 0)


@on("Codex", "Claude")
@pytest.mark.parametrize("order", [("throttle", "all", "1"), ("serialize", "all")], ids=lambda order: order[0])
def test_a_limit_covers_its_descendants_and_lets_them_finish(agent, home, order):
    model = agent.model
    model.scripts = {"root": fan_out("lead", "other"), "lead": fan_out("deep"), "other": steps(1), "deep": steps(1)}
    model.linger = 0.3
    home.tower("attach", "--yes")
    home.tower(*order)

    assert launch(agent).wait(60) == 0

    assert (model.finished, model.peak(model.ids)) == ({"root", "lead", "other", "deep"}, 1)
    deep = home.until_state(agent.id("deep"), "done")
    assert (deep["parent"], deep["label"]) == (agent.id("lead"), "deep")


@on("Codex", "Claude")
def test_its_slot_is_freed_when_it_dies_in_a_request(agent, home):
    def root():
        until(lambda: "other" in agent.model.finished)
        yield [Shell("true")]

    agent.model.scripts = {"root": root}
    home.tower("attach", "--yes")
    home.tower("throttle", "all", "1")
    launch(agent)
    agent.id("root")

    for process in home.processes():
        if FLAGS[agent.name] in process.cmdline():
            process.kill()

    assert agent.launch("other").wait(60) == 0
    home.until_state(agent.id("root"), "lost")


@on("Codex", "Claude")
def test_a_kill_ends_one_childs_command_and_spares_its_sibling(agent, home):
    ticking = Ticking(agent.model)
    scripts = {"child": lambda: iter([[Shell("sleep 300")]]), "sibling": ticking}
    agent.model.scripts = {"root": fan_out("child", "sibling")} | scripts
    home.tower("attach", "--yes")
    launch(agent)
    until(lambda: home.processes("sleep", "300"))

    home.tower("kill", agent.id("child"), "--yes")

    assert not home.processes("sleep", "300")
    home.until_state(agent.id("child"), "killed")
    ticking.outlast("sibling")
    assert len(agent.model.requests("child")) == 1


@on("Codex")
def test_the_side_call_for_a_title_gets_no_row(agent, home):
    home.tower("attach", "--yes")
    home.tower("throttle", "all", "1")

    Pane(home, "agent", [*agent.interactive(marker("root")), "--no-daemon"])

    until(lambda: agent.model.side_calls and agent.model.finished)
    home.until_state(agent.id("root"), "done")
    assert len(home.ls()["threads"]) == 1
