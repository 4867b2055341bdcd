"""Messages and a kill's reason are judged by the requests that reach the model."""

import json
import threading

import pytest

from tests.live.model import Shell
from tests.live.scripts import ALL, Ticking, fan_out, on
from tests.support.home import until

pytestmark = pytest.mark.shared_gate


def copies(model, name, words):
    """Counts how often the words are in an agent's latest request, which holds its whole history."""
    body = json.loads(model.requests(name)[-1].body)
    return json.dumps(body.get("messages") or body["input"]).count(words)


def transcript(home, thread):
    printed = home.tower("log", thread, "--json").stdout
    return [(entry["kind"], entry["text"]) for entry in map(json.loads, printed.splitlines())]


@on(*ALL, "CodexInServer")
def test_one_child_or_a_subtree_gets_a_message_once_even_in_its_last_reply(agent, home):
    model, ticking = agent.model, Ticking(agent.model)
    is_told = threading.Event()

    def finishing():
        is_told.wait(60)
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


@on(*ALL, "CodexInServer")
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
