"""This module defines the steps of a thread: its calls of a model and of tools."""

import atexit
import os
import sys
from collections.abc import Iterable, Iterator, Sequence

from tower.gate_protocol import Fields, GateAnswer
from tower.sdk import _journal
from tower.sdk._blocks import Block, Thread, current, enclosing_call
from tower.sdk._journal import StrPath
from tower.sdk._program import this_program


class _Step(Block):
    """A _Step is a request or a tool call of one thread."""

    def __init__(self, thread: Thread | None) -> None:
        self._assign(thread)

    def _assign(self, thread: Thread | None) -> None:
        self._thread = _thread_for_step(thread)
        super().__init__(self._thread._program)
        self._call = str(next(self._thread._calls))
        self._within = enclosing_call(self._thread)

    def _unopened(self) -> Iterator[Block]:
        """A step whose thread ends before the grant asks again for another thread, so that it escapes no limit."""
        if not self._thread._is_closed:
            yield from super()._unopened()
        while self._thread._is_closed and not (self._is_granted or self._thread.killed):
            self._assign(self._thread)
            yield from super()._unopened()

    def _entry(self, type: str, **fields: object) -> Fields:
        return _journal.entry(type, self._thread.id, call=self._call, **fields)

    def _report_end(self, ended: Fields, is_logged: bool) -> None:
        thread = self._thread
        del thread._steps[self]
        # The gate is told first, since another step may be waiting for the slot.
        self._program.end(ended)
        if is_logged:
            thread._write(ended)
        if thread is self._program.default_thread and not thread._steps:
            idle = thread._entry("idle")
            thread._write(idle)
            self._program.report(idle)


class Request(_Step):
    """A Request is one call of a model. `sdk.request` makes one."""

    message: str
    """Once it is open, this is what tower has to tell the thread's model, as after `tower tell`. It is mostly empty."""

    def __init__(self, model: str, provider: str, thread: Thread | None) -> None:
        super().__init__(thread)
        self.message = ""
        self._model = _journal.name(model)
        self._provider = _journal.name(provider)
        self._is_rejected = False

    def usage(
        self,
        *,
        input: int | None = 0,
        output: int | None = 0,
        cache_read: int | None = 0,
        cache_write: int | None = 0,
        model: str = "",
    ) -> None:
        """Adds tokens to its bill. `input` is without the cached ones, and `model` names the one that replied."""
        given = {"input": input, "output": output, "cache_read": cache_read, "cache_write": cache_write}
        tokens = {name: number for name, value in given.items() if (number := _journal.tokens(value))}
        if tokens:
            self._is_rejected = False
            model = _journal.name(model) or self._model
            self._thread._write(self._entry("usage", tokens=tokens, model=model, provider=self._provider))

    def rate_limited(self, message: str = "") -> None:
        """Reports that the provider refused it, as with a 429. Its `message` tells a spent quota from a rate limit."""
        self._report_failure(_journal.text(message) or "rate limited", "rate_limit")

    def _report_failure(self, words: str, trouble: str | None) -> None:
        self._is_rejected = True
        failure = self._entry("retry", text=words, trouble=trouble, model=self._model, provider=self._provider)
        self._thread._write(failure)
        self._program.report(failure)

    def _begin(self) -> Fields:
        self._thread._steps[self] = None
        return self._entry("request", model=self._model, provider=self._provider, within=self._within)

    def _start(self, answer: GateAnswer) -> None:
        self.message = "\n".join(filter(None, [self._thread._unread_message, answer.message]))
        self._thread._unread_message = ""
        self._thread._write(self._entry("request", model=self._model, provider=self._provider))

    def _end(self, error: BaseException | None) -> None:
        outcome, reason = self._outcome(error)
        if not self._is_granted and self._pending and (answer := self._pending.answer):
            # It was cancelled just as the grant came, and the daemon takes the message for delivered.
            self._thread._unread_message = "\n".join(filter(None, [self._thread._unread_message, answer.message]))
        if outcome == "failed" and self._is_granted and not self._is_rejected:
            self._report_failure(reason, None)
        ended = self._entry("request_end", outcome="failed" if self._is_rejected else outcome)
        self._report_end(ended, is_logged=self._is_granted)


class Tool(_Step):
    """A Tool is one call of a tool. `sdk.tool` makes one."""

    def __init__(self, description: Fields, thread: Thread | None) -> None:
        super().__init__(thread)
        self._description = description
        self._printed = ""
        self._exit_code: int | None = None

    def result(self, text: str = "", *, exit_code: int | None = None) -> None:
        """Sets what the transcript shows as its result. Call this before it ends."""
        self._printed = _journal.text(text)
        self._exit_code = exit_code if isinstance(exit_code, int) and abs(exit_code) < 2**32 else None

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # A kill may be what has ended the tool's command. It was sent before the signal, but may still be unread.
        if not isinstance(error, GeneratorExit):
            self._program.catch_up()
        super().__exit__(kind, error, traceback)

    def _begin(self) -> Fields:
        self._thread._steps[self] = None
        called = self._entry("tool", within=self._within, cwd=_journal.working_folder(), **self._description)
        self._thread._write(called)
        return called

    def _start(self, answer: GateAnswer) -> None:
        """The journal has had the call since it was asked for."""

    def _end(self, error: BaseException | None) -> None:
        outcome, reason = self._outcome(error)
        outcome = outcome if self._is_granted else "skipped"
        ended = self._entry("tool_end", outcome=outcome, exit_code=self._exit_code)
        self._thread._write(ended | {"printed": self._printed or reason})
        self._report_end(ended, is_logged=False)


def request(*, model: str = "", provider: str = "", thread: Thread | None = None) -> Request:
    """Makes a call of a model, by default for the current thread."""
    return Request(model, provider, thread)


def tool(
    name: str,
    *,
    command: str | Sequence[str] = "",
    reads: StrPath | Iterable[StrPath] = (),
    writes: StrPath | Iterable[StrPath] = (),
    arguments: object = None,
    thread: Thread | None = None,
) -> Tool:
    """Makes a call of a tool, by default for the current thread. `command` is the shell command that it runs.

    A file that is in both `reads` and `writes` is edited. One that is only in `writes` is replaced as a whole.
    """
    description = {
        "tool": _journal.name(name) or "tool",
        "text": _journal.command(command),
        "reads": _journal.paths(reads),
        "writes": _journal.paths(writes),
        "arguments": _journal.arguments(arguments),
    }
    return Tool(description, thread)


def _thread_for_step(given: Thread | None) -> Thread:
    """Work that has outlived its thread goes to the nearest one above it, unless that thread was killed."""
    found = given or current()
    while found and found._is_closed and not found.killed:
        found = found._parent
    if found and not found._program.is_inherited:
        return found
    program = this_program()
    with program.lock:
        if program.default_thread is None or (program.default_thread._is_closed and not program.default_thread.killed):
            name = os.path.basename(sys.argv[0]) if sys.argv and sys.argv[0] not in ("", "-", "-c") else "python"
            program.default_thread = Thread(name, "", found or program.outer_thread, "")
            atexit.register(program.default_thread.close)
        return program.default_thread
