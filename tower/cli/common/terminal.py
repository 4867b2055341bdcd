"""Warnings, and the questions of an SSH login, on the terminal."""

import asyncio
import getpass
import sys
import termios
import threading
from contextlib import suppress

from tower.cli.common import consent, invocation
from tower.core.text import line


class Terminal:
    def __init__(self) -> None:
        self._one_at_a_time = asyncio.Lock()

    def warn(self, words: str) -> None:
        print(f"tower: {line(words, 1000)}", file=sys.stderr)

    async def ask(self, question: str, secret: bool) -> str | None:
        loop = asyncio.get_running_loop()
        answer: asyncio.Future[str | None] = loop.create_future()

        def read() -> None:
            text = _read(question, secret)
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(lambda: None if answer.done() else answer.set_result(text))

        async with self._one_at_a_time:
            _keep_echo()
            # Not in the loop's pool, which waits for its threads: Ctrl-C would hang until the next newline.
            threading.Thread(target=read, daemon=True).start()
            return await answer


def _keep_echo() -> None:
    """Ctrl-C in the middle of a secret would leave the terminal without it."""
    if sys.stdin.isatty():
        invocation.cleanup.callback(termios.tcsetattr, sys.stdin, termios.TCSANOW, termios.tcgetattr(sys.stdin))


def _read(question: str, secret: bool) -> str | None:
    if secret and sys.stdin.isatty():
        with suppress(EOFError):
            return getpass.getpass(f"{question} ")
        return None
    print(question, end=" " if sys.stdin.isatty() else "\n", file=sys.stderr, flush=True)
    return found.rstrip("\r\n") if (found := consent.answer()) else None
