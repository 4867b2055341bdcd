"""These cases are particular to Claude Code: its kinds of child, its interactive session and its permissions."""

import json
from itertools import groupby

import pytest

from tests.live.model import Raw, Shell, Spawn, marker
from tests.live.scripts import Ticking, fan_out, on, steps
from tests.support.home import until
from tests.support.tmux import Pane

NAMES = ["one", "two", "three", "four"]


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


@on("Claude")
def test_an_order_on_the_provider_of_its_model_holds_it_before_its_first_request(agent, home):
    model = agent.model
    model.scripts = {"root": steps(1), "other": steps(2)}
    home.tower("attach", "claude", "--yes")
    home.tower("pause", "provider:zai")
    other = agent.launch("other")
    home.env["ANTHROPIC_MODEL"] = "glm-5.1"
    held = agent.launch()

    until(lambda: any(thread["state"] == "paused" for thread in home.ls()["threads"]), home.ls)
    assert other.wait(60) == 0
    assert model.requests("root") == []

    home.tower("resume", "provider:zai")
    assert held.wait(60) == 0
    assert "root" in model.finished


@on("Claude")
def test_an_order_on_a_lead_holds_its_teammate_in_another_pane(agent, home):
    model = agent.model

    def lead():
        yield [Raw("Agent", {"description": "check", "prompt": marker("mate"), "name": "checker"})]

    def mate():
        home.tower("pause", model.ids["root"])
        yield [Shell("touch checked")]

    model.scripts = {"root": lead, "mate": mate}
    home.env["CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS"] = "1"
    home.tower("attach", "claude", "--yes")
    Pane(home, "agent", [*agent.interactive(marker("root")), "--teammate-mode", "tmux"])

    home.until_state(agent.id("mate"), "paused")
    assert not (home.project / "checked").exists()
    home.tower("resume", model.ids["root"])
    until((home.project / "checked").exists)
