"""Each adapter is judged by the ledger, the main cases beside a run without the order."""

import json
import threading

import pytest

from tests.live.model import USAGE, Raw, Shell, Spawn, marker
from tests.live.scripts import Ticking, fan_out, steps
from tests.support.home import until

MAIN = ("PydanticAI", "OpenAIAgents", "DeepAgents")
RETRYING = ("PydanticAI", "OpenAIAgents", "HandBuiltGraph")
VARIANTS = ("OpenAIAgentsChat", "HandBuiltGraph")
CHILDREN = [f"child{number}" for number in range(6)]


def cases(swarms, *modes, ci=False):
    """A framework takes seconds to import, so a case is left to the whole matrix unless `ci` is set."""
    marks = [] if ci else [pytest.mark.matrix_only]
    return [pytest.param(swarm, mode, marks=marks) for swarm in swarms for mode in modes]


def on(chosen):
    """Runs a test on each of these cases: a class of the `swarms` module, and a mode of its program."""
    return pytest.mark.parametrize(("swarm", "mode"), chosen, indirect=["swarm"])


def on_and_without_the_order(main, more=()):
    """Works like `on`, and also runs each main case as a control."""
    ordered = [pytest.param(*case.values, True, marks=case.marks) for case in [*main, *more]]
    controls = [pytest.param(*case.values, False) for case in main]
    return pytest.mark.parametrize(("swarm", "mode", "ordered"), ordered + controls, indirect=["swarm"])


def answer(program):
    """Waits for the program to succeed, and returns what it printed."""
    printed, _ = program.communicate(timeout=120)
    assert program.returncode == 0
    return printed.decode().strip()


def transcript(home, thread):
    entries = map(json.loads, home.tower("log", thread, "--json").stdout.splitlines())
    return [(entry["kind"], entry["text"].strip()) for entry in entries]


@on_and_without_the_order(cases(MAIN, "stream", ci=True), cases(MAIN, "async", "sync") + cases(VARIANTS, "stream"))
def test_a_throttle_holds_over_children_and_grandchildren_and_tokens_are_exact(swarm, mode, home, ordered):
    model = swarm.model
    model.scripts = {"root": fan_out("lead", *CHILDREN[:3]), "lead": fan_out(*CHILDREN[3:])}
    model.scripts |= dict.fromkeys(CHILDREN, lambda: iter([[Shell("echo hello | tr a-z A-Z")]]))
    model.linger, model.crowd = (0.3, 2) if ordered else (2, 2)
    home.env["TRANSCRIPT"] = "1"
    if ordered:
        home.tower("throttle", "all", "2")

    assert answer(swarm.launch(mode)).endswith("root is finished")

    assert model.finished == {"root", "lead", *CHILDREN}
    assert (model.peak(model.ids) == 2) if ordered else (model.peak(model.ids) > 2)
    threads = until(lambda: (found := swarm.threads())["root"]["state"] == "done" and found, home.ls)
    served = {name: {kind: count * len(model.requests(name)) for kind, count in USAGE.items()} for name in model.ids}
    assert {name: thread["tokens"] for name, thread in threads.items()} == served
    names = {thread["id"]: name for name, thread in threads.items()}
    parents = {"root": None} | dict.fromkeys(["lead", *CHILDREN[:3]], "root") | dict.fromkeys(CHILDREN[3:], "lead")
    assert {name: names.get(thread["parent"]) for name, thread in threads.items()} == parents
    assert {(thread["state"], thread["model"]) for thread in threads.values()} == {("done", "gpt-4.1")}
    logged = transcript(home, threads["child5"]["id"])
    assert [kind for kind, _ in logged if kind != "note"] == ["prompt", "call", "result", "said"]
    assert {("prompt", marker("child5")), ("result", "HELLO"), ("said", "child5 is finished")} <= set(logged)


@on_and_without_the_order(cases(MAIN, "async", ci=True), cases(MAIN, "stream", "sync") + cases(VARIANTS, "async"))
def test_a_child_is_paused_told_and_killed_while_its_sibling_finishes(swarm, mode, home, ordered):
    model, ticking = swarm.model, Ticking(swarm.model)
    model.scripts = {"root": fan_out("lead"), "lead": fan_out("child", "sibling"), "child": ticking, "sibling": ticking}
    home.daemon()
    program = swarm.launch(mode)
    ids = swarm.ids("child", "sibling")

    def child_is_silent():
        before = len(model.requests("child"))
        ticking.outlast("sibling")
        return len(model.requests("child")) == before

    if ordered:
        home.tower("pause", ids["child"])
        home.until_state(ids["child"], "paused")
    assert child_is_silent() == ordered

    before = len(model.requests("child"))
    if ordered:
        home.tower("tell", ids["child"], "Mind the cache.")
        home.tower("resume", ids["child"])
    ticking.outlast("child", 3)
    # The message is in the first request after the pause, and stays in the conversation.
    assert {request.body.count("Mind the cache.") for request in model.requests("child")[before:]} == {int(ordered)}
    assert not model.was_told("sibling", "Mind the cache.")

    if ordered:
        assert "1 of 1 thread stopped" in home.tower("kill", ids["child"], "--yes", "--reason", "Wrong way.").stdout
    assert child_is_silent() == ordered

    ticking.over.set()
    assert answer(program).endswith("root is finished")
    assert model.finished == {"root", "lead", "sibling"} | (set() if ordered else {"child"})
    assert model.was_told("lead", "Wrong way.") == ordered
    expected = dict.fromkeys(model.ids, "done") | ({"child": "killed"} if ordered else {})
    until(lambda: {name: thread["state"] for name, thread in swarm.threads().items()} == expected, home.ls)
    assert "is finished" not in home.tower("log", ids["sibling"]).stdout


@on(cases(MAIN, "async", "stream"))
def test_a_kill_ends_a_subtrees_command_and_its_request_in_flight(swarm, mode, home):
    model, over = swarm.model, threading.Event()

    def slow():
        over.wait(120)
        yield [Shell("true")]

    model.scripts = {"root": fan_out("lead", "twin"), "lead": fan_out("sleeper", "slow"), "slow": slow}
    model.scripts |= dict.fromkeys(["sleeper", "twin"], lambda: iter([[Shell("sleep 300")]]))
    home.daemon()
    program = swarm.launch(mode)
    ids = swarm.ids("lead", "slow", "twin")
    until(lambda: len(home.processes("sleep", "300")) == 2, "both commands")

    home.tower("kill", ids["lead"], "--yes")

    until(lambda: len(home.processes("sleep", "300")) == 1, "the command to end")
    home.processes("sleep", "300")[0].kill()
    assert answer(program).endswith("root is finished")
    over.set()
    assert model.was_told("root", "stopped by the operator")
    assert [len(model.requests(name)) for name in ("lead", "sleeper", "slow", "twin")] == [1, 1, 1, 2]


@on(cases(MAIN, "stream", "sync"))
def test_a_kill_of_a_paused_root_raises_killed_from_the_run(swarm, mode, home):
    swarm.model.scripts = {"root": fan_out("child"), "child": Ticking(swarm.model)}
    home.daemon()
    program = swarm.launch(mode)
    ids = swarm.ids("root", "child")
    home.tower("pause", ids["root"])
    home.until_state(ids["child"], "paused")

    home.tower("kill", ids["root"], "--yes")

    assert answer(program) == "killed"
    assert len(swarm.model.requests("root")) == 1


@on_and_without_the_order(cases(RETRYING, "async"))
def test_auto_finds_a_limit_from_the_rejected_requests(swarm, mode, home, ordered):
    model = swarm.model
    model.scripts = {"root": fan_out(*CHILDREN)} | dict.fromkeys(CHILDREN, steps(4))
    model.linger, model.capacity = 0.4, 2
    home.tower("throttle", "provider:openai", "auto" if ordered else "6")

    answer(swarm.launch(mode))

    assert model.finished == {"root", *CHILDREN}
    assert model.rejections > 0
    assert ("was " in home.tower("orders").stdout) == ordered


@on(cases(MAIN, "async") + cases(["DeepAgents"], "sync"))
def test_a_nested_swarm_finishes_under_serialize_and_a_limit_of_one_tool(swarm, mode, home):
    model = swarm.model
    model.scripts = {"root": fan_out("lead", "child0"), "lead": fan_out("child1", "child2")}
    model.scripts |= dict.fromkeys(CHILDREN, lambda: iter([[Shell("sh -c true"), Shell("./missing")]]))
    model.linger = 0.1
    home.tower("serialize", "all")
    home.tower("tools", "all", "shared", "1")

    answer(swarm.launch(mode))

    assert (model.finished, model.peak(model.ids)) == ({"root", "lead", *CHILDREN[:3]}, 1)


@on(cases(MAIN, "async") + cases(["DeepAgents"], "sync"))
def test_a_parent_reads_why_a_child_or_a_call_was_refused_and_goes_on(swarm, mode, home):
    model = swarm.model

    def root():
        yield [Spawn("child0")]
        yield [Spawn("child1")]
        yield [Shell("touch pushed; git push")]

    model.scripts = {"root": root}
    home.tower("budget", "all", "--spawns", "1")
    home.tower("tools", "all", "external", "ask")
    program = swarm.launch(mode)
    asking = swarm.ids("root")["root"]
    home.until_state(asking, "asking")

    home.tower("answer", asking, "reject", "--reason", "Not today.")

    assert answer(program).endswith("root is finished")
    assert model.finished == {"root", "child0"}
    assert "budget" in model.requests("root")[2].body
    assert "Not today." in model.requests("root")[3].body
    assert not (home.project / "pushed").exists()


@on(cases(["OpenAIAgents"], "async") + cases(["OpenAIAgentsChat"], "stream"))
def test_a_handoff_stays_in_its_thread_and_behind_the_gate(swarm, mode, home):
    model = swarm.model
    model.scripts = {"root": lambda: iter([[Raw("transfer_to_expert", {})], [Shell("true")]])}
    home.tower("rate", "provider:openai", "2")
    program = swarm.launch(mode)
    root = swarm.ids("root")["root"]

    until(lambda: "by rate 2/min" in home.thread(root)["reason"], home.ls)
    assert len(model.ledger) == 2
    home.tower("rate", "provider:openai", "off")

    assert answer(program) == "root is finished"
    assert home.until_state(root, "done")["tokens"] == {kind: 3 * count for kind, count in USAGE.items()}
    assert ("note", "Handed off to expert.") in transcript(home, root)
