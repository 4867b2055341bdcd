"""This module shows the operator warnings and the questions of an SSH login, on the terminal or on the open screen."""

import asyncio
import getpass
import sys
import termios
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

from tower.cli.common import consent, invocation
from tower.core.text import line


class Frontend(Protocol):
    """A Frontend is a place where the operator can be warned or asked: the plain terminal, or the screen."""

    async def ask(self, question: str, secret: bool) -> str | None: ...

    def warn(self, words: str) -> None: ...


class Operator:
    """An Operator stands for the person who typed the command.

    Hosts are created before the screen opens and outlive it, so they speak to this object and not to one frontend.
    """

    def __init__(self) -> None:
        self._frontends: list[Frontend] = [_Terminal()]

    async def ask(self, question: str, secret: bool) -> str | None:
        return await self._frontends[-1].ask(question, secret)

    def warn(self, words: str) -> None:
        self._frontends[-1].warn(words)

    @contextmanager
    def using(self, frontend: Frontend) -> Iterator[None]:
        """Sends questions and warnings to another frontend for the duration of the block."""
        self._frontends.append(frontend)
        try:
            yield
        finally:
            self._frontends.pop()


class _Terminal:
    """A _Terminal is the frontend that writes to standard error and reads from standard input."""

    def __init__(self) -> None:
        self._one_at_a_time = asyncio.Lock()

    def warn(self, words: str) -> None:
        print(f"tower: {line(words, 1000)}", file=sys.stderr)

    async def ask(self, question: str, secret: bool) -> str | None:
        loop = asyncio.get_running_loop()
        answer: asyncio.Future[str | None] = loop.create_future()

        def deliver(text: str | None) -> None:
            if not answer.done():
                answer.set_result(text)

        def read() -> None:
            text = _read(question, secret)
            # The loop may have closed while the operator was typing.
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(deliver, text)

        async with self._one_at_a_time:
            _restore_echo_at_exit()
            # The loop's own pool waits for its threads at exit, so there Ctrl-C would hang until the next newline.
            threading.Thread(target=read, daemon=True).start()
            return await answer


def _restore_echo_at_exit() -> None:
    """Saves the terminal's settings, since Ctrl-C in the middle of a password would leave its echo off."""
    if sys.stdin.isatty():
        invocation.cleanup.callback(termios.tcsetattr, sys.stdin, termios.TCSANOW, termios.tcgetattr(sys.stdin))


def _read(question: str, secret: bool) -> str | None:
    if secret and sys.stdin.isatty():
        with suppress(EOFError):
            return getpass.getpass(f"{question} ")
        return None
    print(question, end=" " if sys.stdin.isatty() else "\n", file=sys.stderr, flush=True)
    answer = consent.read_answer()
    return answer.rstrip("\r\n") if answer else None
