"""The ways in which transcripts mislead a reader, and the older layouts."""

import json
import time

import psutil

from tests.support.logs import Transcript, observe, rows


def totals(home):
    return {row.id: row.tokens.total for row in rows(home).values()}


def test_a_reply_counts_once_at_its_largest(tmp_path):
    Transcript(tmp_path, "s").user("Go").reply("1", 9, None).reply("1", 9, None).reply("1", 159)
    assert totals(tmp_path) == {"s": 159}


def test_a_side_question_repeats_its_parents_replies(tmp_path):
    parent = Transcript(tmp_path, "s").user("Go").reply("1", 100)
    Transcript(tmp_path, "s", "aside_question-1", parent.at).user("Go").reply("1", 100).user("Why?").reply("2", 7)
    assert totals(tmp_path) == {"s": 100, "aside_question-1": 7}


def test_an_old_fork_without_a_mark_inherits_neither_tokens_nor_writes(tmp_path):
    for session, at in (("origin", 1000), ("fork", 2000)):
        log = Transcript(tmp_path, session, at=at).user("Go").call("w", "Write", file_path="/shop/a").result("w")
    log.user("Differently").reply("own", 7)
    assert totals(tmp_path) == {"origin": 1, "fork": 7}
    assert rows(tmp_path)["fork"].files == ()


def test_an_advisors_tokens_are_added(tmp_path):
    steps = [{"type": "message", "output_tokens": 5}, {"type": "advisor_message", "model": "m", "input_tokens": 70}]
    log = Transcript(tmp_path, "s").user("Go")
    log.reply("1", 5, counts={"iterations": steps}).reply("1", 5, counts={"iterations": steps}, uuid="2")
    assert totals(tmp_path) == {"s": 75}


def test_a_child_without_a_meta_file_is_named_and_ended_by_its_parents_log(tmp_path):
    child = Transcript(tmp_path, "s", "c").user("Count").reply("1", 3, None)
    parent = Transcript(tmp_path, "s", at=child.at).user("Go").call("t", "Agent", description="Count files")
    parent.result("t", toolUseResult={"status": "completed", "agentId": "c"})
    row = rows(tmp_path)["c"]
    assert (row.parent, row.label, row.state) == ("s", "Count files", "done")


def progress(log, reply):
    inner = {"type": "assistant", "message": {"id": reply, "usage": {"output_tokens": 40}, "content": []}}
    log.line("progress", parentToolUseID="t", data={"type": "agent_progress", "agentId": "c", "message": inner})


def test_a_child_known_only_from_progress_lines(tmp_path):
    log = Transcript(tmp_path, "s").user("Go").call("t", "Task", description="Plan")
    progress(log, "1")
    assert totals(tmp_path) == {"s": 1, "c": 40}
    assert rows(tmp_path)["c"].label == "Plan"
    Transcript(tmp_path, "s", "c").user("Plan").reply("1", 40)
    assert totals(tmp_path) == {"s": 1, "c": 40}


def test_children_that_lie_beside_their_session_or_inside_it(tmp_path):
    Transcript(tmp_path, "s").user("Go").reply("1", 1).reply("2", 20, isSidechain=True, agentId="inside")
    child = Transcript(tmp_path, "s", "beside").user("Look").reply("3", 300)
    child.path.rename(tmp_path / ".claude/projects/-shop/agent-beside.jsonl")
    assert {row.id: (row.parent, row.tokens.total) for row in rows(tmp_path).values()} == {
        "s": (None, 1),
        "inside": ("s", 20),
        "beside": ("s", 300),
    }


def test_a_newer_version_is_read_and_flagged(tmp_path):
    Transcript(tmp_path, "s").user("Go", version="3.0.0").reply("1", 5)
    (alert,) = observe(tmp_path).view(True).overview.alerts
    assert (totals(tmp_path), alert.kind, "Claude Code 3.0.0 is newer" in alert.message) == (
        {"s": 5},
        "unreadable",
        True,
    )


def test_a_reply_with_no_stop_reason_is_the_answer_only_in_versions_that_never_log_one(tmp_path):
    Transcript(tmp_path, "old").user("Go").reply("1", 5, None)
    Transcript(tmp_path, "cut").user("Go").line("api-request").reply("2", 1, None)
    Transcript(tmp_path, "live", at=time.time() - 5).user("Go").reply("3", 5, None)
    assert {row.id: row.state for row in rows(tmp_path).values()} == {"old": "done", "cut": "lost", "live": "running"}


def test_a_slash_command_starts_no_turn(tmp_path):
    Transcript(tmp_path, "s").user("Go").reply("1", 1).user("<command-name>/cost</command-name>")
    assert rows(tmp_path)["s"].state == "done"


def test_a_refused_command_wrote_nothing_and_a_failed_one_did(tmp_path):
    log = Transcript(tmp_path, "s").user("Go")
    log.call("1", "Bash", command="echo > refused").result("1", "Permission denied by the user", failed=True)
    log.call("2", "Bash", command="false > failed").result("2", "Exit code 1", failed=True)
    assert [file.path for file in rows(tmp_path)["s"].files] == ["/shop/failed"]


def session_file(home, process, **fields):
    about = {"pid": process.pid, "sessionId": "s", "startedAt": time.time() * 1000} | fields
    home.write(f".claude/sessions/{process.pid}.json", json.dumps(about))


def test_a_pid_file_counts_only_for_the_process_that_wrote_it(home):
    Transcript(home.path, "s").user("Go").call("1", "AskUserQuestion", questions=[{"question": "Which?"}])
    process = home.start("sleep", "300")
    session_file(home, process)
    assert (rows(home.path)["s"].state, rows(home.path)["s"].pid) == ("asking", process.pid)
    session_file(home, process, startedAt=(psutil.Process(process.pid).create_time() - 60) * 1000)
    assert rows(home.path)["s"].state == "lost"


def test_a_permission_prompt_goes_to_the_thread_whose_call_raised_it(home):
    process = home.start("sleep", "300")
    now = time.time()
    Transcript(home.path, "s", at=now - 20).user("Go").call("1", "Bash", command="make")
    Transcript(home.path, "s", "c", now - 4.2, description="deep").user("Go").call("2", "Bash", command="rm x")
    session_file(home, process, status="waiting", waitingFor="permission prompt", statusUpdatedAt=(now - 1.1) * 1000)
    assert {row.id: (row.state, row.reason) for row in rows(home.path).values()} == {
        "s": ("running", "make"),
        "c": ("asking", "approve `rm x`?"),
    }
