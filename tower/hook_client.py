"""An agent runs this module's `main` at each hook, under `python -I -S`.

It passes the payload to the daemon, waits, and prints the answer. It runs at every step of every thread, so it imports
nothing of tower and as little as it can of anything else. It always exits 0, because a status of 2 would mean "deny".

These files in the state folder say what to do when the daemon does not answer. `link.mjs` follows them too.

- `armed` exists while orders stand. It holds the environment with which a hook restarts a crashed daemon.
- `armed-next-boot` is left by a daemon that got SIGTERM. In any later boot, a hook renames it to `armed`.
- `abandoned` is what a hook renames `armed` to when it gives up. The next daemon tells the operator.
- `unresponsive` is left by a hook that timed out, so that later hooks do not wait. A working daemon removes it.
- `interpreter` names the Python of the installation of tower that was used last.
- `revive.lock` is held by whoever is starting, replacing or stopping the daemon.
"""

import _socket
import posix
import sys
import time

WAIT_S = 1.0
"""Time-outs are counts of waits of this length. A suspend then costs one wait, however long it lasts."""
MAX_WAITS_ARMED = 30
"""A hook gives up after this many waits without a sign of the daemon, if an order may cover its agent."""
MAX_WAITS_UNARMED = 5
"""A hook gives up after this many waits if no order stands."""
MAX_RESTARTS = 20
"""A daemon that dies again and again on one call must not keep the agent for ever."""


class AgentGoneError(Exception):
    """An AgentGoneError means that nothing reads this hook's output any more."""


class HookConnection:
    """A HookConnection is one hook call on the daemon's socket. It raises TimeoutError if the daemon stays silent."""

    def __init__(self, max_waits: int) -> None:
        self._socket = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
        self._socket.settimeout(WAIT_S)
        self._waits_left = max_waits

    def ask(self, path: str, request: bytes) -> bytes:
        try:
            self._connect(path)
            self._send(request)
            return self._receive()
        finally:
            self._socket.close()

    def _connect(self, path: str) -> None:
        while True:
            try:
                self._socket.connect(path)
                return
            except BlockingIOError:
                # The daemon's queue of new connections is full.
                time.sleep(WAIT_S)
                self._count_wait()

    def _send(self, request: bytes) -> None:
        unsent = memoryview(request)
        while unsent:
            try:
                unsent = unsent[self._socket.send(unsent) :]
            except TimeoutError:
                self._count_wait()

    def _receive(self) -> bytes:
        """While it holds a thread, the daemon sends a space as a heartbeat. The answer ends with a line break."""
        answer = b""
        while not answer.endswith(b"\n"):
            try:
                received = self._socket.recv(65536)
            except TimeoutError:
                self._count_wait()
                continue
            if not received:
                raise ConnectionResetError
            answer = (answer + received).lstrip(b" ")
            self._waits_left = MAX_WAITS_ARMED
        return answer.strip()

    def _count_wait(self) -> None:
        if is_agent_gone():
            raise AgentGoneError
        self._waits_left -= 1
        if self._waits_left == 0:
            raise TimeoutError


def is_agent_gone() -> bool:
    """Tells whether the other end of standard output was closed. An agent that is killed does not end its hooks."""
    import select

    poller = select.poll()
    poller.register(sys.stdout, select.POLLOUT)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in poller.poll(0))


def has_flag(state: str, name: str) -> bool:
    return posix.access(f"{state}/{name}", posix.F_OK)


def read_text(path: str) -> str:
    with open(path, "rb") as file:
        return file.read().decode(sys.getfilesystemencoding(), "surrogateescape")


def read_variables(path: str) -> dict[str, str]:
    return dict(entry.split("=", 1) for entry in read_text(path).split("\0") if entry)


def boot_id() -> str:
    """Returns the random id that the kernel chose at boot."""
    if sys.platform == "linux":
        return read_text("/proc/sys/kernel/random/boot_id").strip()
    import ctypes

    value = ctypes.create_string_buffer(64)
    size = ctypes.c_size_t(len(value))
    if ctypes.CDLL(None).sysctlbyname(b"kern.bootsessionuuid", value, ctypes.byref(size), None, ctypes.c_size_t(0)):
        raise OSError("the kernel has no boot id")
    return value.value.decode()


def boot_time() -> float:
    return time.time() - time.clock_gettime(time.CLOCK_MONOTONIC)


def boot_variables() -> dict[str, str]:
    """Returns the entries of `armed-next-boot` that identify this boot."""
    return {"TOWER_BOOT_ID": boot_id(), "TOWER_BOOT_TIME": str(boot_time())}


def is_this_boot(variables: dict[str, str]) -> bool:
    # On macOS the id takes a slow import. An unchanged boot time settles the matter, but a changed one does not,
    # since the clock may have been set.
    if sys.platform != "linux" and abs(float(variables["TOWER_BOOT_TIME"]) - boot_time()) < 1:
        return True
    return variables["TOWER_BOOT_ID"] == boot_id()


def arm_after_reboot(state: str) -> None:
    """Lets the orders hold again if the daemon was stopped by a shutdown."""
    flag = f"{state}/armed-next-boot"
    try:
        if not is_this_boot(read_variables(flag)):
            posix.rename(flag, f"{state}/armed")
    except FileNotFoundError:
        # There was no shutdown, or another hook has just renamed the file.
        return


def is_listening(path: str) -> bool:
    probe = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    try:
        probe.settimeout(WAIT_S)
        return probe.connect_ex(path) == 0
    finally:
        probe.close()


def restart_daemon(state: str, path: str) -> bool:
    """Returns False if no daemon can be started. Hundreds of hooks may find it gone at once, so one does the work."""
    import fcntl

    with open(f"{state}/revive.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if is_listening(path) or not has_flag(state, "armed"):
            return True
        environment = read_variables(f"{state}/armed")
        # Tower may have been upgraded into another environment while this hook waited.
        pythons = [read_text(f"{state}/interpreter")] if has_flag(state, "interpreter") else []
        if sys.executable not in pythons:
            pythons.append(sys.executable)
        for python in pythons:
            if run_daemon_start(python, environment) or is_listening(path):
                return True
        # This happens under the lock, so that the hooks that wait for it do not each try again.
        abandon(state)
        return False


def run_daemon_start(python: str, environment: dict[str, str]) -> bool:
    import subprocess

    # The agent reads this hook's output until it closes, and its environment holds keys. The daemon gets neither.
    null = subprocess.DEVNULL
    command = [python, "-P", "-m", "tower", "daemon", "start"]
    try:
        starter = subprocess.Popen(
            command, env=environment, cwd="/", stdin=null, stdout=null, stderr=null, start_new_session=True
        )
    except (OSError, ValueError):
        return False
    for _ in range(MAX_WAITS_ARMED):
        try:
            return starter.wait(WAIT_S) == 0
        except subprocess.TimeoutExpired:
            continue
    return False


def abandon(state: str) -> None:
    """Keeps later hooks from starting a daemon, and records the time for the next daemon's alert."""
    if has_flag(state, "armed"):
        posix.utime(f"{state}/armed")
        posix.rename(f"{state}/armed", f"{state}/abandoned")


def ask_daemon(state: str, path: str, request: bytes) -> bytes:
    # After a reboot, another user could have taken the place of a socket that lies under /tmp.
    if posix.stat(path).st_uid != posix.getuid():
        raise PermissionError
    if has_flag(state, "armed"):
        return HookConnection(MAX_WAITS_ARMED).ask(path, request)
    if has_flag(state, "unresponsive"):
        return b""
    return HookConnection(MAX_WAITS_UNARMED).ask(path, request)


def answer(runtime: str, state: str, path: str, payload: bytes) -> bytes:
    """Returns what the hook is to print. An empty answer lets the agent go on."""
    request = b"hook %s %d\n%s" % (runtime.encode(), len(payload), payload)
    for _ in range(1 + MAX_RESTARTS):
        try:
            return ask_daemon(state, path, request)
        except TimeoutError:
            abandon(state)
            open(f"{state}/unresponsive", "wb").close()
            return b""
        except OSError:
            arm_after_reboot(state)
            if not has_flag(state, "armed") or not restart_daemon(state, path):
                return b""
    abandon(state)
    return b""


def main(runtime: str, state: str, path: str) -> None:
    try:
        sys.stdout.buffer.write(answer(runtime, state, path, sys.stdin.buffer.read()))
        sys.stdout.buffer.flush()
    finally:
        # This hides any failure from the agent, and skips the interpreter's clean-up, which the agent would wait for.
        posix._exit(0)


# The launchers of earlier releases run this file as a script.
if __name__ == "__main__":
    main(*sys.argv[1:])
