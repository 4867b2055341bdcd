"""This module defines what a program sends to the gate, and what it gets back. See `docs/protocol.md`.

It runs inside the user's program, so it imports only the standard library.
"""

import json
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

VERSION = 2
"""This is the version of the journal and of the messages. Version 1 had only the journals of plans."""

_ENCODER = json.JSONEncoder(separators=(",", ":"))

Fields = dict[str, Any]


def encode(fields: Fields) -> bytes:
    return _ENCODER.encode(fields).encode() + b"\n"


class GateAnswer(NamedTuple):
    """A GateAnswer is the gate's decision on one step. With neither reason, the step may go."""

    killed: str = ""
    refused: str = ""
    message: str = ""
    model: str = ""


GO = GateAnswer()


class PendingAnswer:
    """A PendingAnswer is a decision that may be still to come. Any number of threads and tasks can wait for it."""

    def __init__(self) -> None:
        self.answer: GateAnswer | None = None
        self._lock = threading.RLock()
        self._callbacks: list[Callable[[], object]] = []

    def set(self, answer: GateAnswer) -> None:
        with self._lock:
            self.answer = self.answer or answer
            callbacks, self._callbacks = self._callbacks, []
        for callback in callbacks:
            # The event loop of a task that waited may have been closed.
            with suppress(RuntimeError):
                callback()

    def _must_wait(self, callback: Callable[[], object]) -> bool:
        with self._lock:
            if self.answer is None:
                self._callbacks.append(callback)
            return self.answer is None

    def wait(self) -> GateAnswer:
        unanswered = threading.Lock()
        unanswered.acquire()
        if self._must_wait(unanswered.release):
            unanswered.acquire()
        return self.answer or GO

    async def wait_async(self) -> GateAnswer:
        # A program that has only threads should not pay for this import.
        import asyncio

        loop = asyncio.get_running_loop()
        arrived = loop.create_future()

        def wake() -> None:
            if not arrived.cancelled():
                arrived.set_result(None)

        if self._must_wait(lambda: loop.call_soon_threadsafe(wake)):
            await arrived
        return self.answer or GO
