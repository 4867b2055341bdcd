"""The less common ways in which real agents spawn, ask, fail and collide."""

import json
import shlex
from itertools import groupby

import pytest

from tests.live.agents import Claude
from tests.live.model import Fail, Join, Raw, Shell, Spawn, Write, marker
from tests.live.scripts import ALL, Ticking, fan_out, on, steps
from tests.support.home import until
from tests.support.tmux import Pane
from tower.core.thread import RECENT_CALLS

pytestmark = pytest.mark.live

NAMES = ["one", "two", "three", "four"]


def alerts(home, kind):
    return [alert for alert in home.ls()["alerts"] if alert["kind"] == kind]


def workflow():
    agents = ", ".join(f"() => agent('{marker(name)}')" for name in NAMES)
    script = f"export const meta = {{name: 'w', description: 'w'}}\nreturn await parallel([{agents}])"
    yield [Raw("Workflow", {"script": script})]


def spawns(**fields):
    def script():
        common = {"subagent_type": "general-purpose", "run_in_background": True} | fields
        named = ({"description": name, "prompt": marker(name), "name": name} for name in NAMES)
        yield [Raw("Agent", given | common) for given in named]

    return script


KINDS = {"background": fan_out(*NAMES, background=True), "workflow": workflow, "team": spawns()}


@on("Claude")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("order", [("throttle", "all", "1"), ("serialize", "all")], ids=lambda order: order[0])
def test_limits_hold_for_every_kind_of_child_in_an_interactive_session(agent, home, kind, order):
    model = agent.model
    model.scripts = {"root": KINDS[kind]} | dict.fromkeys(NAMES, steps(2))
    model.linger = 0.3
    home.env["CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS"] = "1" if kind == "team" else "0"
    home.tower("attach", "--yes")
    home.tower(*order)

    pane = Pane(home, "agent", agent.interactive(marker("root")))

    until(lambda: model.finished >= set(NAMES), lambda: f"all to finish: {home.ls()}\n{pane.screen()}")
    until(lambda: {thread["state"] for thread in home.ls()["threads"]} == {"done"}, home.ls)
    # No hook comes between a teammate's message and the request with which its lead answers.
    assert model.peak(NAMES if kind == "team" else model.ids) == 1
    assert len(home.ls()["threads"]) == 5
    turns = [name for name, _ in groupby(request.agent for request in model.requests(*NAMES))]
    assert order[0] == "throttle" or sorted(turns) == sorted(NAMES)


@on("Claude")
def test_a_paused_interactive_main_thread_gives_its_slot_back(agent, home):
    def root():
        home.tower("pause", agent.id("root"))
        yield [Shell("touch proof")]

    agent.model.scripts = {"root": root}
    home.tower("attach", "--yes")
    home.tower("throttle", "all", "1")
    Pane(home, "agent", agent.interactive(marker("root")))
    home.until_state(agent.id("root"), "paused")

    assert agent.launch("other").wait(60) == 0

    assert not (home.project / "proof").exists()
    home.tower("resume", agent.id("root"))
    until((home.project / "proof").exists)


@on("Claude")
def test_a_prompt_typed_while_the_main_thread_is_busy_takes_no_slot_from_its_children(agent, home):
    ticking = Ticking(agent.model)
    agent.model.scripts = {"root": lambda: iter([[Spawn("child", True), Shell("sleep 300")]]), "child": ticking}
    home.tower("attach", "--yes")
    home.tower("throttle", "all", "1")
    pane = Pane(home, "agent", agent.interactive(marker("root")))
    ticking.outlast("child", 2)

    pane.press("and another thing")
    pane.shows("and another thing")
    pane.press("Enter")

    ticking.outlast("child", 10)
    assert agent.model.peak(agent.model.ids) == 1


@on("Codex", "CodexInServer", "Claude", "Dsh")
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


@on("Codex")
def test_a_kill_ends_a_command_in_the_sandbox(agent, home):
    agent.configure(sandbox="workspace-write")
    agent.model.scripts = {"root": fan_out("child"), "child": lambda: iter([[Shell("sleep 300")]])}
    home.tower("attach", "--yes")
    agent.launch()
    until(lambda: home.processes("sleep", "300"), lambda: (home.top / "output").read_text())

    report = home.tower("kill", agent.id("child"), "--yes").stdout

    assert (home.processes("sleep", "300"), "left behind" in report) == ([], False)


@on("Claude")
def test_a_kill_reaches_background_descendants(agent, home):
    model, ticking = agent.model, Ticking(agent.model)
    model.scripts = {
        "root": fan_out("lead", "sibling", background=True),
        "lead": fan_out("worker", background=True),
        "worker": ticking,
        "sibling": ticking,
    }
    home.tower("attach", "--yes")
    agent.launch()
    ticking.outlast("worker", 2)
    home.until_state(agent.id("lead"), "waiting")
    assert "gives up on background children" in home.tower("pause", agent.id("lead")).stdout

    home.tower("kill", agent.id("lead"), "--yes")

    home.until_state(agent.id("worker"), "killed")
    before = len(model.requests("lead", "worker"))
    ticking.outlast("sibling", 10)
    assert len(model.requests("lead", "worker")) == before
    home.until_state(agent.id("lead"), "killed", "done")


@on("Codex", "Claude")
@pytest.mark.parametrize("attached", [True, False], ids=["attached", "watching"])
def test_a_permission_prompt_two_levels_down_is_an_alert_until_it_is_answered(agent, home, attached):
    def deep():
        yield [Shell("touch $HOME/approved && sleep 300", escalate=True)]

    agent.model.scripts = {"root": fan_out("lead"), "lead": fan_out("deep"), "deep": deep}
    if agent.name == "codex":
        agent.configure(approval="on-request", sandbox="read-only")
    agent.allowed = "Agent"
    home.tower("attach", "--yes") if attached else home.tower("daemon", "start")

    pane = Pane(home, "agent", agent.interactive(marker("root")))

    (alert,) = until(lambda: alerts(home, "asking"), lambda: f"a question: {home.ls()}\n{pane.screen()}")
    assert (alert["thread"], "touch" in alert["message"]) == (agent.id("deep"), True)
    assert home.thread(agent.id("lead"))["state"] == "waiting"
    pane.shows("1. Yes")
    until(lambda: pane.press("Enter") or (home.path / "approved").exists(), pane.screen)
    home.until_state(agent.id("deep"), "running")
    assert not alerts(home, "asking")


@on("Claude")
@pytest.mark.parametrize(("rule", "runs"), [("allow", True), ("deny", False), ("none", False)])
def test_the_mark_on_a_twin_command_changes_no_permission(agent, home, rule, runs):
    command = "python3 work.py"
    home.write("shop/work.py", "import os, time\nopen(f'ran-{os.getpid()}', 'w')\ntime.sleep(1)\n")
    agent.model.scripts = {"root": fan_out(*NAMES)} | dict.fromkeys(NAMES, lambda: iter([[Shell(command)]]))
    agent.allowed = "Agent,Bash" if rule == "deny" else "Agent"
    home.write(
        ".claude/settings.json", json.dumps({"permissions": {rule: [f"Bash({command})"]} if rule != "none" else {}})
    )
    home.tower("attach", "--yes")

    assert agent.launch().wait(60) == 0

    assert len(list(home.project.glob("ran-*"))) == (len(NAMES) if runs else 0)


@on("Codex", "Claude", "Dsh")
def test_a_parent_that_polls_from_a_shell_lets_its_child_have_the_floor(agent, home):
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
def test_a_runtime_started_from_a_shell_borrows_the_floor(agent, home):
    inner = Claude(home)
    inner.model.scripts = {"inner": fan_out("helper"), "helper": steps(1)}
    command = shlex.join(map(str, inner.headless(marker("inner"))))
    agent.model.scripts = {"root": lambda: iter([[Shell(f"{command} </dev/null")]])}
    home.tower("attach", "--yes")
    home.tower("serialize", "all")

    assert agent.launch().wait(25) == 0

    assert inner.model.finished == {"inner", "helper"}
    inner.model.close()


@on(*ALL)
def test_a_rate_limit_shows_as_retrying_and_leaks_no_slot(agent, home):
    def limited():
        while not alerts(home, "rate_limit"):
            yield Fail(429, "Rate limit reached, slow down")
        yield [Spawn("child")]
        yield Join(["child"])

    agent.model.scripts = {"root": limited, "child": steps(1)}
    home.tower("attach", "--yes")
    home.tower("throttle", "all", "1")

    assert agent.launch().wait(60) == 0

    assert agent.model.finished == {"root", "child"}
    assert not alerts(home, "rate_limit")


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
