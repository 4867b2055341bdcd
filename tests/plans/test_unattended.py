"""A run goes on, or ends cleanly, while nobody is watching."""

import json
import signal
from contextlib import suppress

import psutil
import pytest

from tests.support.home import until
from tests.support.plans import fake_agent, on_branch, plan, prompts, reasons, run, text_on_branch
from tests.support.tmux import Pane
from tower.system import signals

WAIT = "touch ~/started; until test -e ~/go; do sleep 0.05; done"


def has(home, name):
    return (home.path / name).exists()


@pytest.mark.parametrize("command", ["tower run {} --detach; sleep 300", "nohup tower run {}"])
def test_a_run_outlives_its_terminal(shop, command):
    path = plan(shop, a=f"{WAIT}; touch a", b={"command": "touch b", "needs": "a"})
    Pane(shop, "run", ["bash", "-c", command.format(path)])
    until(lambda: has(shop, "started"))
    shop.run("tmux", "kill-server")
    until(lambda: not shop.processes("sleep", "300"))
    shop.write("go", "")
    until(lambda: "b" in on_branch(shop), "the second task")


def test_a_detached_run_that_cannot_start_says_so_at_once(shop):
    refused = shop.tower("run", plan(shop, a="true"), "--detach", "--only", "b", check=False)
    assert (refused.returncode, "the plan has no task 'b'" in refused.stderr) == (1, True)


def test_after_a_crash_an_agent_goes_on_from_its_work_and_finished_work_is_not_done_again(shop):
    fake_agent(shop, "codex", f"echo step >> agent; {WAIT}")
    verify = "touch ~/verifying; until test -e ~/go; do sleep 0.05; done"
    path = plan(
        shop, a={"agent": "codex", "prompt": "Port it."}, b={"command": "echo ran >> ~/runs; touch b", "verify": verify}
    )
    running = shop.start("tower", "run", path)
    until(lambda: has(shop, "started") and has(shop, "verifying"))
    running.kill()
    running.wait()
    for process in shop.processes():
        with suppress(psutil.NoSuchProcess):
            process.kill()
    shop.write("go", "")
    assert (run(shop, path)[0], text_on_branch(shop, "agent")) == (0, "step\nstep\n")
    assert ((shop.path / "runs").read_text(), "go on from there" in prompts(shop)[1]) == ("ran\n", True)


def test_a_shell_never_runs_its_next_command_whichever_process_is_signalled_first(home):
    shells = [home.start("sh", "-c", "sleep 301; touch ~/after") for _ in range(20)]
    until(lambda: len(home.processes("sleep", "301")) == len(shells))
    assert signals.end([*home.processes("sleep", "301"), *(psutil.Process(shell.pid) for shell in shells)]) == []
    assert ({shell.wait() for shell in shells}, has(home, "after")) == ({-signal.SIGTERM}, False)


def test_a_command_is_ended_at_its_timeout_and_tried_again(shop):
    path = plan(shop, a={"command": "echo try >> ~/runs; sleep 301", "timeout": "1 sec", "retries": 1})
    assert reasons(run(shop, path)[2])["a"].startswith("timed out: ")
    assert shop.processes() == []
    assert json.loads(shop.tower("report", path, "--json").stdout)["tasks"][0]["attempts"] == 2


def test_a_rate_limit_uses_up_no_retry_and_a_spent_quota_turns_to_the_fallback(shop):
    limited = "touch ~/once; echo 'ERROR: 429 Too Many Requests'; exit 1"
    fake_agent(shop, "codex", f"test -e ~/once || {{ {limited}; }}; echo 'You exceeded your current quota'; exit 1")
    fake_agent(shop, "claude", 'echo "$@" > arguments')
    path = plan(shop, a={"agent": "codex", "prompt": "x", "fallback_agent": "Claude Code", "fallback_model": "haiku"})
    assert (run(shop, path)[0], len(prompts(shop))) == (0, 3)
    assert "--model haiku" in text_on_branch(shop, "arguments")
    assert json.loads(shop.tower("report", path, "--json").stdout)["tasks"][0]["attempts"] == 1


def test_an_eager_task_does_not_wait_for_a_slow_stranger(shop):
    tasks = {"slow": WAIT, "quick": "touch quick", "next": {"command": "cp quick next; touch ~/go", "needs": "quick"}}
    status, _, _ = run(shop, plan(shop, 'schedule = "eager"\nwave_size = 2', **tasks))
    assert (status, on_branch(shop)) == (0, ["README", "next", "quick"])


def test_a_standing_order_starts_the_daemon_and_a_command_says_that_it_cannot_be_held(shop):
    path = plan(shop, a=WAIT)
    shop.tower("pause", "all")
    shop.tower("daemon", "stop")
    running = shop.start("tower", "run", path)

    def row():
        return next((thread for thread in shop.ls()["threads"] if thread["label"] == "a"), {"state": None})

    until(lambda: row()["state"] == "paused", shop.ls)
    assert not has(shop, "started")
    shop.tower("resume", "all")
    until(lambda: has(shop, "started"))
    assert "cannot be held" in shop.tower("pause", "all").stdout
    assert (row()["state"], row()["reason"].startswith("cannot be held")) == ("pausing", True)
    shop.tower("resume", "all")
    shop.write("go", "")
    assert running.wait(60) == 0


def test_a_run_refuses_an_agent_that_a_rule_could_not_reach(shop):
    fake_agent(shop, "codex", "true")
    shop.write(".config/tower/config.toml", 'rules = "throttle all 2"')
    refused = shop.tower("run", plan(shop, a={"agent": "codex", "prompt": "x"}), check=False)
    assert ("until you run `tower attach codex`" in refused.stderr, has(shop, "prompts")) == (True, False)


def test_a_failed_task_and_the_end_of_the_plan_notify_and_a_retry_does_not(shop):
    shop.write(".config/tower/config.toml", "[notify.commands]\nall = 'cat >> alerts'")
    flaky = {"command": "test -e tried || { touch tried; false; }", "retries": 1}
    run(shop, plan(shop, flaky=flaky, broken="echo no such table; false", later={"command": "true", "needs": "broken"}))
    until(lambda: has(shop, "alerts") and "plan_ended" in (shop.path / "alerts").read_text())
    alerts = [json.loads(text) for text in (shop.path / "alerts").read_text().splitlines()]
    assert [(alert["kind"], alert["message"]) for alert in alerts] == [
        ("task_failed", "its command exited 1: no such table"),
        ("plan_ended", "the plan has ended; not done: broken, later"),
    ]
    assert {thread["label"]: thread["state"] for thread in shop.ls()["threads"]}["later"] == "skipped"
