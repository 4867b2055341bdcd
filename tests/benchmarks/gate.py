"""This benchmark times a hook and the pause key, both at rest and while the runaway is first being read."""

import json
import socket
import subprocess
import sys
import time

from tests.benchmarks import runaway
from tests.benchmarks.measures import p95, scratch_home, timed, until_quiet
from tests.benchmarks.screen import play
from tests.benchmarks.terminal import Terminal

CALLS = 150
PAUSES = 5
_BARE_CLIENT = """
import _socket, sys
line = _socket.socket(_socket.AF_UNIX)
line.connect(sys.argv[1])
line.sendall(sys.stdin.buffer.read())
sys.stdout.buffer.write(line.recv(100))
"""
_ECHO_SERVER = """
import socket, sys
server = socket.create_server(sys.argv[1], family=socket.AF_UNIX)
while True:
    with server.accept()[0] as line:
        line.recv(65536)
        line.sendall(b"\\n")
"""


def _payload(home):
    log = runaway.path_of(home.path, "idle")
    return json.dumps({"hook_event_name": "PreModelRequest", "session_id": "idle", "transcript_path": str(log)})


def _round_trips(home, commands):
    """Runs the commands in turn, so that all meet the same load. Each goes through a shell, as a hook does."""
    taken = [[] for _ in commands]
    payload = _payload(home).encode()
    for _ in range(CALLS):
        for times, command in zip(taken, commands, strict=True):
            began = time.perf_counter()
            subprocess.run(["sh", "-c", command], input=payload, env=home.env, capture_output=True)
            times.append(time.perf_counter() - began)
    hook, bare = map(p95, taken)
    return f"{hook:.0f} ms, {hook / bare:.2f}x a bare client"


def _is_held(home):
    """The daemon answers a call that it holds with a space."""
    with socket.socket(socket.AF_UNIX) as line:
        line.connect(str(home.state / "daemon.sock"))
        payload = _payload(home).encode()
        line.sendall(b"hook codex %d\n%s" % (len(payload), payload))
        return line.recv(1) == b" "


def _stop_and_drop_index(home):
    """The index is a folder, but in earlier releases it was a file."""
    home.tower("daemon", "stop")
    home.run("rm", "-rf", home.state / "index")


def _pause(home):
    _stop_and_drop_index(home)
    terminal = Terminal(home, home.program)
    terminal.until(r"reading \d{3,} logs")
    assert not _is_held(home)
    began = time.perf_counter()
    terminal.type("P")
    while not _is_held(home):
        time.sleep(0.002)
    taken = time.perf_counter() - began
    terminal.until(r"reading \d+ logs", lambda: None, limit=5)
    home.tower("resume", "all")
    terminal.close()
    return taken


def report(tower):
    with scratch_home(tower) as home:
        truth = runaway.write(home.path, ago=900)
        play(home, "idle", truth.root)
        home.start(sys.executable, "-c", _ECHO_SERVER, home.top / "echo")
        home.tower("attach", "codex", "--yes")
        (group,) = json.loads((home.path / ".codex/hooks.json").read_text())["hooks"]["PreModelRequest"]
        bare = f"{tower.with_name('python')} -I -S {home.write('bare.py', _BARE_CLIENT)} {home.top / 'echo'}"
        commands = group["hooks"][0]["command"], bare
        until_quiet(home.daemon())
        print(f"gate: {truth.threads} threads\n  hook round trip, p95: {_round_trips(home, commands)}")
        asked = [timed(home, home.program, "status")[0] for _ in range(CALLS // 3)]
        print(f"  tower status, p95: {p95(asked):.0f} ms")
        pauses = [_pause(home) for _ in range(PAUSES)]
        print(f"  pause key to hold in a first scan, worst of {PAUSES}: {1000 * max(pauses):.0f} ms")
        _stop_and_drop_index(home)
        runaway.add_sparse(home.path, truth.root, 50)
        home.daemon()
        print(f"  hook round trip in a first scan, p95: {_round_trips(home, commands)}")
