"""Throttle, pause, kill and serialize are judged by the ledger, the main cases beside a run without the order."""

import shlex
from itertools import groupby

import pytest

from tests.live.agents import Claude
from tests.live.model import TOKENS, Join, Revive, Shell, Spawn, marker
from tests.live.scripts import ALL, Ticking, fan_out, on, steps, with_and_without
from tests.support.home import until
from tower.core.thread_writer import RECENT_CALLS

CHILDREN = [f"child{number}" for number in range(8)]


@pytest.mark.shared_gate
@on(*ALL, "CodexV1")
@with_and_without
def test_throttle_2_over_8_children_peaks_at_2_and_all_finish(agent, home, ordered):
    model = agent.model
    model.scripts = {"root": fan_out(*CHILDREN)} | dict.fromkeys(CHILDREN, steps(2))
    model.linger, model.crowd = 0.7, 3
    home.tower("attach", "--yes")
    if ordered:
        home.tower("throttle", "all", "2")

    assert agent.launch().wait(120) == 0

    assert model.finished == {"root", *CHILDREN}
    assert (model.peak(model.ids) == 2) if ordered else (model.peak(model.ids) > 2)
    spent = {thread["id"]: sum(thread["tokens"].values()) for thread in home.ls()["threads"]}
    served = {id: sum(request.tokens for request in model.requests(name)) for name, id in model.ids.items()}
    served[agent.id("root")] += TOKENS * model.side_calls * agent.logs_side_calls
    assert spent == served


@pytest.mark.shared_gate
@on(*ALL, "CodexInServer")
@with_and_without
def test_a_paused_subtree_sends_nothing_while_a_sibling_goes_on(agent, home, ordered):
    model, ticking = agent.model, Ticking(agent.model)
    model.scripts = {
        "root": fan_out("lead", "sibling"),
        "lead": fan_out("worker"),
        "worker": ticking,
        "sibling": ticking,
    }
    home.tower("attach", "--yes")
    root = agent.launch()
    worker = agent.id("worker")
    if ordered:
        assert "reaches 2 threads" in home.tower("pause", agent.id("lead")).stdout
        home.until_state(worker, "paused")
        home.until_state(agent.id("lead"), "paused")

    before = len(model.requests("lead", "worker"))
    ticking.outlast("sibling", 8)
    assert (len(model.requests("lead", "worker")) == before) == ordered

    home.tower("resume", agent.id("lead"))
    ticking.outlast("worker", 2)
    ticking.over.set()
    assert root.wait(60) == 0
    assert model.finished == {"root", "lead", "worker", "sibling"}


@pytest.mark.shared_gate
@on(*ALL, "CodexInServer")
@with_and_without
def test_a_killed_subtree_sends_nothing_more_and_its_command_ends(agent, home, ordered):
    model, ticking = agent.model, Ticking(agent.model)

    def sleep():
        yield [Shell("sleep 300")]
        yield from ticking()

    model.scripts = {
        "root": fan_out("lead", "sibling", "twin"),
        "lead": fan_out("sleeper", "worker"),
        "sleeper": sleep,
        "twin": sleep,
        "worker": ticking,
        "sibling": ticking,
    }
    home.tower("attach", "--yes")
    agent.launch()
    until(lambda: len(home.processes("sleep", "300")) == 2 and "worker" in model.ids, "both commands")
    if ordered:
        killing = home.start("tower", "kill", agent.id("lead"), "--yes")
        until(lambda: len(home.processes("sleep", "300")) == 1, "the command to end", limit=5)
        assert killing.wait(30) == 0
        for name in ("lead", "sleeper", "worker"):
            home.until_state(agent.id(name), "killed")

    before = len(model.requests("lead", "sleeper", "worker"))
    ticking.outlast("sibling", 8)
    assert (len(model.requests("lead", "sleeper", "worker")) == before) == ordered
    assert len(model.requests("lead")) <= 2
    # The very same command, run by a thread outside the subtree, is untouched.
    assert len(home.processes("sleep", "300")) == (1 if ordered else 2)
    assert len(model.requests("sleeper")) == len(model.requests("twin")) == 1


@on(*ALL, "CodexInServer")
def test_the_parent_is_told_of_a_kill_and_cannot_revive_the_child(agent, home):
    model, ticking = agent.model, Ticking(agent.model)

    def root():
        yield [Spawn("child")]
        yield Join(["child"])
        yield [Revive("child")]
        yield from steps(3)()

    model.scripts = {"root": root, "child": ticking}
    home.tower("attach", "--yes")
    process = agent.launch()
    ticking.outlast("child", 2)
    model.abandoned.add("child")
    report = home.tower("kill", agent.id("child"), "--yes").stdout
    before = len(model.requests("child"))

    assert process.wait(60) == 0
    assert "1 of 1 thread stopped" in report
    assert ("all that tower can do" in report) == (type(agent).__name__ == "Codex")
    assert model.was_told("root", "was stopped by the operator in tower. Its work is unfinished")
    assert model.was_told("root", "cannot be resumed")
    assert len(model.requests("child")) == before


@pytest.mark.shared_gate
@on(*ALL)
def test_children_that_are_killed_while_they_queue_never_reach_the_model(agent, home):
    model = agent.model
    model.scripts = {"root": fan_out("lead"), "lead": fan_out(*CHILDREN)}
    model.scripts |= dict.fromkeys(CHILDREN, lambda: iter([[Shell("sleep 300")]]))
    home.tower("attach", "--yes")
    home.tower("serialize", "all")
    process = agent.launch()
    until(lambda: home.processes("sleep", "300"), "the first child's command")
    until(lambda: sum(thread["state"] == "queued" for thread in home.ls()["threads"]) == 7, "the queue")

    model.abandoned.add("lead")
    home.tower("kill", agent.id("lead"), "--yes")

    assert process.wait(60) == 0
    assert len(model.requests(*CHILDREN)) == 1


@pytest.mark.shared_gate
@on(*ALL)
@with_and_without
def test_a_nested_swarm_under_serialize_finishes_without_interleaving(agent, home, ordered):
    model, leaves = agent.model, ["a1", "a2", "b1", "b2"]

    def leaf(name):
        return lambda: ([Shell(f"echo {name} >> trail")] for _ in range(3))

    model.scripts = {"root": fan_out("a", "b"), "a": fan_out("a1", "a2"), "b": fan_out("b1", "b2")}
    model.scripts |= {name: leaf(name) for name in leaves}
    model.linger = 0.3
    home.tower("attach", "--yes")
    if ordered:
        home.tower("serialize", "all")

    assert agent.launch().wait(120) == 0

    assert model.finished == {"root", "a", "b", *leaves}
    turns = [name for name, _ in groupby(request.agent for request in model.ledger) if name in leaves]
    on_disk = [name for name, _ in groupby((home.project / "trail").read_text().split())]
    assert (sorted(turns) == leaves) == (sorted(on_disk) == leaves) == (model.peak(model.ids) == 1) == ordered


@on("Codex", "CodexInServer", "Claude", "Dsh", "Copilot")
def test_a_kill_ends_a_command_that_went_to_the_background_long_ago(agent, home):
    ticking = Ticking(agent.model)

    def child():
        yield [Shell("sleep 300", background=True)]
        yield from ticking()

    agent.model.scripts = {"root": fan_out("child"), "child": child}
    home.tower("attach", "--yes")
    agent.launch()
    ticking.outlast("child", RECENT_CALLS + 3)
    assert home.processes("sleep", "300")

    home.tower("kill", agent.id("child"), "--yes")

    assert not home.processes("sleep", "300")


@on("Codex", "Claude", "Dsh", "Copilot")
def test_a_parent_that_polls_from_a_shell_lets_its_child_have_the_serial_lock(agent, home):
    def root():
        yield [Spawn("child", background=True)]
        while "child" not in agent.model.finished:
            yield [Shell("sleep 0.5; ls")]

    agent.model.scripts = {"root": root, "child": steps(2)}
    home.tower("attach", "--yes")
    home.tower("serialize", "all")

    assert agent.launch().wait(60) == 0

    assert len(agent.model.requests("root")) < 10


@on("Codex")
def test_a_runtime_started_from_a_shell_borrows_the_serial_lock(agent, home):
    inner = Claude(home)
    inner.model.scripts = {"inner": fan_out("helper"), "helper": steps(1)}
    command = shlex.join(map(str, inner.headless(marker("inner"))))
    agent.model.scripts = {"root": lambda: iter([[Shell(f"{command} </dev/null")]])}
    home.tower("attach", "--yes")
    home.tower("serialize", "all")

    assert agent.launch().wait(25) == 0

    assert inner.model.finished == {"inner", "helper"}
    inner.model.close()
