"""Prompts are answered from tower. The files on disk show which calls ran, and the ledger what the model was told."""

import json
import re
import shutil
from contextlib import suppress

import pytest

from tests.live.model import Join, Raw, Shell, Spawn, Write, marker
from tests.live.scripts import ALL, on, outside_ci
from tests.support.home import until
from tests.support.tmux import Pane

DIALOGS = {"claude": "Do you want to proceed?", "codex": "Would you like to run", "copilot": "Do you want to run"}
REASON = "Use the staging database instead"


def append(name):
    """Returns a step that needs permission, and leaves one line in a file each time that it runs."""
    return [Shell(f"echo ran >> {name}", escalate=True)]


def runs(home, name):
    path = home.project / name
    return len(path.read_text().splitlines()) if path.exists() else 0


def give_to_deepest(agent, script):
    """Gives the script to a grandchild, and returns that thread's name. dsh lets only a root ask."""
    if agent.name == "dsh":
        agent.model.scripts = {"root": script}
        return "root"

    def parent_of(name):
        return lambda: iter([[Spawn(name, background=True)], Join([name])])

    agent.model.scripts = {"root": parent_of("lead"), "lead": parent_of("deep"), "deep": script}
    return "deep"


def attach(agent, home):
    agent.make_ask()
    home.tower("attach", "--yes")


def open_screen(home):
    tower = Pane(home, "tower", ["tower"], (80, 24))
    tower.shows("LIVE")
    tower.shows("No agent is running")
    return tower


def read_in_inbox(tower, command):
    """Brings up the prompt for a command. The inbox may still be open after the last answer, and then shows it."""

    def is_up():
        screen = tower.screen()
        is_closed = "╭" not in screen
        if is_closed and any("ASK" in line and command.split()[-1] in line for line in screen.splitlines()):
            tower.press("y")
            tower.shows("y once")
        return f"│   {command}" in tower.screen()

    until(is_up, tower.screen)


def until_asked(home, thread, words):
    """Waits until tower can answer a prompt of this thread that holds the words, and returns the whole prompt."""

    def shown():
        text = home.tower("answer", thread, check=False).stdout
        return text if words in text and "--prompt" in text else None

    return until(shown, lambda: f"{words}: {home.ls()}")


def until_finished(agent, name, own):
    until(lambda: name in agent.model.finished, own.screen)


@on("Claude", "Codex", "Dsh", *outside_ci("OpenCode", "OpenCode2", "CodexAlone", "Copilot"))
def test_from_the_screen_an_allowed_command_runs_once_and_a_rejected_one_never(agent, home):
    name = give_to_deepest(agent, lambda: iter([append("allowed"), append("refused")]))
    attach(agent, home)
    tower = open_screen(home)
    own = agent.open()

    read_in_inbox(tower, "echo ran >> allowed")
    assert runs(home, "allowed") == 0
    tower.press("y")

    until(lambda: runs(home, "allowed"), tower.screen)
    read_in_inbox(tower, "echo ran >> refused")
    tower.press("r", REASON, "Enter")

    until(lambda: agent.model.was_told(name, REASON), lambda: f"{own.screen()}\n{tower.screen()}")
    until_finished(agent, name, own)
    assert (runs(home, "allowed"), runs(home, "refused")) == (1, 0)


@on("Claude", *outside_ci("Codex"))
def test_a_kill_denies_the_prompt_of_a_child(agent, home):
    name = give_to_deepest(agent, lambda: iter([append("killed")]))
    attach(agent, home)
    own = agent.open()
    until_asked(home, agent.id(name), "killed")
    own.shows(DIALOGS[agent.name])

    agent.model.abandoned.add(name)
    home.tower("kill", agent.id(name), "--yes")
    own.press("Enter")

    until_finished(agent, "lead", own)
    assert (runs(home, "killed"), len(agent.model.requests(name))) == (0, 1)


@pytest.mark.matrix_only
@on("Claude", "Codex")
@pytest.mark.parametrize("depth", ["root", "deep"])
def test_with_no_screen_either_side_can_answer_and_a_call_runs_once(agent, home, depth):
    def script():
        yield append("in-pane")
        yield [Shell("echo ran >> both; until [ -e go ]; do sleep 0.1; done", escalate=True)]
        yield append("refused")

    give_to_deepest(agent, script)
    agent.model.scripts[depth] = script
    attach(agent, home)
    own = agent.open()
    thread = agent.id(depth)

    first = until_asked(home, thread, "in-pane").split()[-1]
    own.shows(DIALOGS[agent.name])
    until(lambda: own.press("Enter") or settles(lambda: runs(home, "in-pane")), own.screen)

    until_asked(home, thread, "both")
    assert "something else" in home.tower("answer", thread, "once", "--prompt", first, check=False).stderr
    own.shows(">> both")
    home.tower("answer", thread, "once")
    own.press("Enter")
    until(lambda: runs(home, "both"), own.screen)
    home.until_state(thread, "running")
    home.write("shop/go", "")

    until_asked(home, thread, "refused")
    home.tower("answer", thread, "reject", "--reason", REASON)
    until(lambda: agent.model.was_told(depth, REASON), own.screen)
    until_finished(agent, depth, own)
    assert [runs(home, name) for name in ("in-pane", "both", "refused")] == [1, 1, 0]


def settles(condition):
    """Waits a moment for the condition. A dialog ignores the keys that come just after it has opened."""
    with suppress(AssertionError):
        return until(condition, limit=2)
    return False


@pytest.mark.matrix_only
@on(*ALL, "CodexAlone")
def test_always_also_allows_the_same_call_later_and_no_other(agent, home):
    name = give_to_deepest(agent, lambda: iter([append("same"), append("same"), [Write("other.txt", "new line")]]))
    attach(agent, home)
    open_screen(home)
    own = agent.open()
    thread = agent.id(name)

    until_asked(home, thread, "same")
    home.tower("answer", thread, "always")

    until_asked(home, thread, "+new line")
    assert (runs(home, "same"), runs(home, "other.txt")) == (2, 0)
    home.tower("answer", thread, "once")
    until_finished(agent, name, own)
    assert runs(home, "other.txt") == 1


@pytest.mark.matrix_only
@on(*ALL)
def test_a_call_under_tools_ask_is_asked_once(agent, home):
    name = give_to_deepest(agent, lambda: iter([[Shell("./deploy.sh", escalate=True)]]))
    home.write("shop/deploy.sh", "#!/bin/sh\necho ran >> deployed\n").chmod(0o755)
    attach(agent, home)
    home.tower("tools", "all", "external", "ask")
    own = agent.open()

    until_asked(home, agent.id(name), "./deploy.sh")
    home.tower("answer", agent.id(name), "once")

    until_finished(agent, name, own)
    assert runs(home, "deployed") == 1


@pytest.mark.matrix_only
@on("Claude", "Codex", "Dsh")
def test_a_question_is_answered_by_option_and_by_text(agent, home):
    options = [{"label": "Postgres", "description": "A server"}, {"label": "SQLite", "description": "One file"}]
    questions = [
        {"question": "Which database?", "header": "Database", "options": options},
        {"question": "Which cache?", "header": "Cache", "options": options},
    ]
    for number, question in enumerate(questions):
        question |= {"multiSelect": False} if agent.name == "claude" else {"id": f"q{number}"}
    tool = {"claude": "AskUserQuestion", "codex": "request_user_input", "dsh": "ask_user_question"}[agent.name]
    agent.model.scripts = {"root": lambda: iter([[Raw(tool, {"questions": questions})]])}
    if agent.name == "dsh":
        agent.configure("- insert:\n  - {id: tool-ask-user, name: '@deepseek-ai/dsh-tool-ask-user'}\n")
    attach(agent, home)
    tower = open_screen(home)
    own = agent.open()

    tower.shows("ASK", "Which database?", "y answer")
    tower.press("y")
    tower.shows("│ SQLite", "One file")
    tower.press("j", "Enter")
    tower.shows("(2/2) Which cache?")
    tower.press("Tab", "none at all", "Enter")

    until_finished(agent, "root", own)
    body = json.loads(agent.model.requests("root")[-1].body)
    (answer,) = (text for text in map(json.dumps, body.get("messages") or body["input"]) if "none at all" in text)
    assert ("SQLite" in answer, "Postgres" in answer) == (True, False)


@pytest.mark.matrix_only
@on("Claude")
def test_a_plan_is_shown_and_approved(agent, home):
    def root():
        plan_file = re.search(r"/[^\s\"\\]+/plans/[\w-]+\.md", agent.model.requests("root")[0].body)[0]
        yield [Raw("Write", {"file_path": plan_file, "content": "1. Drop the old tables."})]
        yield [Raw("ExitPlanMode", {})]

    agent.model.scripts = {"root": root}
    attach(agent, home)
    agent.mode = "plan"
    own = agent.open()

    until_asked(home, agent.id("root"), "Drop the old tables")
    home.tower("answer", agent.id("root"), "once")

    until(lambda: agent.model.was_told("root", "approved your plan"), own.screen)


@pytest.mark.matrix_only
@on("Claude", "CodexAlone", "Copilot")
def test_a_dialog_that_a_held_hook_hides_opens_on_o_and_when_the_screen_closes(agent, home):
    name = give_to_deepest(agent, lambda: iter([append("in-tower"), append("after-o"), append("after-q")]))
    attach(agent, home)
    # This leaves what the last release installed.
    shutil.rmtree(home.path / ".claude/skills", ignore_errors=True)
    tower = open_screen(home)
    own = agent.open()
    thread = agent.id(name)

    until_asked(home, thread, "in-tower")
    home.tower("answer", thread, "once")
    for key, file in (("o", "after-o"), ("q", "after-q")):
        until_asked(home, thread, file)
        if key == "o":
            read_in_inbox(tower, f"echo ran >> {file}")
        assert DIALOGS[agent.name] not in own.screen()
        tower.press(key)
        own.shows(DIALOGS[agent.name])
        assert "answer in its own pane" in home.tower("answer", thread, "once", check=False).stderr
        until(lambda file=file: own.press("Enter") or settles(lambda: runs(home, file)), own.screen)

    until_finished(agent, name, own)
    assert [runs(home, file) for file in ("in-tower", "after-o", "after-q")] == [1, 1, 1]


@pytest.mark.matrix_only
@on("Claude", "Dsh", "Copilot")
def test_a_headless_run_refuses_a_call_as_it_would_without_tower(agent, home):
    agent.model.scripts = {"root": lambda: iter([append("never")])}
    attach(agent, home)
    if agent.name == "claude":
        open_screen(home)

    assert agent.launch().wait(60) == 0

    assert runs(home, "never") == 0


@pytest.mark.matrix_only
@on("Codex")
def test_a_call_under_automatic_review_asks_nobody(agent, home):
    states = []
    identify = agent.identify

    def note_state_during_review(headers, body):
        thread, prompt = identify(headers, body)
        if thread is None and "reviewed" in prompt:
            states.append(home.thread(agent.id("root"))["state"])
        return thread, prompt

    agent.identify = note_state_during_review
    agent.model.scripts = {"root": lambda: iter([append("reviewed")])}
    attach(agent, home)
    open_screen(home)

    assert home.start(agent.program, "exec", "--approve-for-me", marker("root")).wait(60) == 0

    assert set(states) == {"running"}


@pytest.mark.matrix_only
@on("Claude")
@pytest.mark.parametrize("kind", ["foreground", "background", "teammate"])
def test_children_that_ask_at_once_are_answered_in_any_order_after_a_restart_of_the_daemon(agent, home, kind):
    names = ["one", "two", "three"]
    spawns = [Spawn(name, kind == "background") for name in names]
    if kind == "teammate":
        home.env["CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS"] = "1"
        spawns = [Raw("Agent", agent.call(Spawn(name, True))[1] | {"name": name}) for name in names]
    agent.model.scripts = {name: lambda name=name: iter([append(name)]) for name in names}
    agent.model.scripts["root"] = lambda: iter([spawns])
    attach(agent, home)
    own = agent.open()
    # A teammate gives the model another id than its own.
    until(lambda: len(home.alerts("asking")) == len(names), own.screen)
    ids = {thread["label"]: thread["id"] for thread in home.ls()["threads"]}
    own.shows(DIALOGS["claude"])
    home.tower("daemon", "stop")

    for name, choice in (("three", "once"), ("one", "reject"), ("two", "once")):
        until_asked(home, ids[name], name)
        home.tower("answer", ids[name], choice)

    until(lambda: agent.model.finished >= set(names), own.screen)
    assert [runs(home, name) for name in names] == [0, 1, 1]
    until(lambda: DIALOGS["claude"] not in own.screen() and not home.alerts("asking"), own.screen)


OWN_ANSWERER = """
import fs from "node:fs"
export const apply = (ctx) => ctx.on("approval/request", (request) => new Promise((resolve) => {
  const timer = setInterval(() => fs.existsSync("yes") && resolve("allowed-once"), 50)
  request.signal.addEventListener("abort", () => {
    clearInterval(timer)
    fs.appendFileSync("closed", "dialog\\n")
  })
}))
"""


@pytest.mark.matrix_only
@on("Dsh")
def test_where_dsh_has_an_answerer_of_its_own_either_side_can_answer_with_no_screen(agent, home):
    agent.model.scripts = {"root": lambda: iter([append("in-tower"), append("in-dsh")])}
    agent.configure(f"- insert:\n  - {{id: page, name: {home.write('page.mjs', OWN_ANSWERER)}}}\n")
    attach(agent, home)
    process = agent.launch()

    until_asked(home, agent.id("root"), "in-tower")
    home.tower("answer", agent.id("root"), "once")
    until_asked(home, agent.id("root"), "in-dsh")
    assert runs(home, "closed") == 1
    home.write("shop/yes", "")

    assert process.wait(60) == 0
    assert (runs(home, "in-tower"), runs(home, "in-dsh")) == (1, 1)
