"""These are Copilot's own cases. The first four are all that CI runs of it."""

import json
import sys

import pytest

from tests.live.model import Raw, Shell
from tests.live.scripts import Ticking, fan_out, on, steps
from tests.live.test_answer import append, open_screen, runs, until_asked
from tests.support.home import until
from tests.support.tmux import Pane


def spent(home):
    return {thread["id"]: sum(thread["tokens"].values()) for thread in home.ls("--all")["threads"]}


def served(model):
    return {id: sum(request.tokens for request in model.requests(name)) for name, id in model.ids.items()}


def type_command(pane, command):
    pane.press(command)
    pane.shows(command)
    pane.press("Enter")


@on("Copilot")
def test_a_throttle_holds_and_the_one_log_gives_each_thread_its_exact_tokens(agent, home):
    model = agent.model
    model.scripts = {"root": fan_out("lead", "one", "two"), "lead": fan_out("deep"), "deep": steps(1)}
    model.linger, model.crowd = 0.7, 2
    home.tower("attach", "copilot", "--yes")
    home.tower("throttle", "all", "1")

    assert agent.launch().wait(120) == 0

    assert (model.finished, model.peak(model.ids)) == ({"root", "lead", "one", "two", "deep"}, 1)
    assert spent(home) == served(model)
    assert home.thread(agent.id("deep"))["parent"] == agent.id("lead")
    assert "deep is finished" in home.tower("log", agent.id("deep")).stdout


@on("Copilot")
def test_one_child_is_paused_and_killed_while_its_sibling_finishes(agent, home):
    model, ticking = agent.model, Ticking(agent.model)
    model.scripts = {"root": fan_out("child", "sibling"), "child": ticking, "sibling": ticking}
    home.tower("attach", "copilot", "--yes")
    process = agent.launch()
    child = agent.id("child")

    home.tower("pause", child)
    home.until_state(child, "paused")
    before = len(model.requests("child"))
    ticking.outlast("sibling", 2)
    model.abandoned.add("child")
    home.tower("kill", child, "--yes")
    ticking.over.set()

    assert process.wait(60) == 0
    assert (model.finished, len(model.requests("child"))) == ({"root", "sibling"}, before)
    assert model.was_told("root", "was stopped by the operator in tower")
    assert home.thread(child)["state"] == "killed"


@on("Copilot")
def test_a_spawn_that_must_wait_does_not_hold_the_others_of_its_reply(agent, home):
    model = agent.model
    model.scripts = {"root": fan_out("first", "second")}
    home.tower("attach", "copilot", "--yes")
    home.tower("waves", "all", "1")

    assert agent.launch().wait(120) == 0

    assert model.waves(["first", "second"]) == [{"first"}, {"second"}]


@on("Copilot")
def test_no_call_is_denied_when_towers_python_is_gone(agent, home):
    agent.model.scripts = {"root": lambda: iter([append("proof")])}
    home.tower("attach", "copilot", "--yes")
    home.tower("daemon", "stop")
    launcher = home.state / "hooks/copilot.sh"
    assert sys.prefix in launcher.read_text()
    launcher.write_text(launcher.read_text().replace(sys.prefix, "/uninstalled"))

    assert agent.launch().wait(120) == 0

    assert runs(home, "proof") == 1


@pytest.mark.matrix_only
@on("Copilot")
def test_the_calls_of_one_reply_do_not_wait_for_each_others_slot_and_take_one_request_slot(agent, home):
    def builder():
        yield [Shell("./build.sh"), Shell("sleep 1; ./build.sh")]
        yield [Shell("./build.sh")]

    home.write("shop/build.sh", "#!/bin/sh\necho ran >> built\n").chmod(0o755)
    agent.model.scripts = {"root": fan_out("one", "two"), "one": builder, "two": builder}
    agent.model.linger = 0.5
    home.tower("attach", "copilot", "--yes")
    home.tower("tools", "all", "shared", "1")
    home.tower("throttle", "all", "1")

    assert agent.launch().wait(120) == 0

    assert (runs(home, "built"), agent.model.peak(agent.model.ids)) == (6, 1)


@pytest.mark.matrix_only
@on("Copilot")
def test_without_the_extension_a_kill_holds_the_child_and_ends_its_command(agent, home):
    model, ticking = agent.model, Ticking(agent.model)
    model.scripts = {"root": fan_out("child", "sibling"), "sibling": ticking}
    model.scripts["child"] = lambda: iter([[Shell("sleep 300")]])
    home.write(agent.settings, '{"enabledFeatureFlags": {"EXTENSIONS": false}}')
    home.tower("attach", "copilot", "--yes")
    agent.launch()
    until(lambda: home.processes("sleep", "300"))

    home.tower("kill", agent.id("child"), "--yes", check=False)

    until(lambda: not home.processes("sleep", "300"))
    ticking.outlast("sibling")
    assert len(model.requests("child")) == 1
    assert "a kill only holds a thread" in " ".join(home.tower("doctor").stdout.split())


@pytest.mark.matrix_only
@on("Copilot")
def test_a_kill_of_the_root_ends_its_turn_and_refuses_the_next_prompt(agent, home):
    agent.model.scripts = {"root": fan_out("child"), "child": lambda: iter([[Shell("sleep 300")]])}
    home.tower("attach", "copilot", "--yes")
    own = agent.open()
    until(lambda: home.processes("sleep", "300"), own.screen)

    assert "2 of 2 threads stopped" in home.tower("kill", agent.id("root"), "--yes").stdout

    type_command(own, "go on")
    own.shows("stopped by the operator in tower")
    assert (len(agent.model.ledger), home.processes("sleep", "300")) == (2, [])


@pytest.mark.matrix_only
@on("Copilot")
def test_with_a_screen_open_only_a_call_that_no_rule_covers_is_asked(agent, home):
    allowed = [Shell("ls"), Shell("touch by-option"), Shell("mkdir by-saved-approval")]
    agent.model.scripts = {"root": lambda: iter([allowed, append("asked")])}
    approvals = {"tool_approvals": [{"kind": "commands", "commandIdentifiers": ["mkdir"]}]}
    home.write(".copilot/permissions-config.json", json.dumps({"locations": {str(home.project): approvals}}))
    agent.permissions = ("--allow-tool=shell(touch)",)
    home.tower("attach", "copilot", "--yes")
    open_screen(home)
    process = agent.launch()

    until_asked(home, agent.id("root"), "echo ran >> asked")
    home.tower("answer", agent.id("root"), "once")

    assert process.wait(60) == 0
    assert {"by-option", "by-saved-approval", "asked"} <= {path.name for path in home.project.iterdir()}


@pytest.mark.matrix_only
@on("Copilot")
def test_a_form_is_answered_with_no_screen_open(agent, home):
    fields = {
        "database": {"type": "string", "enum": ["pg", "lite"], "enumNames": ["Postgres", "SQLite"]},
        "port": {"type": "integer"},
    }
    form = Raw("ask_user", {"message": "Which database?", "requestedSchema": {"properties": fields}})
    agent.model.scripts = {"root": lambda: iter([[form]])}
    home.tower("attach", "copilot", "--yes")
    own = agent.open()

    until_asked(home, agent.id("root"), "Which database?")
    home.tower("answer", agent.id("root"), "SQLite", "5433")

    until(lambda: "root" in agent.model.finished, own.screen)
    answer = json.dumps(json.loads(agent.model.requests("root")[-1].body)["messages"][-1])
    assert ("lite" in answer, "5433" in answer, "pg" in answer) == (True, True, False)


@pytest.mark.matrix_only
@on("Copilot")
def test_a_session_that_is_renamed_forked_and_resumed_counts_each_request_once_and_is_held(agent, home):
    model = agent.model
    model.scripts = {"root": fan_out("child"), "child": steps(1)}
    home.tower("attach", "copilot", "--yes")
    own = agent.open()
    until(lambda: "root" in model.finished, own.screen)
    root = home.until_state(agent.id("root"), "done")["id"]

    type_command(own, "/rename Checkout")
    until(lambda: home.thread(root)["label"] == "shop: Checkout", home.ls)
    type_command(own, "/fork")
    until(lambda: len(spent(home)) == 3, own.screen)
    assert {id: tokens for id, tokens in spent(home).items() if tokens} == served(model)

    home.run("tmux", "kill-session", "-t", "agent")
    until(lambda: "open" not in home.thread(root), home.ls)
    home.tower("pause", root)
    before = len(model.ledger)
    resumed = Pane(home, "resumed", [*agent.interactive("Once more."), f"--resume={root}"])
    home.until_state(root, "paused")
    assert len(model.ledger) == before
    home.tower("resume", root)
    until(lambda: model.was_told("root", "Once more."), resumed.screen)
    until(lambda: {id: tokens for id, tokens in spent(home).items() if tokens} == served(model), home.ls)
