"""Messages, a kill's reason and the choice of a model are judged by the requests that reach the model server."""

import json
import threading

import pytest

from tests.live.model import Join, Shell, Spawn
from tests.live.scripts import ALL, Ticking, fan_out, on, outside_ci
from tests.support.home import until
from tests.support.tmux import Pane

START_LIMIT_S = 240
"""On a loaded machine, an agent's own interface can take over a minute to start."""


def copies(model, name, words):
    """Counts how often the words are in an agent's latest request, which holds its whole history."""
    body = json.loads(model.requests(name)[-1].body)
    return json.dumps(body.get("messages") or body["input"]).count(words)


def models(model, name):
    return {json.loads(request.body)["model"] for request in model.requests(name)}


def transcript(home, thread):
    printed = home.tower("log", thread, "--json").stdout
    return [(entry["kind"], entry["text"]) for entry in map(json.loads, printed.splitlines())]


def type_message(tower, text):
    """The keys go in one burst, as from a fast typist, so none may act on the screen below the dialog."""
    tower.press("m", text, "Enter")


@on("Claude", "Codex", *outside_ci("OpenCode", "OpenCode2", "Dsh", "Copilot"))
def test_from_the_screen_one_child_gets_a_message_and_a_later_child_another_model(agent, home):
    model, ticking = agent.model, Ticking(agent.model)

    def root():
        yield from fan_out("one", "two")()
        # An interactive Claude Code runs its children in the background, and goes on at once.
        ticking.over.wait(300)
        yield from fan_out("later")()

    model.scripts = {"root": root, "one": ticking, "two": ticking}
    home.tower("attach", agent.name, "--yes")
    own = agent.open()
    tower = Pane(home, "tower", ["tower"], (80, 24))
    until(lambda: {"one", "two"} <= model.ids.keys(), own.screen, START_LIMIT_S)

    tower.select("one")
    type_message(tower, "Keep password login.")
    until(lambda: model.was_told("one", "Keep password login."), tower.screen)
    tower.press("h", ":", f"model . {agent.other_model}", "Enter")
    tower.shows(f"model {agent.other_model} for new children", "reaches")
    ticking.outlast("one", 2)
    ticking.over.set()
    until(lambda: "later" in model.finished, own.screen)

    told = {name: copies(model, name, "Keep password login.") for name in model.ids}
    assert told == {"root": 0, "one": 1, "two": 0, "later": 0}
    (usual,) = models(model, "root") | models(model, "one") | models(model, "two")
    (chosen,) = models(model, "later")
    assert (agent.other_model in usual, agent.other_model in chosen) == (False, True)


@on("Claude", *outside_ci("Codex", "CodexAlone", "OpenCode", "OpenCode2", "Copilot"))
def test_a_reply_starts_the_next_turn_of_an_idle_session_whose_pane_says_why_it_is_held(agent, home):
    model = agent.model
    home.tower("attach", agent.name, "--yes")
    own = agent.open()
    until(lambda: "root" in model.finished, own.screen, START_LIMIT_S)
    tower = Pane(home, "tower", ["tower"], (80, 24))
    tower.shows("TURN")
    tower.press("n")
    tower.shows(">", "your turn")
    type_message(tower, "/yes, add the header")
    until(lambda: model.was_told("root", "/yes, add the header"), lambda: own.screen() + tower.screen())
    assert "NOT USER INPUT" not in model.requests("root")[-1].body

    home.until_state(agent.id("root"), "done")
    home.tower("pause", "all")
    home.tower("tell", agent.id("root"), "And the footer.")
    home.until_state(agent.id("root"), "paused")
    # No plugin of OpenCode 2 can draw in its pane.
    if type(agent).__name__ != "OpenCode2":
        own.shows("tower holds", "pause on all")
    assert len(model.requests("root")) == 2
    home.tower("resume", "all")
    until(lambda: model.was_told("root", "And the footer."), own.screen)
    assert [copies(model, "root", words) for words in ("add the header", "And the footer.")] == [1, 1]


@pytest.mark.matrix_only
@on(*ALL, "CodexV1")
def test_a_model_that_the_runtime_lacks_is_refused_for_a_thread_and_passed_over_on_a_broad_target(agent, home):
    model = agent.model
    may_spawn = threading.Event()

    def root():
        may_spawn.wait(300)
        yield [Spawn("first")]
        yield Join(["first"])
        home.tower("model", agent.id("root"), agent.other_model)
        yield [Spawn("second")]
        yield Join(["second"])
        home.tower("model", agent.id("root"), "off")
        yield [Spawn("third")]
        yield Join(["third"])

    model.scripts = {"root": root}
    agent.list_models()
    home.tower("attach", agent.name, "--yes")
    run = agent.launch()
    refused = home.tower("model", agent.id("root"), "no-such", check=False)
    assert (refused.returncode, "has no model no-such" in refused.stderr) == (1, True)
    assert "has no model no-such" in home.tower("model", "all", "no-such").stdout
    may_spawn.set()
    assert run.wait(90) == 0
    assert models(model, "first") == models(model, "third") == models(model, "root") != models(model, "second")


@pytest.mark.matrix_only
@on(*ALL)
def test_a_child_that_is_queued_for_a_wave_gets_its_message_once_it_has_begun(agent, home):
    model, ticking = agent.model, Ticking(agent.model)

    def until_told():
        while not model.was_told("second", "Use the v2 schema."):
            yield [Shell("sleep 0.2")]

    def queued():
        return next((each["id"] for each in home.ls()["threads"] if each["label"] == "second"), None)

    def root():
        yield [Spawn("first", background=True), Spawn("second", background=True)]
        yield Join(["first", "second"])

    model.scripts = {"root": root, "first": ticking, "second": until_told}
    home.tower("attach", agent.name, "--yes")
    home.tower("waves", "all", "1")
    agent.launch()
    agent.id("first")
    home.tower("tell", until(queued), "Use the v2 schema.")
    ticking.over.set()
    until(lambda: "second" in model.finished)
    assert {name: copies(model, name, "Use the v2 schema.") for name in model.ids} == {
        "root": 0,
        "first": 0,
        "second": 1,
    }


@pytest.mark.matrix_only
@on("Claude")
def test_a_spawn_that_would_ask_still_asks_when_its_model_is_chosen(agent, home):
    agent.model.scripts = {"root": fan_out("child")}
    home.write(agent.settings, json.dumps({"permissions": {"ask": ["Agent"]}}))
    home.tower("attach", agent.name, "--yes")
    home.tower("model", "all", agent.other_model)
    agent.open()
    home.until_state(agent.id("root"), "asking")
    assert "child" not in agent.model.ids
    until(lambda: home.tower("answer", agent.id("root"), "once", check=False).returncode == 0)
    agent.id("child")
    assert agent.other_model in models(agent.model, "child").pop()


@on("Claude", *outside_ci("Codex", "CodexInServer", "OpenCode", "OpenCode2", "Dsh", "Copilot"))
def test_one_child_or_a_subtree_gets_a_message_once_even_in_its_last_reply(agent, home):
    model, ticking = agent.model, Ticking(agent.model)
    is_told = threading.Event()

    def finishing():
        is_told.wait(300)
        yield from ()

    model.scripts = {"root": fan_out("lead", "other", "last"), "lead": fan_out("one", "two"), "last": finishing}
    model.scripts |= dict.fromkeys(["one", "two", "other"], ticking)
    home.tower("attach", agent.name, "--yes")
    run = agent.launch()
    for name in ("one", "two", "other", "last"):
        home.until_state(agent.id(name), "running")

    home.tower("tell", agent.id("last"), "Add a changelog entry.")
    is_told.set()
    home.tower("tell", agent.id("one"), "Keep password login.")
    home.tower("tell", agent.id("lead"), "Do not push yet.")
    until(lambda: model.was_told("one", "Keep password login.") and model.was_told("two", "Do not push yet."))
    ticking.outlast("one", 2)
    ticking.over.set()
    assert run.wait(60) == 0

    told = {
        "Add a changelog entry.": {"last"},
        "Keep password login.": {"one"},
        "Do not push yet.": {"lead", "one", "two"},
    }
    for words, names in told.items():
        assert {name: copies(model, name, words) for name in model.ids} == {n: int(n in names) for n in model.ids}
    for name, words in (("last", "Add a changelog entry."), ("one", "Keep password login.")):
        entries = transcript(home, agent.id(name))
        assert [entry for entry in entries if words in entry[1]] == [("note", f"{words}\n[delivered]")]
        assert (entries[0][0], entries[-1][0]) == ("prompt", "said")
    assert {"call", "result"} <= {kind for kind, _ in entries}


@on("Claude", *outside_ci("Codex", "CodexInServer", "OpenCode", "OpenCode2", "Dsh", "Copilot"))
def test_the_parent_is_told_the_reason_for_a_kill(agent, home):
    model = agent.model

    def sleeper():
        yield [Shell("sleep 300")]

    model.scripts = {"root": fan_out("child"), "child": sleeper}
    home.tower("attach", agent.name, "--yes")
    agent.launch()
    until(lambda: home.processes("sleep", "300"))
    model.abandoned.add("child")
    home.tower("kill", agent.id("child"), "--yes", "--reason", "Start it again on the v2 schema.")
    until(lambda: "root" in model.finished)
    assert copies(model, "root", "Start it again on the v2 schema.") == 1
    assert not model.was_told("root", "Do not restart or replace")
