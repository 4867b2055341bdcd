"""A session that is open for another prompt, and has finished its turn, waits for its user."""

import json
import os
import sys
import time

import pytest

from tests.support.logs import Rollout, Transcript, observe, refresh
from tests.support.world import World
from tower import config
from tower.core import events as ev
from tower.core.alerts.notify import NewAlertFilter
from tower.link import documents


def claude_file(folder, session, entrypoint="cli", pid=None):
    """Writes the file by which Claude Code says that a process runs a session. By default that is the test's parent."""
    pid = pid or os.getppid()
    content = {"pid": pid, "sessionId": session, "entrypoint": entrypoint, "startedAt": time.time() * 1000}
    path = folder / f".claude/sessions/{pid}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def answered(folder, session="s", at=None):
    words = [{"type": "text", "text": "Both endpoints are limited.\n\nAdd the header too?"}]
    return Transcript(folder, session, at=at).user("Limit the rate.").reply("1", 5, blocks=words)


def seen(monitor, session="s"):
    view = monitor.view(False)
    thread = documents.of_thread(view.rows[session])
    return thread["state"], thread.get("open"), [(alert.kind, alert.message) for alert in view.overview.alerts]


def test_an_open_session_that_has_finished_is_done_and_open_and_calls_with_its_last_line(tmp_path):
    answered(tmp_path)
    claude_file(tmp_path, "s")
    assert seen(observe(tmp_path)) == ("done", True, [("turn", '"Add the header too?"')])


@pytest.mark.parametrize(("session", "entrypoint"), [("s", "sdk-cli"), ("another", "cli")], ids=["headless", "exited"])
def test_a_headless_run_or_a_session_without_a_process_is_only_done(tmp_path, session, entrypoint):
    answered(tmp_path)
    claude_file(tmp_path, session, entrypoint)
    assert seen(observe(tmp_path)) == ("done", None, [])


def test_a_session_that_its_process_has_left_for_another_is_no_longer_open(tmp_path):
    answered(tmp_path)
    claude_file(tmp_path, "s")
    monitor = observe(tmp_path)
    claude_file(tmp_path, "after-clear")
    Transcript(tmp_path, "after-clear").user("Something else.")
    refresh(monitor)
    assert seen(monitor) == ("done", None, [])


def test_an_open_session_stays_in_view_however_long_it_has_waited(tmp_path):
    log = answered(tmp_path, at=time.time() - 86_400)
    os.utime(log.path, (log.at, log.at))
    claude_file(tmp_path, "s")
    assert seen(observe(tmp_path, history=False))[:2] == ("done", True)


def test_the_alert_can_be_switched_off_and_the_session_still_stands_apart(tmp_path):
    answered(tmp_path)
    claude_file(tmp_path, "s")
    monitor = observe(tmp_path, config.parse('[alerts]\nturn = "off"', tmp_path))
    assert seen(monitor) == ("done", True, [])
    assert monitor.view(False).rows["s"].state_word == "your turn"


def test_an_interrupted_session_waits_for_its_user_and_calls_nobody(tmp_path):
    Transcript(tmp_path, "s").user("Limit the rate.").user("[Request interrupted by user]")
    assert seen(observe(tmp_path)) == ("killed", None, [])
    claude_file(tmp_path, "s")
    monitor = observe(tmp_path)
    assert seen(monitor) == ("done", True, [])
    row = monitor.view(False).rows["s"]
    assert (row.state_word, "no_answer" in row.verdicts) == ("your turn", False)


def test_a_session_whose_child_has_just_ended_is_about_to_be_woken(tmp_path):
    answered(tmp_path)
    claude_file(tmp_path, "s")
    # The stamps lie ahead, so that the child's end stays fresh however slow this test is.
    Transcript(tmp_path, "s", "child", at=time.time() + 60).user("Look.").reply("2", 5)
    assert seen(observe(tmp_path)) == ("done", True, [])


@pytest.mark.parametrize(("argument", "is_open"), [("resume", True), ("exec", None)])
def test_a_codex_session_is_open_unless_it_runs_headless(home, argument, is_open):
    rollout = Rollout(home.path, "s").start().finish()
    with rollout.path.open("a") as held:
        home.start(sys.executable, "-c", "import time; time.sleep(300)", argument, stdout=held)
    assert seen(observe(home.path))[:2] == ("done", is_open)


def finish_turn(world, thread, outcome="done"):
    world.tell(ev.ClientChanged, thread, 7)
    world.tell(ev.TurnStarted, thread)
    world.tell(ev.TurnEnded, thread, outcome, answer="Done.")
    world.tell(ev.UserAwaited, thread, world.now)


def test_each_turn_calls_once():
    world = World()
    world.start("s")
    new_alerts = NewAlertFilter(world.now)
    calls = []
    for _ in range(2):
        finish_turn(world, "s")
        calls.append(len(new_alerts.take(world.view())))
        for client in (None, 7):
            world.tell(ev.ClientChanged, "s", client)
            world.wait(120)
            calls.append(len(new_alerts.take(world.view())))
    assert calls == [1, 0, 0, 1, 0, 0]


def test_a_session_that_the_operator_has_killed_stays_killed_until_it_is_resumed():
    world = World()
    world.start("s")
    world.order("kill s")
    finish_turn(world, "s", "killed")
    assert world.view().rows["s"].state_word == "killed"
    world.order("resume s")
    assert world.view().rows["s"].state_word == "your turn"


def test_a_dismissal_outlasts_the_daemon_and_ends_with_the_next_turn(home):
    log = answered(home.path)
    claude_file(home.path, "s", pid=home.start("sleep", "300").pid)
    assert home.tower("wait", "s").stdout.endswith('your turn: "Add the header too?"\n')
    assert home.tower("dismiss", "s").stdout.startswith("dismissed ")
    assert (home.thread("s")["open"], home.alerts("turn")) == (True, [])
    home.tower("daemon", "stop")
    assert home.alerts("turn") == []
    log.user("Yes.").reply("2", 5)
    assert home.alerts("turn") == ['"Done."']
