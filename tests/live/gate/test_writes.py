"""Write protection, recovery and review on the real CLIs are judged by the files on disk."""

import re

import pytest

from tests.live.model import Read, Shell, Write
from tests.live.scripts import ALL, fan_out, on
from tests.support.home import until

CREW = ["a", "b", "c", "d"]
EVERY_LINE = ["LINE-0", *(f"LINE-{name}" for name in CREW)]
REFUSAL = re.compile("Read the file again|Read it again before")
"""The second wording is Claude Code's own. It refuses a Write before any hook if the file has changed by then."""


def add_a_line_each(agent, home, own_tools=False):
    """All four read the file, and then each writes back what it has seen with its own line added."""
    model, notes = agent.model, home.write("shop/notes.txt", "LINE-0\n")

    def child(name):
        def told():
            return model.requests(name)[-1].body

        refusals = -1
        while len(REFUSAL.findall(told())) > refusals:
            refusals += 1
            yield [Read("notes.txt") if own_tools else Shell("cat notes.txt")]
            until(lambda: all(len(model.requests(other)) > 1 for other in CREW), "all to have read it")
            lines = sorted({*re.findall(r"LINE-\w", told()), f"LINE-{name}"})
            shell = Shell(f"printf '%s\\n' {' '.join(lines)} > notes.txt")
            yield [Write("notes.txt", "\n".join(lines)) if own_tools else shell]

    model.scripts = {"root": fan_out(*CREW)} | {name: lambda name=name: child(name) for name in CREW}
    assert agent.launch().wait(120) == 0
    assert model.finished == {"root", *CREW}
    return notes


@pytest.mark.shared_gate
@on(*ALL)
def test_without_tower_lines_are_lost(agent, home):
    assert len(add_a_line_each(agent, home).read_text().split()) == 2


@pytest.mark.shared_gate
@on(*ALL)
@pytest.mark.parametrize("own_tools", [False, True], ids=["shell", "tools"])
def test_under_protect_all_four_lines_survive(agent, home, own_tools):
    if own_tools and agent.name == "copilot":
        pytest.skip("Copilot has no tool that replaces a whole file")
    home.tower("attach", "--yes")
    home.tower("guard", "all", "protect")

    assert add_a_line_each(agent, home, own_tools).read_text().split() == EVERY_LINE
    assert any(agent.model.was_told(name, "notes.txt since you last read it") for name in CREW)


@on("Claude")
def test_claude_code_itself_refuses_a_write_that_is_stale_before_its_hook(agent, home):
    model, notes = agent.model, home.write("shop/notes.txt", "LINE-0\n")

    def child(name, may_write):
        yield [Read("notes.txt")]
        until(may_write)
        yield [Write("notes.txt", f"LINE-0\nLINE-{name}")]

    model.scripts = {
        "root": fan_out("a", "b"),
        "a": lambda: child("a", lambda: len(model.requests("b")) > 1),
        "b": lambda: child("b", lambda: "LINE-a" in notes.read_text()),
    }
    home.tower("attach", "--yes")
    home.tower("guard", "all", "protect")
    assert agent.launch().wait(120) == 0

    assert notes.read_text().split() == ["LINE-0", "LINE-a"]
    assert REFUSAL.findall(model.requests("b")[-1].body) == ["Read it again before"]


@pytest.mark.shared_gate
@on(*ALL)
def test_under_warn_the_lost_lines_are_shown_and_recovered(agent, home):
    home.tower("attach", "--yes")
    notes = add_a_line_each(agent, home)
    lost = set(EVERY_LINE) - set(notes.read_text().split())
    verdicts = {thread["id"]: thread["verdict"] for thread in home.review("all")["threads"]}
    assert {f"LINE-{name}" for name in CREW if verdicts[agent.id(name)] == "overwritten"} == lost
    assert (len(lost), len(home.alerts("conflict"))) == (3, 1)

    asked = home.tower("recover", "notes.txt", input="y\n").stdout
    assert all(f"  {line}" in asked for line in lost)
    assert sorted(notes.read_text().split()) == EVERY_LINE
    assert home.alerts("conflict") == []


@pytest.mark.shared_gate
@on(*ALL)
def test_a_verdict_comes_from_what_a_child_did_and_one_child_can_be_reverted(agent, home):
    home.write("shop/test.sh", 'grep -q good "$1"\n')
    home.git("add", ".")
    home.git("commit", "-qm", "start")
    agent.model.scripts = {
        "root": fan_out("good", "bad", "hasty"),
        "good": lambda: iter([[Write("good.txt", "good")], [Shell("sh test.sh good.txt")]]),
        "bad": lambda: iter([[Write("bad.txt", "bad")], [Shell("sh test.sh bad.txt")]]),
        "hasty": lambda: iter([[Shell("sh test.sh test.sh")], [Write("hasty.txt", "good")]]),
    }
    home.tower("attach", "--yes")
    assert agent.launch().wait(120) == 0

    review = home.review(agent.id("root"))
    found = {name: next(t for t in review["threads"] if t["id"] == id) for name, id in agent.model.ids.items()}
    assert {name: thread["verdicts"] for name, thread in found.items()} == {
        "root": ["no_changes"],
        "good": ["uncommitted", "tested"],
        "bad": ["tests_failed", "uncommitted"],
        "hasty": ["untested", "uncommitted"],
    }
    assert found["bad"]["check"] == {"command": "sh test.sh bad.txt", "exit_code": 1}
    assert (found["bad"]["answer"], "+bad\n" in found["bad"]["files"][0]["diff"]) == ("bad is finished", True)
    assert review["unattributed"] == []

    home.tower("revert", agent.id("bad"), "--yes")
    assert sorted(path.name for path in home.project.glob("*.txt")) == ["good.txt", "hasty.txt"]


@on("Codex", "Claude", "OpenCode", "OpenCode2")
def test_two_children_that_replace_one_file_are_a_conflict(agent, home):
    def writer(name):
        def script():
            until(lambda: {"one", "two"} <= agent.model.ids.keys() and (name == "one" or "one" in agent.model.finished))
            yield [Write("cart.py", f"owner = '{name}'")]

        return script

    agent.model.scripts = {"root": fan_out("one", "two"), "one": writer("one"), "two": writer("two")}

    assert agent.launch().wait(60) == 0

    (conflict,) = home.ls()["conflicts"]
    assert (conflict["path"], conflict["kind"]) == (str(home.project / "cart.py"), "overwrite")
    assert conflict["threads"] == [agent.id("one"), agent.id("two")]
