"""Most of a short `tower` command's time goes to imports. This module lets the tests pay for those only once.

Run as a program, it imports tower and then forks once for each command, and for each daemon that such a command
starts. The child takes the arguments, environment, folder and standard streams that a new interpreter would have had,
and runs tower's own entry point to its exit. It needs Linux.
"""

import atexit
import ctypes
import functools
import gc
import importlib
import json
import os
import pkgutil
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

NOT_PRELOADED = ("tower.demo", "tower.sdk", "tower.ui", "tower.cli.screen", "tower.link.ssh.native")
"""Few forked commands need these, and every fork pays for each page of memory that the server has."""

PRELOADED_LIBRARIES = (
    "anyio._backends._asyncio",
    "anyio.to_thread",
    "git",
    "websockets.asyncio.client",
)
MAX_MESSAGE_BYTES = 1 << 16
ROOM_BYTES = 4096
"""The server has this much room for a child's command line, and as much for its environment."""


class ForkServer:
    """A ForkServer is a test's handle on that program. It starts it on first use."""

    def __init__(self, home):
        self._home = home
        # An abstract address has no file, and so no limit on the length of the folder's name.
        self._address = f"\0tower-tests-{os.urandom(16).hex()}"
        self._starting = threading.Lock()
        self._process = None

    def _start(self):
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            listener.bind(self._address)
            listener.listen()
            room = " " * ROOM_BYTES
            self._process = subprocess.Popen(
                [sys.executable, "-P", __file__, str(listener.fileno()), room],
                env={"HOME": str(self._home), "LANG": "C.UTF-8", "PATH": os.environ["PATH"], "ROOM": room},
                stdin=subprocess.DEVNULL,
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )

    def run(self, command, *, cwd, env, input, timeout):
        """Acts as `subprocess.run` does. Returns None if the command line or the environment is too long."""
        if len(json.dumps([command, env])) > ROOM_BYTES:
            return None
        with self._starting:
            if self._process is None:
                self._start()
        with _stream() as stdin, _stream() as stdout, _stream() as stderr:
            stdin.write(input)
            stdin.seek(0)
            status = Fork(self._address, command, cwd, env, [stdin, stdout, stderr], timeout).wait()
            if status == -signal.SIGALRM:
                raise subprocess.TimeoutExpired(command, timeout)
            stdout.seek(0)
            stderr.seek(0)
            return subprocess.CompletedProcess(command, status, stdout.read(), stderr.read())

    def close(self):
        if self._process is not None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()


class Fork:
    """A Fork is one child of the server, with the part of the interface of `Popen` that tower uses."""

    def __init__(self, address, command, cwd, env, streams, timeout=0):
        self.returncode = None
        self._connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._connection.connect(address)
        request = json.dumps({"argv": command, "cwd": str(cwd), "env": env, "timeout": timeout})
        socket.send_fds(self._connection, [request.encode()], [stream.fileno() for stream in streams])

    def wait(self, flags=0):
        if self.returncode is None:
            reply = self._connection.recv(MAX_MESSAGE_BYTES, flags)
            self._connection.close()
            assert reply, "the fork server has ended: see its output"
            self.returncode = int(reply)
        return self.returncode

    def poll(self):
        try:
            return self.wait(socket.MSG_DONTWAIT)
        except BlockingIOError:
            return None


def _stream():
    return tempfile.TemporaryFile("w+", encoding="utf-8")


def _import_all_in(package):
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        if not (module.name.endswith("__main__") or module.name.startswith(NOT_PRELOADED)):
            imported = importlib.import_module(module.name)
            if module.ispkg:
                _import_all_in(imported)


def _import_tower():
    gc.disable()
    for name in PRELOADED_LIBRARIES:
        importlib.import_module(name)
    _import_all_in(importlib.import_module("tower"))
    sys.modules["tower.ingest.price_list"].find("gpt-5.5", None)
    # Typer would otherwise build its parser from the commands' signatures in every child.
    typer = sys.modules["typer.main"]
    typer.get_command = functools.cache(typer.get_command)
    typer.get_command(sys.modules["tower.cli.parser.commands"].app)
    gc.freeze()
    gc.enable()


def _fork_daemons_too(address):
    def start(command, *, env, cwd, stdout, stderr, **_):
        with open(os.devnull) as stdin:
            return Fork(address, command, cwd, env, [stdin, stdout, stderr])

    sys.modules["tower.daemon.spawn"].subprocess = SimpleNamespace(Popen=start, DEVNULL=subprocess.DEVNULL)


def _fork_for_each_request(listener):
    """Returns only in a child, with the request that it is to carry out and its standard streams.

    A process between the server and the child waits for it and reports its status, so that children can overlap.
    """
    from tower.system.processes import is_same_user

    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        with listener.accept()[0] as connection:
            if not is_same_user(connection) or os.fork():
                continue
            listener.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            message, streams, _, _ = socket.recv_fds(connection, MAX_MESSAGE_BYTES, 3)
            child = os.fork()
            if child == 0:
                return json.loads(message), streams
            _, status = os.waitpid(child, 0)
            # Nobody waits for a daemon once the command that started it has ended.
            with suppress(OSError):
                connection.send(b"%d" % os.waitstatus_to_exitcode(status))
            os._exit(0)


def _show_to_other_processes(arguments, environment):
    """Overwrites what Linux shows as this process's command line and environment, by which tower and the tests know it.

    Neither area can shrink. Slashes in front of the program's path fill the first without changing its meaning.
    """
    fields = Path("/proc/self/stat").read_text().rpartition(")")[2].split()
    arguments_start, arguments_end, variables_start, variables_end = map(int, fields[45:49])
    command_line = b"".join(os.fsencode(word) + b"\0" for word in arguments)
    variables = b"".join(os.fsencode(f"{name}={value}") + b"\0" for name, value in environment.items())
    command_line = command_line.rjust(arguments_end - arguments_start, b"/")
    variables = variables.ljust(variables_end - variables_start, b"\0")
    ctypes.memmove(arguments_start, command_line, len(command_line))
    ctypes.memmove(variables_start, variables, len(variables))


def _become(request, streams):
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    # The old objects remember things about the server's own streams, such as a position in a file.
    sys.stdin = os.fdopen(0, errors=sys.stdin.errors, closefd=False)
    sys.stdout = os.fdopen(1, "w", errors=sys.stdout.errors, closefd=False)
    sys.stderr = os.fdopen(2, "w", buffering=1, errors=sys.stderr.errors, closefd=False)
    os.setsid()
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    _show_to_other_processes(request["argv"], request["env"])
    sys.argv = request["argv"]
    signal.setitimer(signal.ITIMER_REAL, request["timeout"])


def _exit_without_freeing_modules(code):
    """Does what Python does at its exit, up to the last step. That would copy nearly every page of the server."""
    if not isinstance(code, int | None):
        print(code, file=sys.stderr)
        code = 1
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code or 0)


def _serve(descriptor):
    listener = socket.socket(fileno=descriptor)
    _import_tower()
    _fork_daemons_too(listener.getsockname())
    _become(*_fork_for_each_request(listener))
    try:
        if sys.argv[-2:] == ["-m", "tower.daemon"]:
            runpy.run_module("tower.daemon", run_name="__main__")
        else:
            sys.modules["tower.cli.main"].main()
    except SystemExit as exiting:
        _exit_without_freeing_modules(exiting.code)
    _exit_without_freeing_modules(0)


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
