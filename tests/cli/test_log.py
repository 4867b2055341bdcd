"""`tower log` prints a thread's transcript, with or without a daemon."""

import json
import time

from tests.support.home import TOWER, until
from tests.support.logs import Rollout, Transcript
from tests.support.plans import tables


def entries(printed):
    return [(entry["kind"], entry["text"]) for entry in map(json.loads, printed.splitlines())]


def log(home, *words):
    return entries(home.tower("log", *words, "--json").stdout)


def session(home):
    written = Transcript(home.path, "session-1", at=1_772_355_600).user("Fix the cart.")
    return written.call("c", "Bash", command="pytest").result("c", "Exit code 1\none\ntwo", failed=True).reply("r", 1)


def test_it_prints_one_object_for_each_entry_and_starts_no_daemon(home):
    session(home)

    printed = home.tower("--read-only", "log", "sess", "--json").stdout

    first = {"version": 1, "at": "2026-03-01T09:00:01+00:00", "kind": "prompt", "text": "Fix the cart."}
    assert json.loads(printed.splitlines()[0]) == first
    assert entries(printed)[1:] == [("call", "pytest"), ("result", "one\ntwo\n[exit 1]"), ("said", "Done.")]
    assert log(home, "sess", "--tail", "1") == [("said", "Done.")]
    assert " result  one\n                 two\n" in home.tower("log", "sess").stdout
    assert not home.processes("daemon")


def test_a_target_that_is_not_one_thread_is_refused(home):
    session(home)
    for target, cause in (("nobody", "no thread matches 'nobody'"), ("all", "'all' is not one thread")):
        refused = home.tower("log", target, check=False)
        assert (refused.returncode, cause in refused.stderr, refused.stdout) == (1, True, "")


def test_it_follows_a_log_and_prints_each_entry_once(home):
    written = session(home)
    with (printed := home.write("printed", "")).open("w") as out:
        home.start(TOWER, "log", "session-1", "--follow", "--json", stdout=out)
    until(lambda: "Done." in printed.read_text())

    for word in ("Again.", "Once more."):
        written.user(word)
        until(lambda word=word: printed.read_text().endswith(f'{word}"}}\n'))

    assert entries(printed.read_text()) == log(home, "session-1")


def test_the_logs_of_one_thread_are_joined_in_order(home):
    Rollout(home.path, "a", 1000).event("user_message", message="first")
    Rollout(home.path, "a", 2000, suffix="_b").event("user_message", message="after the revert")

    assert log(home, "a") == log(home, "a", "--tail", "5") == [("prompt", "first"), ("prompt", "after the revert")]


def test_a_child_that_an_old_version_wrote_into_its_sessions_log_has_its_own_transcript(home):
    written = Transcript(home.path, "old").user("The root's prompt.", version="2.1.38")
    inline = {"type": "user", "message": {"content": "The child's task."}}
    written.line("progress", data={"type": "agent_progress", "agentId": "kid", "message": inline})

    assert (log(home, "old"), log(home, "kid")) == (
        [("prompt", "The root's prompt.")],
        [("prompt", "The child's task.")],
    )


def test_a_log_that_is_gone_says_so_and_the_recording_stands_in(home):
    rollout = Rollout(home.path, "a", time.time() - 20).start().event("user_message", message="Fix the cart.")
    rollout.line("response_item", type="function_call", name="exec_command", call_id="c", arguments='{"cmd": "make"}')
    rollout.finish()
    home.tower("daemon", "start")
    recorded = [("prompt", "Fix the cart."), ("call", "make"), ("said", "Done.")]
    assert log(home, "a") == recorded
    home.tower("report", "a")

    rollout.path.unlink()
    with_daemon = log(home, "a")
    home.tower("daemon", "stop")

    assert with_daemon == log(home, "a")
    assert (with_daemon[0][0], "The log is gone" in with_daemon[0][1], with_daemon[1:]) == ("note", True, recorded)


def test_a_plans_task_shows_each_step_with_its_own_output(home):
    home.git("init", "-qb", "main")
    home.git("commit", "-qm", "start", "--allow-empty")
    plan = home.write("port.toml", tables([{"name": "api", "command": "echo built", "verify": "echo no; exit 3"}]))
    home.tower("run", plan, check=False)
    ids = {thread["label"]: thread["id"] for thread in home.ls("--all")["threads"]}

    steps = [entry for entry in log(home, ids["api"]) if entry[0] in ("call", "result")]

    assert steps == [
        ("call", "echo built"),
        ("result", "built"),
        ("call", "echo no; exit 3"),
        ("result", "no\n[exit 3]"),
    ]
    assert log(home, ids["port"])[:2] == [
        ("call", "task api\necho built"),
        ("result", "api: verify exited 3: echo no; exit 3: no\n[failed]"),
    ]
