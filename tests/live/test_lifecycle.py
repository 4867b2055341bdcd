"""These tests attach to agents that already run, and check what becomes of agents when tower goes away."""

import shutil
import signal
from contextlib import suppress

import psutil
import pytest

from tests.live.model import Join, Shell, Spawn
from tests.live.scripts import ALL, Ticking, fan_out, on
from tests.support.home import until
from tower.system.processes import LocalMachine


def two_tickers(agent):
    ticking = Ticking(agent.model)
    agent.model.scripts = {"root": fan_out("child", "sibling"), "child": ticking, "sibling": ticking}
    return ticking


def assert_silent(agent, ticking, name):
    before = len(agent.model.requests(name))
    ticking.outlast("sibling", 8)
    assert len(agent.model.requests(name)) == before


@on("CodexInServer", "Claude", "OpenCode2")
def test_an_attach_reaches_a_swarm_that_is_already_running(agent, home):
    ticking = two_tickers(agent)
    agent.launch()
    child = agent.id("child")
    assert not home.until_state(child, "running")["controllable"]
    assert "can only watch" in home.tower("pause", child, check=False).stderr

    home.tower("attach", "--yes")
    home.tower("pause", child)

    assert home.until_state(child, "paused")["controllable"]
    assert_silent(agent, ticking, "child")


@on("CodexInServer")
def test_a_child_of_a_turn_that_began_before_the_attach_gets_hooks_too(agent, home):
    ticking, first = Ticking(agent.model), Ticking(agent.model)

    def root():
        yield from first()
        yield [Spawn("child"), Spawn("sibling")]
        yield Join(["child", "sibling"])

    agent.model.scripts = {"root": root, "child": ticking, "sibling": ticking}
    agent.launch()
    first.outlast("root", 2)
    home.tower("attach", "--yes")
    first.over.set()

    home.tower("pause", agent.id("child"))

    home.until_state(agent.id("child"), "paused")
    assert_silent(agent, ticking, "child")


@on("CodexInServer")
def test_a_thread_in_the_app_server_is_killed_without_any_hook(agent, home):
    ticking = two_tickers(agent)
    agent.launch()
    ticking.outlast("child", 2)

    home.tower("kill", agent.id("child"), "--yes")

    assert home.thread(agent.id("child"))["state"] == "killed"
    assert_silent(agent, ticking, "child")


@on("Codex")
def test_a_swarm_that_can_only_be_watched_is_frozen_thawed_and_ended_whole(agent, home):
    ticking = two_tickers(agent)
    process = agent.launch()
    child = agent.id("child")
    home.tower("attach", "--yes")
    refused = home.tower("pause", child, check=False)
    assert (refused.returncode, "restart Codex" in refused.stderr) == (1, True)

    assert agent.id("root") in home.tower("process", "freeze", child, "--yes").stdout
    assert home.thread(agent.id("sibling"))["reason"] == "its whole process is frozen"
    assert any(found.status() == "stopped" and found.name() == "codex" for found in home.processes())
    home.tower("process", "thaw", child)
    ticking.outlast("sibling")
    home.tower("process", "end", child, "--yes")

    process.wait(30)
    home.until_state(child, "lost", "killed")


@on(*ALL)
def test_threads_of_a_process_that_died_are_lost(agent, home):
    two_tickers(agent)
    agent.launch()
    home.until_state(agent.id("child"), "running")
    home.until_state(agent.id("root"), "waiting")

    for process in home.processes():
        # A hook or a command may end by itself in the meantime.
        with suppress(psutil.NoSuchProcess):
            process.kill()

    home.until_state(agent.id("child"), "lost")


@pytest.mark.shared_gate
@on(*ALL)
def test_stopping_the_daemon_releases_every_hold_and_it_stays_stopped(agent, home):
    ticking = two_tickers(agent)
    home.tower("attach", "--yes")
    process = agent.launch()
    home.tower("pause", agent.id("child"))
    home.until_state(agent.id("child"), "paused")

    home.tower("daemon", "stop")

    ticking.outlast("child")
    assert not (home.state / "daemon.sock").exists()
    home.tower("daemon", "start")
    home.until_state(agent.id("child"), "paused")
    home.tower("daemon", "stop")
    ticking.over.set()
    assert process.wait(60) == 0
    assert agent.model.finished == {"root", "child", "sibling"}


@on("OpenCode", "OpenCode2", "Dsh", "Copilot")
def test_a_plugin_and_the_daemon_listen_again_when_their_sockets_are_deleted(agent, home):
    ticking = two_tickers(agent)
    home.tower("attach", "--yes")
    agent.launch()
    child = agent.id("child")
    home.tower("pause", child)
    home.until_state(child, "paused")
    before = len(agent.model.requests("child"))
    sockets = list(home.state.glob("*.sock"))
    assert len(sockets) > 1

    for path in sockets:
        path.unlink()

    until(lambda: all(LocalMachine().socket_owner(path) for path in sockets), "every socket to be back")
    ticking.outlast("sibling")
    assert len(agent.model.requests("child")) == before
    assert "1 of 1" in home.tower("kill", child, "--yes").stdout


@pytest.mark.shared_gate
@on(*ALL)
def test_a_pause_outlives_a_crash_of_the_daemon(agent, home):
    ticking = two_tickers(agent)
    home.tower("attach", "--yes")
    agent.launch()
    home.tower("pause", agent.id("child"))
    home.until_state(agent.id("child"), "paused")
    before, crashed = len(agent.model.requests("child")), home.daemon()

    crashed.send_signal(signal.SIGKILL)

    ticking.outlast("sibling", 8)
    assert len(agent.model.requests("child")) == before
    assert home.tower("daemon", "start").stdout.startswith("daemon already running")
    home.tower("resume", agent.id("child"))
    ticking.outlast("child", 2)


@pytest.mark.shared_gate
@on(*ALL)
@pytest.mark.parametrize("gone", ["daemon", "program", "everything"])
def test_agents_run_as_before_without_tower(agent, home, gone):
    def child():
        yield [Shell("echo worked > proof")]

    agent.model.scripts = {"root": fan_out("child"), "child": child}
    home.tower("attach", "--yes")
    home.tower("pause", "all")
    if gone == "daemon":
        home.tower("daemon", "stop")
    else:
        home.daemon().kill()
        launcher = home.state / "hooks" / f"{agent.name}.sh"
        shutil.rmtree(launcher.with_suffix(""), ignore_errors=True)
        (home.state / "hooks/hook_client.py").unlink()
    if gone == "everything":
        shutil.rmtree(home.state)

    assert agent.launch().wait(60) == 0

    assert agent.model.finished == {"root", "child"}
    assert (home.project / "proof").read_text() == "worked\n"
    logs = "".join(path.read_text() for path in home.path.glob(".claude/projects/**/*.jsonl"))
    assert "hook_non_blocking_error" not in logs
    assert "Failed" not in (home.top / "output").read_text()


@pytest.mark.shared_gate
@on(*ALL, "CodexInServer")
def test_detach_frees_a_paused_swarm_and_gives_the_files_back(agent, home):
    ticking = two_tickers(agent)
    settings = home.path / agent.settings
    before = settings.read_bytes()
    home.tower("attach", "--yes")
    agent.launch()
    home.tower("pause", agent.id("child"))
    home.until_state(agent.id("child"), "paused")

    home.tower("detach")

    ticking.outlast("child")
    assert settings.read_bytes() == before
    assert not (home.path / ".codex/hooks.json").exists()


@on(*ALL)
def test_doctor_finds_the_version_and_sees_hooks_fire(agent, home):
    home.env["PATH"] = f"{agent.program.parent}:{home.env['PATH']}"

    def section():
        return " ".join(home.tower("doctor").stdout.partition(f"({agent.name})\n")[2].partition("\n\n")[0].split())

    assert f"run `tower attach {agent.name}`" in section()
    home.tower("attach", agent.name, "--yes")
    assert "none has fired" in section()
    assert agent.launch().wait(120) == 0
    assert all(words in section() for words in ("); tested", "installed and firing"))
