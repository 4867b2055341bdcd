"""Every tower and every agent that a test starts lives in a scratch HOME, which this module provides."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

TOWER = Path(sys.executable).with_name("tower")
TIMEOUT_S = 60
MIN_POLL_INTERVAL_S = 0.03
MAX_POLL_INTERVAL_S = 0.4
STARTUP_VARIABLES = ("PYTHON", "LANG", "LC_", "TZ", "NO_COLOR")
"""Variables that begin so are read while Python starts or imports, so a fork would not heed a change to them."""


def until(condition, what="", limit=TIMEOUT_S):
    """Polls the condition and returns its first true value. After `limit` seconds it fails, and names `what`."""
    deadline = time.monotonic() + limit
    while True:
        began = time.monotonic()
        if value := condition():
            return value
        now = time.monotonic()
        assert now < deadline, f"gave up waiting for {what() if callable(what) else what or condition}"
        # A condition that runs a command rests as long as it took, which leaves the core to what it waits for.
        time.sleep(min(max(now - began, MIN_POLL_INTERVAL_S), MAX_POLL_INTERVAL_S))


def free_port():
    """Returns a loopback port that nothing listens on at this moment."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def missing(what):
    """Skips a test that lacks a tool. CI installs every tool, so there the test fails instead."""
    if os.environ.get("CI"):
        pytest.fail(what)
    pytest.skip(what)


class Home:
    """A Home is a scratch HOME with a clean environment, and stands for one machine.

    It runs commands in its project folder, and ends what they leave behind when it is closed.
    """

    def __init__(self, name="home", program=TOWER, fork_server=None):
        self.program = program
        self._fork_server = fork_server
        # The path is short, because tmux and the agents put Unix sockets below it.
        self.top = Path(tempfile.mkdtemp(prefix="tw", dir="/tmp")).resolve()
        self.path = self.top / name
        self.project = self.path / "shop"
        self.state = self.path / ".local/state/tower"
        self.project.mkdir(parents=True)
        (self.top / "tmp").mkdir()
        tools = dict.fromkeys(
            str(Path(found).parent) for tool in ("git", "node", "tmux") if (found := shutil.which(tool))
        )
        self.env = {
            "HOME": str(self.path),
            "PATH": os.pathsep.join([str(program.parent), "/usr/bin", "/bin", *tools]),
            "TMPDIR": str(self.top / "tmp"),
            "TMUX_TMPDIR": str(self.top),
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        self._usual_env = dict(self.env)
        self._children = []

    def run(self, *command, check=True, **options):
        """Runs a command to its end. Unless `check` is false, the command must succeed."""
        words = [str(word) for word in command]
        defaults = {"cwd": self.project, "env": self.env, "input": "", "timeout": TIMEOUT_S}
        done = None
        if self._can_fork(words, options):
            done = self._fork_server.run(words, **defaults | options)
        if done is None:
            done = subprocess.run(words, capture_output=True, text=True, **defaults | options)
        assert not check or done.returncode == 0, f"{command} exited {done.returncode}: {done.stdout}{done.stderr}"
        return done

    def _can_fork(self, words, options):
        """Tells whether a command can run in a fork. One whose way of starting might matter gets a new interpreter."""
        if self._fork_server is None or words[0] != str(TOWER):
            return False
        changed = {name for name, _ in self.env.items() ^ self._usual_env.items()}
        if any(name.startswith(STARTUP_VARIABLES) for name in changed):
            return False
        return options.keys() <= {"cwd", "input", "timeout"}

    def start(self, *command, **options):
        """Starts a command in the background. By default its output goes to a file that a failed test prints."""
        with open(self.top / "output", "ab") as output:
            defaults = {
                "cwd": self.project,
                "env": self.env,
                "stdin": subprocess.DEVNULL,
                "stdout": output,
                "stderr": output,
            }
            child = subprocess.Popen([str(word) for word in command], start_new_session=True, **defaults | options)
        self._children.append(child)
        return child

    def tower(self, *arguments, **options):
        return self.run(self.program, *arguments, **options)

    def unique(self, name):
        """Returns a thread id for a process's environment, where the towers of other tests can see it too."""
        return f"{name}-{self.top.name.encode().hex()}"

    def ls(self, *flags):
        return json.loads(self.tower("ls", "--json", *flags).stdout)

    def thread(self, id):
        """Returns the thread's entry in `tower ls`. The state of one that is not listed is None."""
        return next((thread for thread in self.ls()["threads"] if thread["id"] == id), {"state": None})

    def review(self, target):
        return json.loads(self.tower("review", target, "--json").stdout)

    def alerts(self, kind):
        return [alert["message"] for alert in self.ls()["alerts"] if alert["kind"] == kind]

    def until_state(self, id, *states):
        def reached():
            thread = self.thread(id)
            return thread if thread["state"] in states else None

        return until(reached, lambda: f"{states}, but it is {self.thread(id)}")

    def daemon(self):
        """Returns the daemon's process, and starts one if none is running."""
        return psutil.Process(int(self.tower("daemon", "start").stdout.split()[-1]))

    def git(self, *arguments):
        return self.run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *arguments)

    def write(self, name, content):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def processes(self, *arguments, below=""):
        """Returns the processes that were started from this home, which are known by their HOME.

        If arguments are given, it returns only those with exactly this command line.
        """
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                ours = (
                    process.environ().get("HOME", "").startswith(f"{self.top}/{below}") and process.pid != os.getpid()
                )
                if ours and process.status() != "zombie" and (not arguments or process.cmdline() == list(arguments)):
                    found.append(process)
        return found

    def close(self):
        # A held hook would otherwise start the daemon again.
        # Unlike `rglob`, a walk passes over a folder that a running agent removes meanwhile.
        for folder, _, names in os.walk(self.top):
            if "armed" in names:
                Path(folder, "armed").unlink(missing_ok=True)

        def all_gone():
            for process in (left := self.processes()):
                with suppress(psutil.Error):
                    process.kill()
            return not left

        until(all_gone, "the test's processes to end")
        for child in self._children:
            with child:
                child.kill()
        shutil.rmtree(self.top, ignore_errors=True)
