"""This module defines threads, and what they share with their steps: each is a block that the gate must grant."""

import os
import sys
import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import count
from typing import TYPE_CHECKING, Any, Literal, Self

from tower.gate_protocol import VERSION, Fields, GateAnswer, PendingAnswer
from tower.sdk import _journal
from tower.sdk._journal import ThreadJournal
from tower.sdk._program import THREAD_VARIABLE, Program, this_program

if TYPE_CHECKING:
    from asyncio import Task

_innermost: "ContextVar[Block | None]" = ContextVar("tower.sdk", default=None)


class Killed(Exception):
    """Killed is raised in a thread that the operator has killed. Its text has the reason, for the parent."""


class Refused(Exception):
    """Refused is raised for a child or a tool call that an order does not allow. The thread that asked may go on."""


class Block(ABC):
    """A Block is something that a thread begins with the gate's consent, and later ends. It is used once."""

    _thread: "Thread"
    _call = ""
    """This is the id of a step within its thread."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._pending: PendingAnswer | None = None
        self._is_granted = False
        self._is_closed = False
        self._outer: Block | None = None
        self._task: Task[Any] | None = None

    def open(self) -> Self:
        """Waits for the gate, and may raise Killed or Refused. Unlike `with`, it leaves the context alone."""
        with self._closing_on_failure():
            if self._thread.killed:
                raise Killed(self._thread._kill_reason)
            for block in self._unopened():
                block._take(block._ask_once().wait())
        return self

    async def aopen(self) -> Self:
        """Works like `open`, but lets other tasks run while it waits."""
        with self._closing_on_failure():
            if self._thread.killed:
                import asyncio

                # A loop that retries on any exception must not keep the other tasks from running.
                await asyncio.sleep(0)
                raise Killed(self._thread._kill_reason)
            for block in self._unopened():
                block._take(await block._ask_once().wait_async())
        return self

    def close(self, error: BaseException | None = None) -> None:
        """Ends it, as failed or cancelled if there is an error. It never blocks or raises, and may be called again."""
        with self._program.lock:
            if not (self._is_closed or self._program.is_inherited):
                self._is_closed = True
                if self._pending:
                    self._end(error)

    def __enter__(self) -> Self:
        self.open()
        self._enter()
        return self

    async def __aenter__(self) -> Self:
        await self.aopen()
        self._enter()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        _innermost.set(self._outer)
        self._thread._release_task(self._task)
        killed = self._thread._kill_in_place_of(error, self._task, again=self is not self._thread)
        self.close(error)
        if killed:
            raise killed from error

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)

    def _enter(self) -> None:
        self._outer = _innermost.get()
        _innermost.set(self)
        self._task = self._thread._watch_task()

    def _stop_watching_task(self) -> None:
        """Keeps a kill from cancelling the task that entered the block. The block stays open, and stays current."""
        self._thread._release_task(self._task)
        self._task = None

    @contextmanager
    def _closing_on_failure(self) -> Iterator[None]:
        if self._is_closed and not self._thread.killed:
            raise RuntimeError(f"this {type(self).__name__} has ended: make a new one")
        try:
            yield
        except BaseException as error:
            killed = self._thread._kill_in_place_of(error, _current_task(), again=True)
            self.close(error)
            if killed:
                raise killed from error
            raise

    def _unopened(self) -> "Iterator[Block]":
        """Yields the threads above this block that have not been opened, outermost first, and then the block."""
        blocks: list[Block] = [self]
        above = self._thread._parent if self is self._thread else self._thread
        while above and not (above._is_granted or above._is_closed):
            blocks.append(above)
            above = above._parent
        return reversed(blocks)

    def _ask_once(self) -> PendingAnswer:
        with self._program.lock:
            if self._pending is None:
                self._pending = self._program.ask(self._begin())
            return self._pending

    def _take(self, answer: GateAnswer) -> None:
        if answer.killed and self._thread._note_kill(answer.killed):
            self._thread._cancel_tasks()
        if self._thread.killed or answer.refused:
            error = Killed(self._thread._kill_reason) if self._thread.killed else Refused(answer.refused)
            self.close(error)
            raise error
        with self._program.lock:
            if not (self._is_granted or self._is_closed):
                self._is_granted = True
                self._start(answer)

    @abstractmethod
    def _begin(self) -> Fields:
        """Returns the message that asks the gate."""

    @abstractmethod
    def _start(self, answer: GateAnswer) -> None:
        """Notes the grant."""

    @abstractmethod
    def _end(self, error: BaseException | None) -> None:
        """Reports the end, whether the block was granted or not."""

    def _outcome(self, error: BaseException | None) -> tuple[str, str]:
        """Returns how the block ended, and why."""
        if self._thread.killed:
            return "killed", self._thread._kill_reason
        if error is None or (isinstance(error, SystemExit) and not error.code):
            return "done", ""
        if isinstance(error, Refused) and not self._is_granted:
            return "skipped", str(error)
        if isinstance(error, Exception | SystemExit | BaseExceptionGroup):
            return "failed", _describe(error)
        return "killed", "interrupted" if isinstance(error, KeyboardInterrupt) else "cancelled"


class Thread(Block):
    """A Thread is one agent. `sdk.thread` makes one. If it is never opened, its first step or child opens it."""

    id: str
    """This is its id in tower's commands."""
    name: str
    model: str
    """Once it is open, this is the model that `tower model` has chosen for it, or else an empty string."""

    def __init__(self, name: str, task: str, parent: "Thread | str", within: str) -> None:
        self._parent = parent if isinstance(parent, Thread) and not parent._program.is_inherited else None
        super().__init__(self._parent._program if self._parent else this_program())
        self.id = os.urandom(8).hex()
        self.name = _journal.name(name)
        self.model = ""
        self._thread = self
        header = self._entry(
            "thread",
            version=VERSION,
            label=self.name,
            parent=parent.id if isinstance(parent, Thread) else _journal.name(parent),
            within=within,
            text=_journal.text(task),
            cwd=_journal.working_folder(),
        )
        self._journal = ThreadJournal(self._program.journal_path(self.id), header)
        self._calls = count(1)
        self._steps: dict[Block, None] = {}
        self._children: set[Thread] = set()
        self._runner: object = None
        """This is the task, or else the thread of the operating system, that runs its block."""
        self._unread_message = ""
        self._kill_reason = ""
        self._has_raised_kill = False
        self._tasks: Counter[Task[Any]] = Counter()
        """These tasks are inside one of its blocks, so a kill cancels them."""
        self._cancelled_tasks: set[Task[Any]] = set()
        self._told_tasks: set[Task[Any]] = set()

    @property
    def killed(self) -> bool:
        """Says whether the operator has killed it. Code that blocks for long can look here, and stop early."""
        return bool(self._kill_reason)

    def log(self, text: str, kind: Literal["said", "prompt", "thought", "note"] = "said") -> None:
        """Adds to its transcript. What it said last is its answer."""
        self._write(self._entry("text", kind=_journal.name(kind), text=_journal.text(text)))

    @contextmanager
    def use(self) -> Iterator[Self]:
        """Makes it the current thread, and lets a kill cancel the running task. It neither opens nor closes it."""
        outer = _innermost.get()
        # An open step of this thread stays current, so that it lends its slot to what is begun inside.
        if not enclosing_call(self):
            _innermost.set(self)
        task = self._watch_task()
        try:
            if self.killed:
                raise Killed(self._kill_reason)
            yield self
        except BaseException as error:
            if killed := self._kill_in_place_of(error, task, again=False):
                raise killed from error
            raise
        else:
            if killed := self._kill_in_place_of(None, task, again=False):
                raise killed
        finally:
            _innermost.set(outer)
            self._release_task(task)

    def _enter(self) -> None:
        super()._enter()
        self._runner = self._task or threading.current_thread()
        if threading.current_thread() is threading.main_thread():
            with self._program.lock:
                if self._parent is None:
                    self._program.main_roots.add(self)
                self._program.export_main_thread()

    def _entry(self, type: str, **fields: object) -> Fields:
        return _journal.entry(type, self.id, **fields)

    def _write(self, entry: Fields) -> None:
        with self._program.lock:
            if not (self._program.is_inherited or self._journal.write(entry)):
                self._program.report(entry | {"unlogged": True})

    def _begin(self) -> Fields:
        self._program.threads[self.id] = self
        if self._parent:
            self._parent._children.add(self)
        return self._journal.header | {"log": self._journal.path}

    def _start(self, answer: GateAnswer) -> None:
        self.model = answer.model
        self._write(self._entry("start"))

    def _end(self, error: BaseException | None) -> None:
        for step in list(self._steps):
            step.close(error)
        outcome, reason = self._outcome(error)
        ended = self._entry("end", outcome=outcome, text=reason)
        self._write(ended)
        self._program.end(ended)
        del self._program.threads[self.id]
        self._program.main_roots.discard(self)
        if self._parent:
            self._parent._children.discard(self)
        self._program.export_main_thread()

    # A kill cancels the tasks that are inside the thread's blocks. The innermost block turns that into Killed.

    def _watch_task(self) -> "Task[Any] | None":
        if task := _current_task():
            with self._program.lock:
                self._tasks[task] += 1
            if self.killed:
                self._cancel_tasks()
        return task

    def _release_task(self, task: "Task[Any] | None") -> None:
        if task:
            with self._program.lock:
                self._tasks[task] -= 1
                if not self._tasks[task]:
                    del self._tasks[task]

    def _note_kill(self, reason: str) -> bool:
        """Returns True the first time. The daemon repeats a kill until the thread has ended."""
        with self._program.lock:
            is_news = not self._kill_reason
            self._kill_reason = self._kill_reason or reason
            return is_news

    def _cancel_tasks(self) -> None:
        with self._program.lock:
            tasks = list(self._tasks)
        for task in tasks:
            with suppress(RuntimeError):
                task.get_loop().call_soon_threadsafe(self._cancel, task)

    def _cancel(self, task: "Task[Any]") -> None:
        """Each task is interrupted once, so that its own clean-up can run."""
        if task in self._tasks and task not in self._told_tasks:
            self._told_tasks.add(task)
            self._cancelled_tasks.add(task)
            task.cancel()

    def _kill_in_place_of(self, error: BaseException | None, task: "Task[Any] | None", again: bool) -> Killed | None:
        """Returns what a block must raise as it ends. Without `again`, a Killed that was caught is not repeated."""
        if not self.killed:
            return None
        if task:
            self._told_tasks.add(task)
            if task in self._cancelled_tasks:
                self._cancelled_tasks.remove(task)
                task.uncancel()
        was_caught = error is None and self._has_raised_kill and not again
        self._has_raised_kill = True
        if was_caught or isinstance(error, Killed | KeyboardInterrupt | SystemExit | GeneratorExit):
            return None
        return Killed(self._kill_reason)


def thread(name: str, *, task: str = "", parent: Thread | str | None = None) -> Thread:
    """Makes an agent. `task` is its first prompt. `parent` may be an id, and is by default the current thread."""
    above = parent or current() or this_program().outer_thread
    return Thread(name, task, above, enclosing_call(above))


def current() -> Thread | None:
    """Returns the thread whose block the caller is in."""
    if block := _innermost.get():
        return block._thread
    return None if threading.current_thread() is threading.main_thread() else this_program().main_thread()


def environ() -> dict[str, str]:
    """Returns the environment for a subprocess whose threads are to be children of the current one."""
    parent = current()
    return {**os.environ, THREAD_VARIABLE: parent.id} if parent else dict(os.environ)


def enclosing_call(thread: Thread | str) -> str:
    block = _innermost.get()
    return block._call if block and block._thread is thread and not block._is_closed else ""


def _current_task() -> "Task[Any] | None":
    if "asyncio" not in sys.modules:
        return None
    import asyncio

    try:
        return asyncio.current_task()
    except RuntimeError:
        return None


def _describe(error: BaseException) -> str:
    """The status is included because tower tells a rate limit by it."""
    words = ": ".join(filter(None, [type(error).__name__, _journal.text(error, 4000)]))
    status = getattr(error, "status_code", None) or getattr(error.__cause__, "status_code", None)
    return f"{words} (HTTP {status})" if isinstance(status, int) and str(status) not in words else words
