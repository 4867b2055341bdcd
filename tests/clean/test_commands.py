"""`tower clean` and `tower restore`, as they are typed."""

import json
import re
import shutil
import time

import pytest

from tests.support.archiving import ARCHIVE, agent_files, make_old
from tests.support.home import until
from tests.support.logs import Rollout, Transcript
from tests.support.paths import CAPTURE_FOLDER, FORMATS
from tower.clean.swarm_archive import locked
from tower.journals import journal
from tower.paths import Paths

CLEAN = "clean", "--older-than", "30d"


@pytest.fixture
def old(home):
    """Gives the home an old Codex swarm and an old Claude Code session, and returns their files."""
    Rollout(home.path, "old-root", 1000).start().spend("a", 100).finish()
    Rollout(home.path, "old-child", 1001, parent_thread_id="old-root").start().spend("b", 20).finish()
    Transcript(home.path, "old-session", at=1000).user("go").reply("r", 5)
    make_old(home.path)
    return agent_files(home.path)


def totals(home):
    return {
        thread["id"]: (thread["parent"], thread["state"], thread["tokens"]) for thread in home.ls("--all")["threads"]
    }


def test_it_lists_and_asks_and_a_restore_undoes_it(home, old):
    shutil.copytree(CAPTURE_FOLDER / "opencode-fanout/home", home.path, dirs_exist_ok=True)
    database = home.path / ".local/share/opencode/opencode.db"
    make_old(database.parent)
    stored = database.read_bytes()
    Rollout(home.path, "young").start().finish()
    files, listed = agent_files(home.path), totals(home)

    refused = home.tower(*CLEAN, input="n\n", check=False)
    assert (refused.returncode, agent_files(home.path), (home.path / ARCHIVE).exists()) == (1, files, False)
    assert all(words in refused.stdout for words in ("old-root", "old-session", "cannot resume", "tower restore"))
    assert "young" not in refused.stdout
    assert "Archived 2 swarms" in home.tower(*CLEAN, input="y\n").stdout
    assert (agent_files(home.path).keys(), database.read_bytes()) == (files.keys() - old.keys(), stored)
    assert totals(home) == listed
    usage = json.loads(home.tower("du", "--json").stdout)
    assert {swarm["id"] for swarm in usage["swarms"] if swarm["archived"]} == {"old-root", "old-session"}
    assert usage["archive_bytes"] > 0
    assert "Restored old-root (shop): 2 files" in home.tower("restore", "child").stdout
    assert "cleanupPeriodDays" in home.tower("restore", "old-session").stdout
    assert agent_files(home.path) == files


def test_a_dry_run_read_only_and_bad_input_change_nothing(home, old):
    assert "To archive: 2 swarms" in home.tower(*CLEAN, "--dry-run").stdout
    assert "tower clean --older-than" in home.tower("du").stdout
    for words, complaint in (
        (["--read-only", *CLEAN, "--yes"], "--read-only does not allow it"),
        (["clean", "--older-than", "off", "--yes"], "is not a duration"),
        (["restore", "old-root"], "no archived swarm matches"),
    ):
        done = home.tower(*words, check=False)
        assert (done.returncode != 0, complaint in done.stderr) == (True, True)
    assert agent_files(home.path) == old


def test_a_session_with_a_live_process_or_an_open_turn_stays(home, old):
    (log,) = home.path.rglob("*old-child.jsonl")
    with log.open("ab") as held:
        home.start("sleep", "600", stdout=held)
    idle = home.start("sleep", "600")
    about = {"pid": idle.pid, "sessionId": "old-session", "startedAt": time.time() * 1000}
    home.write(f".claude/sessions/{idle.pid}.json", json.dumps(about))
    Rollout(home.path, "working", time.time() - 3).start()
    files = agent_files(home.path)

    printed = home.tower("clean", "--older-than", "0s", "--yes").stdout
    assert all(f"Keeping {swarm}: it is in use" in printed for swarm in ("old-root", "old-session", "working"))
    assert agent_files(home.path) == files


def test_commands_take_turns_and_spare_what_changed_while_they_waited(home, old):
    (log,) = home.path.rglob("old-session.jsonl")
    output = home.top / "output"
    with locked(Paths(home.env), pytest.fail):
        cleans = [home.start(home.program, *CLEAN, "--yes") for _ in range(2)]
        until(lambda: output.read_text().count("waiting for another") == 2)
        log.touch()
    assert [process.wait() for process in cleans] == [0, 0]
    assert list(agent_files(home.path)) == [str(log.relative_to(home.path))]
    assert "Archived 1 swarm:" in output.read_text()


def test_a_running_daemon_follows_logs_into_the_archive_and_out(home, old):
    home.daemon()
    assert home.ls()["threads"] == []
    home.tower(*CLEAN, "--yes")
    assert "Done." in home.tower("log", "old-session").stdout
    archived = totals(home)
    assert {name: sum(tokens.values()) for name, (*_, tokens) in archived.items()} == {
        "old-root": 100,
        "old-child": 20,
        "old-session": 5,
    }
    home.tower("restore", "old-session")
    assert totals(home) == archived
    Transcript(home.path, "old-session").user("again").reply("later", 30)
    until(lambda: totals(home)["old-session"][2]["output"] == 35)


def test_to_restore_a_plan_restores_the_sessions_of_its_agents(home, old):
    plan, task, *rest = (FORMATS / "plan-journal-1.jsonl").read_text().splitlines()
    launch = json.dumps(json.loads(task) | {"type": "agent", "agent": "old-session"})
    name = json.loads(plan)["thread"]
    home.write(f".local/state/tower/plans/port/{name}/{journal.FILE_NAME}", "\n".join([plan, task, launch, *rest, ""]))
    home.tower(*CLEAN, "--yes")
    home.tower("restore", name)
    assert list(agent_files(home.path)) == [".claude/projects/-shop/old-session.jsonl"]


def test_a_restore_that_would_fill_the_disk_is_not_begun(home, old):
    home.tower(*CLEAN, "--yes")
    manifest = home.path / ARCHIVE / "claude/old-session/manifest.json"
    manifest.write_text(re.sub(r'"size": \d+', f'"size": {1 << 60}', manifest.read_text()))
    refused = home.tower("restore", "old-session", check=False)
    assert (refused.returncode, "has only" in refused.stderr, agent_files(home.path)) == (1, True, {})
