"""What an agent runs at each hook: `python -I -S hook_client.py RUNTIME STATE_FOLDER SOCKET`.

It passes the payload to the daemon, waits, and prints the answer. It runs at every step of every thread, so it
imports nothing of tower and as little as it can of anything else. It always exits 0: a status of 2 would mean "deny".
"""

import _socket
import posix
import sys

PATIENCE = 30.0
"""Seconds without a sign of the daemon after which an agent that an order may cover is let go."""
BRIEF = 5.0
"""The same, while no order stands."""


def is_armed(state: str) -> bool:
    """The daemon keeps this file for as long as orders stand, and removes it when it is stopped on purpose."""
    try:
        open(f"{state}/armed", "rb").close()
    except OSError:
        return False
    return True


def ask(path: str, request: bytes, patience: float) -> bytes:
    """While it holds a thread the daemon sends a space now and then. The answer ends with a line break."""
    connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    try:
        # After a reboot, another user could have taken the place of a socket that lies under /tmp.
        if posix.stat(path).st_uid != posix.getuid():
            raise PermissionError
        connection.settimeout(patience)
        connection.connect(path)
        connection.sendall(request)
        answer = b""
        while not answer.endswith(b"\n"):
            if not (more := connection.recv(65536)):
                raise ConnectionResetError
            answer = answer + more if answer else more.lstrip(b" ")
            connection.settimeout(PATIENCE)
        return answer.strip()
    finally:
        connection.close()


def revive(state: str, path: str, deadline: float) -> bool:
    """Starts the daemon again after a crash. Hundreds of hooks may find it gone at once, so one does the work."""
    import fcntl
    import subprocess
    import time

    with open(f"{state}/revive.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        probe = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
        serving = probe.connect_ex(path) == 0
        probe.close()
        if serving or not is_armed(state):
            return True
        with open(f"{state}/armed", "rb") as armed:
            environment = dict(entry.split(b"=", 1) for entry in armed.read().split(b"\0") if entry)
        # The agent reads this hook's output until it closes, and its environment holds keys: the daemon gets neither.
        null = subprocess.DEVNULL
        command = [sys.executable, "-P", "-m", "tower", "daemon", "start"]
        starter = subprocess.Popen(
            command, env=environment, cwd="/", stdin=null, stdout=null, stderr=null, start_new_session=True
        )
        try:
            return starter.wait(max(0.0, deadline - time.monotonic())) == 0
        except subprocess.TimeoutExpired:
            return False


def abandon(state: str) -> None:
    """Later hooks pass at once, and the next daemon tells the operator."""
    import os

    os.utime(f"{state}/armed")
    os.replace(f"{state}/armed", f"{state}/abandoned")


def answer(runtime: str, state: str, path: str, payload: bytes) -> bytes:
    request = b"hook %s %d\n%s" % (runtime.encode(), len(payload), payload)
    failures = 0
    while True:
        try:
            return ask(path, request, PATIENCE if is_armed(state) else BRIEF)
        except OSError as error:
            if not is_armed(state):
                return b""
            import time

            # A daemon that dies again and again on this very call must not keep the agent for ever.
            failures += 1
            if isinstance(error, TimeoutError) or failures > 20 or not revive(state, path, time.monotonic() + PATIENCE):
                abandon(state)
                return b""


if __name__ == "__main__":
    try:
        sys.stdout.buffer.write(answer(sys.argv[1], sys.argv[2], sys.argv[3], sys.stdin.buffer.read()))
    except Exception:
        sys.exit(0)
