"""Most of a short `tower` command's time goes to imports. This module lets the tests pay for those only once.

Run as a program, it imports tower and then forks once for each command. The child takes the command's arguments,
environment, folder and standard streams, and runs tower's own entry point to its exit.
"""

import gc
import importlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading

PRELOADED_MODULES = (
    "genai_prices.data",
    "tower.cli.attach",
    "tower.cli.control",
    "tower.cli.daemon",
    "tower.cli.export",
    "tower.cli.ls",
    "tower.cli.main",
    "tower.cli.orders",
    "tower.cli.parser.commands",
    "tower.cli.report",
    "tower.cli.review",
    "tower.config.schema",
    "tower.fleet.remote",
    "tower.fleet.router",
    "tower.host.monitor",
    "tower.runtimes.registry",
)
MAX_MESSAGE_BYTES = 1 << 16


class ForkServer:
    """A ForkServer is a test's handle on that program. It starts it on first use, and runs one command at a time."""

    def __init__(self, home):
        self._home = home
        self._lock = threading.Lock()
        self._process = None
        self._socket = None

    def _start(self):
        self._socket, far_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with far_end:
            self._process = subprocess.Popen(
                [sys.executable, "-P", __file__, str(far_end.fileno())],
                env={"HOME": str(self._home), "LANG": "C.UTF-8"},
                stdin=subprocess.DEVNULL,
                pass_fds=[far_end.fileno()],
                start_new_session=True,
            )

    def run(self, command, *, cwd, env, input, timeout):
        """Acts as `subprocess.run` does. Returns None if it is busy, so that a command never waits for another."""
        if not self._lock.acquire(blocking=False):
            return None
        request = json.dumps({"argv": command, "cwd": str(cwd), "env": env, "timeout": timeout})
        try:
            with _stream() as stdin, _stream() as stdout, _stream() as stderr:
                stdin.write(input)
                stdin.seek(0)
                status = self._exchange(request, [stdin.fileno(), stdout.fileno(), stderr.fileno()])
                if status == -signal.SIGALRM:
                    raise subprocess.TimeoutExpired(command, timeout)
                stdout.seek(0)
                stderr.seek(0)
                return subprocess.CompletedProcess(command, status, stdout.read(), stderr.read())
        finally:
            self._lock.release()

    def _exchange(self, request, streams):
        if self._process is None:
            self._start()
        try:
            socket.send_fds(self._socket, [request.encode()], streams)
            reply = self._socket.recv(MAX_MESSAGE_BYTES)
            assert reply, "the fork server has ended: see its output"
        except BaseException:
            # A reply that came later would pass for that of the next command.
            self.close()
            raise
        return int(reply)

    def close(self):
        if self._process is not None:
            self._socket.close()
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._process = None


def _stream():
    return tempfile.TemporaryFile("w+", encoding="utf-8")


def _fork_for_each_request(connection):
    """Returns only in a child, with the request that it is to carry out and its standard streams."""
    while True:
        message, streams, _, _ = socket.recv_fds(connection, MAX_MESSAGE_BYTES, 3)
        if not message:
            sys.exit()
        child = os.fork()
        if child == 0:
            return json.loads(message), streams
        for stream in streams:
            os.close(stream)
        _, status = os.waitpid(child, 0)
        connection.send(b"%d" % os.waitstatus_to_exitcode(status))


def _serve(descriptor):
    gc.disable()
    for name in PRELOADED_MODULES:
        importlib.import_module(name)
    gc.freeze()
    gc.enable()
    with socket.socket(fileno=descriptor) as connection:
        request, streams = _fork_for_each_request(connection)

    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    # The old objects remember things about the server's own streams, such as a position in a file.
    sys.stdin = os.fdopen(0, errors=sys.stdin.errors, closefd=False)
    sys.stdout = os.fdopen(1, "w", errors=sys.stdout.errors, closefd=False)
    sys.stderr = os.fdopen(2, "w", buffering=1, errors=sys.stderr.errors, closefd=False)
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    sys.argv = request["argv"]
    signal.setitimer(signal.ITIMER_REAL, request["timeout"])
    sys.modules["tower.cli.main"].main()


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
