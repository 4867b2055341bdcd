"""The hook client and the plugin link cope with a hung daemon, a suspend, a reboot and a dead agent."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from tests.support.home import until
from tests.support.hooks import held, passes_in_silence
from tests.support.plugin_link import install_link
from tower import hook_client
from tower.paths import Paths

SHORT_WAIT_S = 0.1


def set_wait(home, seconds):
    """Changes the length of one wait in the installed clients. The numbers of waits stay as they are."""
    for path, before, after in (
        (Paths(home.env).hook_client, "\nWAIT_S = ", f"\nWAIT_S = {seconds} # "),
        (home.path / "plugin/link.mjs", "const WAIT_MS = ", f"const WAIT_MS = {seconds * 1000} // "),
    ):
        if path.exists():
            assert before in path.read_text()
            path.write_text(path.read_text().replace(before, after))


@contextmanager
def fake_daemon(home):
    """Listens in the daemon's place, as if orders stood."""
    home.tower("daemon", "stop")
    paths = Paths(home.env)
    paths.armed.touch()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.settimeout(60)
        listener.bind(str(paths.socket))
        listener.listen()
        yield listener


def test_a_hold_survives_a_suspend_that_is_longer_than_the_time_out(attached, call_gate):
    with fake_daemon(attached) as listener:
        set_wait(attached, SHORT_WAIT_S)
        call = call_gate()
        with listener.accept()[0] as connection:
            connection.recv(65536)
            connection.sendall(b" ")
            time.sleep(2 * SHORT_WAIT_S)
            os.killpg(call.pid, signal.SIGSTOP)
            time.sleep((hook_client.MAX_WAITS_ARMED + 5) * SHORT_WAIT_S)
            # The client wakes a moment before the daemon does.
            os.killpg(call.pid, signal.SIGCONT)
            time.sleep(3 * SHORT_WAIT_S)
            connection.sendall(b'{"note":"still held"}\n')
            assert call.communicate(timeout=60)[0] == b'{"note":"still held"}'


@pytest.mark.parametrize("orders_stand", [True, False])
def test_once_a_call_has_timed_out_later_ones_do_not_ask(attached, call_gate, orders_stand):
    with fake_daemon(attached) as listener:
        if not orders_stand:
            Paths(attached.env).armed.unlink()
        set_wait(attached, SHORT_WAIT_S)
        assert passes_in_silence(call_gate())
        listener.accept()[0].close()

        assert passes_in_silence(call_gate())
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_calls_go_back_to_a_daemon_that_has_recovered(attached, call_gate):
    home = attached
    home.tower("pause", "t")
    daemon = home.daemon()
    daemon.suspend()
    set_wait(home, SHORT_WAIT_S)
    assert passes_in_silence(call_gate())

    daemon.resume()

    until(lambda: home.alerts("unguarded") and not Paths(home.env).unresponsive.exists(), "the daemon to notice")
    set_wait(home, hook_client.WAIT_S)
    call = call_gate()
    home.until_state("t", "paused")
    assert call.poll() is None


def terminate_daemon(home):
    home.daemon().terminate()
    until(lambda: not home.processes(), "the daemon to exit")


def reboot(home):
    """Makes the flag that a shutdown left look as if it came from an earlier boot."""
    flag = Paths(home.env).armed_next_boot
    if flag.exists():
        variables = hook_client.read_variables(str(flag)) | {"TOWER_BOOT_ID": "earlier", "TOWER_BOOT_TIME": "0"}
        flag.write_text("\0".join(f"{name}={value}" for name, value in variables.items()))


def test_sigterm_is_a_stop_until_the_next_boot(attached, call_gate):
    home = attached
    home.tower("pause", "t")
    terminate_daemon(home)
    assert passes_in_silence(call_gate())
    assert home.processes() == []

    reboot(home)

    call = call_gate()
    home.until_state("t", "paused")
    assert call.poll() is None
    assert home.alerts("unguarded") == []


@pytest.mark.parametrize("after_sigterm", [False, True])
def test_daemon_stop_lasts_across_a_reboot(attached, call_gate, after_sigterm):
    home = attached
    home.tower("pause", "t")
    if after_sigterm:
        terminate_daemon(home)
    home.tower("daemon", "stop")
    reboot(home)
    assert passes_in_silence(call_gate())
    assert home.processes() == []


@pytest.mark.parametrize("platform", ["linux", "darwin"])
def test_a_step_of_the_clock_is_not_taken_for_a_reboot(monkeypatch, platform):
    monkeypatch.setattr(hook_client, "boot_id", lambda: "first")
    monkeypatch.setattr(sys, "platform", platform)
    variables = hook_client.boot_variables()
    assert hook_client.is_this_boot(variables)
    monkeypatch.setattr(hook_client, "boot_time", lambda: 3600.0)
    assert hook_client.is_this_boot(variables)
    monkeypatch.setattr(hook_client, "boot_id", lambda: "second")
    assert not hook_client.is_this_boot(variables)


def test_a_held_hook_hangs_up_when_its_agent_has_died(attached):
    call = held(attached)
    call.stdout.close()
    assert call.wait(60) == 0
    attached.until_state("t", "pausing")


def test_a_plugin_listens_again_when_its_socket_is_deleted(attached):
    install_link(attached)
    script = attached.write("plugin/idle.mjs", 'import "./link.mjs"\nsetInterval(() => {}, 1000)')
    agent = attached.start("node", script)
    path = Paths(attached.env).socket.with_name(f"c{agent.pid}.sock")

    def answers():
        with socket.socket(socket.AF_UNIX) as connection:
            if connection.connect_ex(str(path)):
                return False
            connection.sendall(b'{"command":"hosted"}\n')
            return json.loads(connection.makefile().readline())["runtime"] == "codex"

    until(answers, "the plugin to listen")
    path.unlink()
    until(answers, "the plugin to listen again")


def test_the_client_is_compiled_once_and_not_at_every_hook(attached):
    hooks = attached.state / "hooks"

    attached.run("sh", hooks / "codex.sh", input="{}")

    assert len(list(hooks.glob("__pycache__/hook_client.*.pyc"))) == 1


def test_the_client_still_answers_a_launcher_that_runs_it_as_a_script(attached):
    paths = Paths(attached.env)
    with fake_daemon(attached) as listener:
        script = [sys.executable, "-I", "-S", paths.hook_client, "codex", paths.state, paths.socket]
        call = attached.start(*script, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
        with listener.accept()[0] as connection:
            assert connection.recv(65536) == b"hook codex 0\n"
            connection.sendall(b"{}\n")
            assert call.communicate(timeout=60)[0] == b"{}"
