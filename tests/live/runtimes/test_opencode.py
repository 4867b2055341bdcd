"""These cases are particular to OpenCode and oh-my-openagent. One also runs on dsh, whose plugin shares its code."""

import json
import urllib.request

import pytest

from tests.live.agents import OpenCode2
from tests.live.model import Raw, Shell, Spawn, Write, marker
from tests.live.scripts import Ticking, fan_out, on, steps
from tests.support.home import free_port, until
from tests.support.tmux import Pane

OPTIONS = [{"label": label, "description": label} for label in ("Postgres", "SQLite")]
QUESTION = Raw("question", {"questions": [{"question": "Which database?", "header": "Pick", "options": OPTIONS}]})


def question(home):
    return until(lambda: next((alert for alert in home.ls()["alerts"] if alert["kind"] == "asking"), None), home.ls)


def serve(agent):
    """Starts OpenCode 1 as a server, which stays when a turn ends, and prompts it. Returns a way to call its API."""
    port = free_port()
    agent.home.start(agent.program, "serve", "--port", port)
    until(lambda: "listening" in (agent.home.top / "output").read_text(), "the server")

    def post(path, body):
        headers = {"content-type": "application/json"}
        request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", json.dumps(body).encode(), headers)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=120) as response:
            return json.loads(response.read() or b"null")

    post(f"/session/{post('/session', {})['id']}/prompt_async", {"parts": [{"type": "text", "text": marker("root")}]})
    return post


@on("OpenCode", "OpenCode2")
def test_permissions_and_questions_are_answered_from_tower(agent, home):
    def deep():
        yield [Shell("touch allowed")]
        yield [Shell("touch refused")]

    def root():
        yield [QUESTION]
        yield [QUESTION]
        yield [Spawn("lead")]

    agent.model.scripts = {"root": root, "lead": fan_out("deep"), "deep": deep}
    agent.configure(permission={"bash": {"*": "allow", "touch *": "ask"}})
    home.tower("attach", "--yes")
    own = Pane(home, "agent", agent.interactive(marker("root")))
    tower = Pane(home, "tower", ["tower"], (80, 24))

    tower.shows("ASK", "Which database?", "y answers")
    tower.press("n", "y")
    tower.shows("│ SQLite")
    tower.press("j", "Enter")
    until(lambda: len(agent.model.requests("root")) == 2, own.screen)
    assert "SQLite" in json.loads(agent.model.requests("root")[-1].body)["messages"][-1]["content"]

    until(lambda: home.tower("answer", agent.id("root"), "flat files", check=False).returncode == 0)
    until(lambda: agent.model.was_told("root", "flat files"), own.screen)

    deep = agent.id("deep")
    assert "touch allowed" in home.until_state(deep, "asking")["reason"]
    assert "once, always, reject" in home.tower("answer", deep, "sure", check=False).stderr
    assert not (home.project / "allowed").exists()
    home.tower("answer", deep, "once")
    until(lambda: "touch refused" in question(home)["message"])
    home.tower("answer", deep, "reject")

    until(lambda: "root" in agent.model.finished, own.screen)
    assert [path.name for path in home.project.iterdir() if path.is_file()] == ["allowed"]
    until(lambda: all(thread["state"] in ("done", "killed") for thread in home.ls()["threads"]), home.ls)
    assert "Which database?" not in own.screen() or "flat files" in own.screen()


def held_write(agent, home):
    def child():
        home.tower("pause", agent.id("child"))
        yield [Write("zombie.txt", "x")]

    agent.model.scripts = {"root": fan_out("child"), "child": child}
    home.tower("attach", "--yes")


@on("OpenCode", "OpenCode2", "Dsh")
def test_a_write_that_was_held_never_runs_after_a_kill(agent, home):
    held_write(agent, home)
    process = agent.launch()
    home.until_state(agent.id("child"), "paused")
    agent.model.abandoned.add("child")

    home.tower("kill", agent.id("child"), "--yes")
    home.tower("daemon", "stop")

    assert process.wait(60) == 0
    assert not (home.project / "zombie.txt").exists()


@on("OpenCode")
def test_a_write_that_was_held_never_runs_after_the_users_own_abort(agent, home):
    held_write(agent, home)
    post = serve(agent)
    home.until_state(agent.id("child"), "paused")

    post(f"/session/{agent.id('child')}/abort", {})
    home.until_state(agent.id("child"), "killed")
    home.tower("resume", agent.id("child"))

    until(lambda: "root" in agent.model.finished)
    assert not (home.project / "zombie.txt").exists()


@on("OpenCode")
def test_a_providers_own_fetch_is_kept_and_its_requests_still_count(agent, home):
    own = """export const Own = async () => ({config: async (config) => {
      config.provider.scripted.options.fetch = (url, init) =>
        fetch(url, {...init, body: init.body.replace('{', '{"through":"own fetch",')})
    }})"""
    home.write(".config/opencode/plugins/own.js", own)
    names = ["one", "two", "three"]
    agent.model.scripts, agent.model.linger = {"root": fan_out(*names)} | dict.fromkeys(names, steps(1)), 0.5
    home.tower("attach", "--yes")
    home.tower("throttle", "provider:scripted", "1")

    assert agent.launch().wait(120) == 0

    assert all("own fetch" in request.body for request in agent.model.ledger)
    assert (agent.model.peak(agent.model.ids), len(agent.model.finished)) == (1, 4)


@on("OhMyOpenAgent")
@pytest.mark.parametrize("ordered", [True, False], ids=["ordered", "control"])
def test_a_kill_reaches_background_tasks_and_stays_when_the_parent_is_prompted_again(agent, home, ordered):
    model, ticking = agent.model, Ticking(agent.model)

    def sleeper():
        yield [Shell("sleep 300")]

    def root():
        todos = Raw("todowrite", {"todos": [{"content": "finish", "status": "pending", "priority": "high"}]})
        yield [Spawn("worker", True), Spawn("sleeper", True), todos]
        # Not a sleep, which oh-my-openagent refuses to a parent with background tasks.
        yield [Shell("tail -f /dev/null")]
        yield from ticking()

    model.scripts = {"root": root, "worker": ticking, "sleeper": sleeper, "other": ticking}
    home.tower("attach", "--yes")
    post = serve(agent)
    until(
        lambda: home.processes("sleep", "300") and home.processes("tail", "-f", "/dev/null"), "the commands", limit=120
    )
    labels = {thread["id"]: thread["label"] for thread in home.ls()["threads"]}
    assert (labels[agent.id("worker")], labels[agent.id("root")][:13]) == ("oracle: worker", "shop Sisyphus")

    if ordered:
        home.tower("kill", agent.id("root"), "--yes")
        assert not home.processes("sleep", "300")
    else:
        post(f"/session/{agent.id('root')}/abort", {})
        assert home.processes("sleep", "300")
    before = {name: len(model.requests(name)) for name in ("root", "worker")}
    for session, text in ((agent.id("root"), "Go on."), (post("/session", {})["id"], marker("other"))):
        post(f"/session/{session}/prompt_async", {"parts": [{"type": "text", "text": text}]})
    ticking.outlast("other", 12)

    assert [len(model.requests(name)) == count for name, count in before.items()] == [ordered, ordered]


@on("OhMyOpenAgent")
def test_a_kill_ends_a_monitor(agent, home):
    def root():
        yield [Raw("monitor_start", {"command": "sleep 301"})]
        yield [Shell("tail -f /dev/null")]

    settings = home.path / ".config/opencode/oh-my-openagent.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"monitor": {"enabled": True}}))
    agent.model.scripts = {"root": root}
    home.tower("attach", agent.name, "--yes")
    serve(agent)
    until(lambda: home.processes("sleep", "301") and home.processes("tail", "-f", "/dev/null"), limit=120)

    home.tower("kill", agent.id("root"), "--yes")

    assert not home.processes("sleep", "301")


@on("OpenCode2")
def test_threads_in_the_background_service_are_seen_and_then_controlled(agent, home):
    ticking = Ticking(agent.model)

    def sleeper():
        yield [Shell("sleep 300")]

    agent.model.scripts = {"root": fan_out("sleeper", "sibling"), "sleeper": sleeper, "sibling": ticking}
    home.start(agent.program, "run", marker("root"))
    until(lambda: home.processes("sleep", "300"), "the command")
    home.until_state(agent.id("sleeper"), "running")

    home.tower("attach", "--yes")
    home.tower("kill", agent.id("sleeper"), "--yes")

    assert not home.processes("sleep", "300")
    home.until_state(agent.id("sleeper"), "killed")
    ticking.outlast("sibling", 2)


@on("OpenCode")
def test_an_upgrade_to_version_2_changes_no_total(agent, home):
    agent.model.scripts = {"root": fan_out("child"), "child": lambda: iter([[Write("a.py", "a = 1")]])}
    assert agent.launch().wait(120) == 0
    home.run(agent.program, "run", "-s", agent.id("root"), "--fork", marker("fork"))
    home.tower("daemon", "start")

    def facts():
        fields = ("parent", "state", "tokens", "files_written", "skipped_lines")
        return {thread["id"]: [thread[name] for name in fields] for thread in home.ls("--all")["threads"]}

    before, second = facts(), OpenCode2(home)
    assert len(before) == 3
    assert second.launch("later").wait(120) == 0
    second.model.close()

    followed = facts()
    home.tower("daemon", "stop")
    assert followed == facts()
    assert followed.pop(second.id("later"))
    assert followed == before
