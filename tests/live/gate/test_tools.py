"""Limits on classes of tool calls, and the load of commands, are judged by the files that the commands leave."""

import pytest

from tests.live.model import Shell
from tests.live.scripts import ALL, Ticking, fan_out, on, with_and_without
from tests.support.home import until

CREW = ["a", "b", "c"]


def program(home, name, script):
    home.write(f"shop/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)


@pytest.mark.shared_gate
@on(*ALL)
@with_and_without
def test_builds_under_a_limit_of_1_never_overlap(agent, home, ordered):
    program(home, "build", "echo in >> trail; sleep 1.5; echo out >> trail")
    agent.model.scripts = {"root": fan_out(*CREW)} | dict.fromkeys(CREW, lambda: iter([[Shell("./build")]]))
    home.tower("attach", "--yes")
    if ordered:
        home.tower("tools", "all", "shared", "1")

    assert agent.launch().wait(120) == 0
    assert ((home.project / "trail").read_text().split() == ["in", "out"] * 3) == ordered


@on("Codex")
def test_a_build_keeps_its_slot_when_codex_goes_back_to_the_model_before_it_ends(agent, home):
    ticking = Ticking(agent.model)
    program(home, "build", "echo in >> trail; sleep 3; echo out >> trail")

    def builder():
        yield [Shell("./build", background=True)]
        yield from ticking()

    agent.model.scripts = {"root": fan_out("a", "b"), "a": builder, "b": builder}
    home.tower("attach", "--yes")
    home.tower("tools", "all", "shared", "1")
    agent.launch()

    trail = home.write("shop/trail", "")
    until(lambda: len(trail.read_text().split()) == 4, trail.read_text)
    assert trail.read_text().split() == ["in", "out"] * 2


@pytest.mark.shared_gate
@on(*ALL)
def test_an_external_call_waits_for_approval_and_a_rejected_one_never_runs(agent, home):
    model = agent.model
    program(home, "deploy.sh", 'touch "$1"')
    commands = ["ls", "./deploy.sh staging", "ls && ./deploy.sh production"]
    model.scripts = {"root": fan_out("child"), "child": lambda: ([Shell(command)] for command in commands)}
    home.tower("attach", "--yes")
    home.tower("tools", "all", "external", "ask")
    process = agent.launch()

    for command, verdict in zip(commands[1:], ("once", "reject"), strict=True):
        until(lambda: home.alerts("asking") == [f"approve `{command}`?"], home.ls)  # noqa: B023
        assert not (home.project / command.split()[-1]).exists()
        home.tower("answer", agent.id("child"), verdict)

    assert process.wait(60) == 0
    assert [(home.project / name).exists() for name in ("staging", "production")] == [True, False]
    assert model.was_told("child", "rejected by the operator in tower")


@pytest.mark.shared_gate
@on(*ALL)
def test_a_threads_load_its_loop_and_the_process_that_it_leaves_behind_are_shown(agent, home):
    model, ticking = agent.model, Ticking(agent.model)
    program(home, "spin", "(sleep 300 >/dev/null 2>&1 &)\nwhile [ ! -e stop ]; do :; done")
    model.scripts = {"root": fan_out("busy", "poller"), "busy": lambda: iter([[Shell("./spin")]]), "poller": ticking}
    home.tower("attach", "--yes")
    agent.launch()

    until(lambda: (home.thread(agent.id("busy")).get("commands", {}).get("cpu_percent") or 0) > 10, home.ls)
    busy, root = home.thread(agent.id("busy"))["commands"], home.thread(agent.id("root"))["process"]
    assert min(busy["peak"]["processes"], root["peak"]["processes"]) >= 2
    assert 0 < busy["memory_bytes"] < root["memory_bytes"]
    until(lambda: "`true`" in str(home.alerts("loop")), home.ls)

    (home.project / "stop").touch()
    home.until_state(agent.id("busy"), "done")
    # Some runtimes end what a command leaves behind.
    until(lambda: "sleep 300" in str(home.alerts("orphan")) or not home.processes("sleep", "300"), home.ls)
