"""What a row is called, and the title, branch, prompt and times that come with it."""

import json
import os

import pytest

from tests.runtimes.dsh.test_logs import Session
from tests.runtimes.opencode.test_logs import Writer
from tests.support.logs import Log, Rollout, Transcript, look, observe, refresh, rows
from tower.core import events as ev
from tower.core.replay.redaction import redact
from tower.link import documents


def claude(home):
    log = Transcript(home, "s").user("First.", gitBranch="main").reply("1", 1).line("ai-title", aiTitle="Cart totals")
    log.user("<ide_opened_file>a.py</ide_opened_file>Second.", gitBranch="fix/cart").reply("2", 1, gitBranch="HEAD")


def codex(home):
    log = Rollout(home, "s", git={"branch": "fix/cart"}).start().event("user_message", message="First.").finish()
    log.event("thread_name_updated", thread_name="Cart totals").start().event(
        "user_message", message="Second."
    ).finish()


def opencode(home):
    database = Writer(home)
    database.session("s", title="Cart totals")
    for id, text in (("1", "First."), ("2", "Second.")):
        database.message("s", id, role="user")
        now = next(database.clock)
        database.put("part", "s", id, id, "s", now, now, json.dumps({"type": "text", "text": text}))
        database.message("s", f"{id} reply", finish="stop")
    database.connection.close()


def dsh(home):
    log = Session(home).add("session/title", title="Cart totals")
    for text in ("First.", "Second."):
        log.add("turn/start").add("user/message", source={"kind": "user"}, content=[{"type": "text", "text": text}])
        log.add("turn/end", reason={"kind": "completed"})


@pytest.mark.parametrize(
    ("write", "branch"), [(claude, "fix/cart"), (codex, "fix/cart"), (opencode, None), (dsh, None)]
)
def test_a_session_has_its_title_branch_latest_prompt_and_times(tmp_path, write, branch):
    write(tmp_path)
    monitor = observe(tmp_path)
    row = monitor.view(True).rows["s"]
    document = documents.of_thread(row)

    assert (row.label, row.prompt, monitor.model.tree.threads["s"].task) == ("shop: Cart totals", "Second.", "First.")
    assert [document[field] for field in ("title", "folder", "branch")] == ["Cart totals", "/shop", branch]
    assert row.born < row.active_at
    assert document["started_at"] <= document["active_at"] == document["ended_at"]


def test_a_codex_thread_follows_its_name_in_the_session_index(tmp_path):
    Rollout(tmp_path, "s").start().event("thread_name_updated", thread_name="older").finish()
    names = Log(tmp_path / ".codex/session_index.jsonl", None)
    monitor = observe(tmp_path)
    assert look(tmp_path).rows["s"].title == "older"

    for name in ("cart totals", "login page"):
        names.raw(b"junk\n").record(id="s", thread_name=name).record(id="gone", thread_name="other")
        refresh(monitor)
        for found in (monitor.view(True).rows, look(tmp_path).rows, rows(tmp_path)):
            assert [(row.label, row.title) for row in found.values()] == [(f"shop: {name}", name)]


def test_a_session_that_logs_no_branch_has_the_one_that_its_folder_was_on(home):
    def git_at(moment, *words):
        home.env["GIT_COMMITTER_DATE"] = f"{moment} +0000"
        home.git(*words)

    start = 1_700_000_000
    git_at(start, "init", "-q", "-b", "main")
    git_at(start, "-c", "user.name=dev", "-c", "user.email=dev@example.com", "commit", "--allow-empty", "-m", "Start")
    git_at(start + 100, "checkout", "--detach")
    git_at(start + 200, "checkout", "-b", "fix/cart")
    (home.project / "src").mkdir()
    for later in (-50, 50, 150, 250):
        Session(home.path, str(later), createdAt=(start + later) * 1000, cwd=str(home.project / "src"))
    home.git("worktree", "add", "-b", "side", str(home.path / "side"))
    database = Writer(home.path)
    database.session("o", folder=str(home.path / "side"))
    database.connection.close()

    branches = {"-50": "", "50": "main", "150": "", "250": "fix/cart", "o": "side"}
    assert {id: row.branch for id, row in rows(home.path).items()} == branches


def test_an_export_holds_no_title_or_branch():
    (event,) = redact([ev.ThreadDescribed("s", 1, title="Secret", branch="secret")])
    assert (event.title, event.branch) == (None, None)


def test_the_users_title_outlasts_a_later_one_of_the_models(tmp_path):
    log = Transcript(tmp_path, "s").user("Go.").line("custom-title", customTitle="Mine")
    log.line("ai-title", aiTitle="Its own").line("agent-name", agentName="other")
    assert rows(tmp_path)["s"].title == "Mine"


def test_an_older_summary_is_the_title_only_of_the_session_that_has_its_message(tmp_path):
    log = Transcript(tmp_path, "s").line("summary", summary="Cart totals", leafUuid="own")
    log.user("Go.", uuid="first").reply("1", 1, uuid="own").line("summary", summary="Another", leafUuid="elsewhere")
    assert rows(tmp_path)["s"].label == "shop: Cart totals"


@pytest.mark.parametrize(
    ("agent", "label"),
    [
        ("acompact-0a1b2c", "compaction"),
        ("aprompt_suggestion-0a1b2c", "prompt suggestion"),
        ("aside_question-0a1b2c3d4e5f6071", "side question"),
        ("a0a1b2c3", "Count the stock."),
    ],
)
def test_a_child_without_a_meta_file_is_named_by_its_id_or_else_by_its_task(tmp_path, agent, label):
    Transcript(tmp_path, "s").user("Go.")
    Transcript(tmp_path, "s", agent).user("Count the stock.")
    assert rows(tmp_path)[agent].label == label


@pytest.mark.parametrize(
    ("meta", "label"),
    [
        ({"parent_thread_id": "s", "source": {"subagent": "review"}}, "review"),
        ({"parent_thread_id": "s", "source": {"subagent": {"other": "guardian"}}}, "guardian"),
        ({"source": {"internal": "memory_consolidation"}}, "shop memory consolidation"),
    ],
)
def test_a_thread_that_codex_starts_itself_is_named_by_its_purpose(tmp_path, meta, label):
    Rollout(tmp_path, "s")
    Rollout(tmp_path, "t", **meta)
    assert rows(tmp_path)["t"].label == label


def test_the_children_of_a_missing_log_stay_one_swarm_until_it_is_back(tmp_path):
    Transcript(tmp_path, "s", "grandchild", description="deep", parentAgentId="gone").user("Go.").reply("1", 1)
    for child in ("one", "two"):
        Rollout(tmp_path, child, parent_thread_id="t").start().finish()
    monitor = observe(tmp_path)
    found = monitor.view(True).rows

    parents = {"s": None, "gone": "s", "grandchild": "gone", "t": None, "one": "t", "two": "t"}
    assert {id: row.parent for id, row in found.items()} == parents
    for id in ("s", "t"):
        assert (found[id].label, found[id].state, found[id].reason) == ("shop", "done", "its log is missing")

    Transcript(tmp_path, "s").user("Go.").reply("2", 5)
    refresh(monitor)
    assert monitor.view(True).rows["s"].reason == "finished"


LEAD = "1ead0000-0000"


@pytest.mark.parametrize("evidence", ["name", "config", "spawn"])
def test_a_teammate_in_a_session_of_its_own_is_its_leads_child(tmp_path, evidence):
    team = "session-1ead0000" if evidence == "name" else "audit"
    lead = Transcript(tmp_path, LEAD).user("Go.", teamName=team).line("agent-name", agentName="boss")
    if evidence == "spawn":
        spawned = {"status": "teammate_spawned", "agent_id": "checker@audit"}
        lead.call("c", "Agent").result("c", toolUseResult=spawned)
    if evidence == "config":
        os.makedirs(tmp_path / ".claude/teams/audit")
        (tmp_path / ".claude/teams/audit/config.json").write_text(json.dumps({"leadSessionId": LEAD}))
    tag = {"teamName": team, "agentName": "checker"}
    Transcript(tmp_path, "mate").user("Check.", **tag).reply("1", 9, requestSessionId="mate", **tag)
    Transcript(tmp_path, "mate", "helper", description="helper").user("Help.")

    monitor = observe(tmp_path)
    found = monitor.view(True).rows
    assert {id: row.parent for id, row in found.items()} == {LEAD: None, "mate": LEAD, "helper": "mate"}
    assert (found["mate"].label, found["mate"].tokens.output) == ("checker", 9)
    tree = monitor.model.tree
    assert tree.session(tree.threads["helper"]).id == "mate"
