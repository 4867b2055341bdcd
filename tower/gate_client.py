"""This module keeps one connection to the daemon, on which a whole program asks the gate. See `docs/protocol.md`.

It runs inside the user's program, so it imports only the standard library, never blocks a caller on the socket, and
lets every step go when anything is wrong. When no daemon answers it follows the same files as `hook_client.py`.
"""

import json
import os
import selectors
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import NamedTuple

from tower import hook_client
from tower.gate_protocol import GO, VERSION, Fields, GateAnswer, PendingAnswer, encode

_RECONNECT_INTERVAL_S = 0.5
_BATCH_FROM_ASKS = 200
"""While this many asks wait, a new one is in no hurry, and it is cheaper to send many together."""
_READ_BYTES = 1 << 16
_MAX_UNGREETED = 3
"""A daemon that hangs up this often without a greeting is of a release that does not know this protocol."""

_Key = tuple[str, str]
"""A key is the id of a thread and that of one of its calls. The thread itself has an empty call."""


class _Ask(NamedTuple):
    """An _Ask is a message that waits for its answer."""

    fields: Fields
    pending: PendingAnswer
    lasts: bool


def _key(fields: Fields) -> _Key:
    return fields["thread"], fields.get("call", "")


class GateClient:
    """A GateClient is a program's connection to the daemon. Any thread may call it, and no call blocks.

    A background thread connects and reads. It tells each new daemon what is running, and asks again what was held.
    """

    def __init__(
        self, state: str, socket_path: str, runtime: str, on_kills: Callable[[dict[str, str]], None] | None = None
    ) -> None:
        """`on_kills` may be called in any thread, with the reason for each thread that was killed."""
        self._state = state
        self._socket_path = socket_path
        self._opening = f"gate {VERSION} {runtime}\n".encode()
        self._on_kills = on_kills
        # The garbage collector may close a block, and so call this client, in a thread that holds the lock.
        self._lock = threading.RLock()
        self._numbers = count(1)
        self._waiting: dict[int, _Ask] = {}
        self._numbers_by_key: dict[_Key, int] = {}
        self._running: dict[_Key, Fields] = {}
        self._connection: socket.socket | None = None
        self._unsent = bytearray()
        self._reading = threading.RLock()
        self._unread = b""
        self._was_greeted = False
        self._silent_waits = 0
        self._wakers: tuple[socket.socket, socket.socket] | None = None
        self._is_closed = False

    def ask(self, fields: Fields, lasts: bool = True) -> PendingAnswer:
        """Asks for a step. One that `lasts` counts as running from its grant until `end` is called."""
        pending = PendingAnswer()
        with self._lock:
            if self._is_closed or not self._start():
                pending.set(GO)
                return pending
            number = next(self._numbers)
            self._waiting[number] = _Ask(fields, pending, lasts)
            self._numbers_by_key[_key(fields)] = number
            if self._connection:
                self._send(fields | {"id": number}, at_once=len(self._waiting) < _BATCH_FROM_ASKS)
            else:
                self._wake()
        return pending

    def end(self, fields: Fields) -> None:
        """Reports the end of a step or a thread, whether it was running or still waiting."""
        with self._lock:
            self._running.pop(_key(fields), None)
            withdrawn = self._waiting.pop(self._numbers_by_key.pop(_key(fields), 0), None)
            self._send(fields)
        if withdrawn:
            withdrawn.pending.set(GO)

    def report(self, fields: Fields) -> None:
        with self._lock:
            self._send(fields)

    def catch_up(self) -> None:
        """Acts on all that the daemon has sent so far, without waiting for the background thread to get its turn."""
        with suppress(Exception):
            if connection := self._connection:
                self._read(connection)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._wake()

    def close_after_fork(self) -> None:
        """Closes a child's copies of the sockets. It takes no lock, since the thread that holds one is not there."""
        for each in (self._connection, *(self._wakers or ())):
            if each:
                each.close()

    def _start(self) -> bool:
        if self._wakers is None:
            try:
                self._wakers = socket.socketpair()
                self._wakers[1].setblocking(False)
                threading.Thread(target=self._run, args=(self._wakers[0],), name="tower", daemon=True).start()
            except (OSError, RuntimeError):
                # The process is out of files or threads, or is exiting.
                self._wakers = None
        return self._wakers is not None

    def _wake(self) -> None:
        if self._wakers:
            with suppress(OSError):
                self._wakers[1].send(b" ")

    def _send(self, fields: Fields, at_once: bool = True) -> None:
        """The background thread sends whatever is not sent here."""
        if self._connection is None:
            return
        was_backed_up = bool(self._unsent)
        self._unsent += encode(fields)
        if at_once:
            self._flush(self._connection)
        if self._unsent and not was_backed_up:
            self._wake()

    def _flush(self, connection: socket.socket) -> None:
        # A broken connection shows when it is read. The flag is for programs that have switched SIGPIPE back on.
        with suppress(OSError):
            del self._unsent[: connection.send(self._unsent, getattr(socket, "MSG_NOSIGNAL", 0))]

    # The rest runs in the background thread.

    def _run(self, waker: socket.socket) -> None:
        while not self._is_closed:
            with suppress(Exception):
                self._serve_daemons(waker)
            self._answer_all(list(self._waiting))
            waker.settimeout(_RECONNECT_INTERVAL_S if self._running else None)
            with suppress(OSError):
                waker.recv(4096)
        self._answer_all(list(self._waiting))
        for each in self._wakers or ():
            each.close()

    def _serve_daemons(self, waker: socket.socket) -> None:
        """Serves one daemon after another, and returns when there is none to be had."""
        state = self._state
        ungreeted = 0
        for _ in range(1 + hook_client.MAX_RESTARTS):
            if hook_client.has_flag(state, "unresponsive") and not hook_client.has_flag(state, "armed"):
                return
            try:
                with self._connect() as connection:
                    self._serve(connection, waker)
                ungreeted = 0 if self._was_greeted else ungreeted + 1
            except TimeoutError:
                hook_client.abandon(state)
                open(f"{state}/unresponsive", "wb").close()
                return
            except OSError:
                if not (self._waiting and self._restart_daemon()):
                    return
            if self._is_closed or ungreeted == _MAX_UNGREETED:
                return
        hook_client.abandon(state)

    def _restart_daemon(self) -> bool:
        hook_client.arm_after_reboot(self._state)
        return hook_client.has_flag(self._state, "armed") and hook_client.restart_daemon(self._state, self._socket_path)

    def _connect(self) -> socket.socket:
        # After a reboot, another user could have taken the place of a socket that lies under /tmp.
        if os.stat(self._socket_path).st_uid != os.getuid():
            raise PermissionError
        connection = socket.socket(socket.AF_UNIX)
        connection.setblocking(False)
        if connection.connect_ex(self._socket_path):
            connection.close()
            raise ConnectionRefusedError
        return connection

    def _serve(self, connection: socket.socket, waker: socket.socket) -> None:
        """Returns when the daemon has hung up. It raises TimeoutError if the daemon stays silent."""
        with self._reading:
            self._unread = b""
            self._was_greeted = False
        with self._lock:
            self._connection = connection
            self._unsent = bytearray(self._opening)
            for fields in list(self._running.values()):
                self._send(fields | {"running": True})
            for number, ask in list(self._waiting.items()):
                self._send(ask.fields | {"id": number})
        try:
            self._exchange(connection, waker)
        finally:
            with self._lock:
                self._connection = None

    def _exchange(self, connection: socket.socket, waker: socket.socket) -> None:
        self._silent_waits = 0
        with selectors.DefaultSelector() as selector:
            selector.register(waker, selectors.EVENT_READ)
            selector.register(connection, selectors.EVENT_READ)
            while not self._is_closed:
                selector.modify(connection, selectors.EVENT_READ | (selectors.EVENT_WRITE if self._unsent else 0))
                ready = {key.fileobj: events for key, events in selector.select(hook_client.WAIT_S)}
                if not ready:
                    self._count_silent_wait()
                if waker in ready:
                    waker.recv(4096)
                if ready.get(connection, 0) & selectors.EVENT_WRITE:
                    with self._lock:
                        self._flush(connection)
                if ready.get(connection, 0) & selectors.EVENT_READ and not self._read(connection):
                    return

    def _read(self, connection: socket.socket) -> bool:
        """Returns False if the daemon has hung up."""
        with self._reading:
            try:
                received = connection.recv(_READ_BYTES)
            except OSError as error:
                return isinstance(error, BlockingIOError)
            self._silent_waits = 0
            *lines, self._unread = (self._unread + received).split(b"\n")
            replies = [json.loads(line.decode()) for line in lines if line]
            self._was_greeted = self._was_greeted or any("version" in reply for reply in replies)
            self._take(replies)
            return bool(received)

    def _count_silent_wait(self) -> None:
        if not self._waiting:
            self._silent_waits = 0
            return
        self._silent_waits += 1
        is_armed = hook_client.has_flag(self._state, "armed")
        if self._silent_waits >= (hook_client.MAX_WAITS_ARMED if is_armed else hook_client.MAX_WAITS_UNARMED):
            raise TimeoutError

    def _take(self, replies: list[Fields]) -> None:
        kills = {reply["thread"]: reply["killed"] for reply in replies if "thread" in reply}
        if kills and self._on_kills:
            self._on_kills(kills)
        for reply in replies:
            if "id" in reply:
                self._answer(reply["id"], GateAnswer(*(reply.get(name, "") for name in GateAnswer._fields)))

    def _answer_all(self, numbers: list[int]) -> None:
        for number in numbers:
            self._answer(number, GO)

    def _answer(self, number: int, answer: GateAnswer) -> None:
        with self._lock:
            ask = self._waiting.pop(number, None)
            if ask is None:
                return
            self._numbers_by_key.pop(_key(ask.fields), None)
            if ask.lasts and not (answer.killed or answer.refused):
                self._running[_key(ask.fields)] = ask.fields
        ask.pending.set(answer)
