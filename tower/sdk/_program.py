"""This module holds what all threads of one process share: the folder of their journals, and the connection."""

import os
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from tower.core.errors import TowerError
from tower.gate_protocol import GO, Fields, PendingAnswer

if TYPE_CHECKING:
    from tower.sdk._blocks import Thread

THREAD_VARIABLE = "TOWER_THREAD"


class Program:
    """A Program is this process as tower sees it. A forked child makes one of its own."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.is_inherited = False
        """It belongs to the process from which this one was forked, so nothing of it may be written or closed."""
        self.outer_thread = os.environ.get(THREAD_VARIABLE, "")
        """This thread of another process started this one."""
        self.threads: dict[str, Thread] = {}
        self.main_roots: set[Thread] = set()
        """These threads have no parent in this process, and their blocks run in its main thread."""
        self.default_thread: Thread | None = None
        self._exported = self.outer_thread
        self._folder = ""
        # These take as long to import as all the rest, and a program may never make a thread.
        from tower.gate_client import GateClient
        from tower.paths import Paths

        self._gate: GateClient | None = None
        with suppress(TowerError, OSError, RuntimeError):
            paths = Paths(os.environ)
            self._folder = f"{paths.sdk}/{int(time.time())}-{os.getpid()}"
            self._gate = GateClient(str(paths.state), str(paths.socket), "sdk", self._kill)

    def journal_path(self, thread: str) -> str:
        """Returns an empty string if there is no home to write in."""
        return self._folder and f"{self._folder}/{thread}.jsonl"

    def ask(self, fields: Fields) -> PendingAnswer:
        if self._gate:
            return self._gate.ask(fields)
        pending = PendingAnswer()
        pending.set(GO)
        return pending

    def end(self, fields: Fields) -> None:
        if self._gate:
            self._gate.end(fields)

    def report(self, fields: Fields) -> None:
        if self._gate and not self.is_inherited:
            self._gate.report(fields)

    def catch_up(self) -> None:
        if self._gate and not self.is_inherited:
            self._gate.catch_up()

    def _kill(self, reasons: dict[str, str]) -> None:
        victims = [thread for name in reasons if (thread := self.threads.get(name))]
        # A parent's cancellation spreads to its children, which must know of their own kill by then.
        news = [thread for thread in victims if thread._note_kill(reasons[thread.id])]
        for thread in news:
            thread._cancel_tasks()

    def main_thread(self) -> "Thread | None":
        """Returns the innermost thread that surrounds all that the process is doing, if there is one.

        It is the parent where the context is lost, as in a pool of threads or in a subprocess.
        """
        found = None
        with self.lock:
            candidates = self.main_roots
            while len(candidates) == 1:
                (only,) = candidates
                if found and only._runner is not found._runner:
                    break
                found = only
                candidates = only._children
        return found

    def export_main_thread(self) -> None:
        with self.lock:
            thread = self.main_thread()
            name = thread.id if thread else self.outer_thread
            if name != self._exported:
                self._exported = name
                if name:
                    os.environ[THREAD_VARIABLE] = name
                else:
                    os.environ.pop(THREAD_VARIABLE, None)

    def leave_to_parent(self) -> None:
        self.is_inherited = True
        self.lock = threading.RLock()
        if self._gate:
            self._gate.close_after_fork()


_programs: dict[tuple[str | None, str | None], Program] = {}


def this_program() -> Program:
    """There is more than one only if the process changes its HOME, as tests do."""
    return _programs.get(_home()) or _programs.setdefault(_home(), Program())


def _home() -> tuple[str | None, str | None]:
    return os.environ.get("HOME"), os.environ.get("XDG_STATE_HOME")


def _after_fork() -> None:
    for program in _programs.values():
        program.leave_to_parent()
    _programs.clear()


os.register_at_fork(after_in_child=_after_fork)
