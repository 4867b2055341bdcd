"""This module runs long work on an event loop that also has hooks or keys to answer."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import suppress
from math import inf

_SHORTEST_SLICE_S = 0.0012
"""After this much work, everything else on the loop gets its turn."""
_LONGEST_SLICE_S = 0.02
_LONGEST_SLICE_BESIDE_GATE_S = 0.003
_HOOK_ANSWER_S = 0.005
"""A pause as short as this was spent on a hook. It earns no longer slice, which would delay the next hook."""
_ROUNDS_PER_HOOK = 6
"""The loop takes this many rounds to accept a connection, read it and answer."""
_NEXT_ASK_EXPECTED_S = 0.002
"""A program that has had an answer may ask again within this time."""

_longest_s = _LONGEST_SLICE_S
_program_answered_at = -inf
_paused_jobs: list[asyncio.Future[None]] = []
_sliced_s = 0.0
"""All slices so far took this long. Jobs that counted each other's slices as a busy loop would all get the longest."""


def favor_the_gate() -> None:
    """Keeps slices short in this process even while its loop is busy, since a freed slot waits for each of them."""
    global _longest_s
    _longest_s = _LONGEST_SLICE_BESIDE_GATE_S


def note_answer_to_program() -> None:
    """Lets each paused job take one step now, while the program is busy with the answer that it has just been sent.

    A program's ask starts no process, so to wait for an ordinary slice would be most of what it costs.
    """
    global _program_answered_at
    _program_answered_at = time.monotonic()
    while _paused_jobs:
        _resume(_paused_jobs.pop())


def _resume(pause: asyncio.Future[None]) -> None:
    if not pause.done():
        pause.set_result(None)


def _expects_ask() -> bool:
    return time.monotonic() - _program_answered_at < _NEXT_ASK_EXPECTED_S


def _slice_length(paused: float, bulk: bool) -> float:
    if bulk:
        return _LONGEST_SLICE_S
    shortest = 0 if _expects_ask() else _SHORTEST_SLICE_S
    return max(shortest, min(paused, _longest_s))


async def _pause() -> None:
    if not _expects_ask():
        for _ in range(_ROUNDS_PER_HOOK):
            await asyncio.sleep(0)
        return
    loop = asyncio.get_running_loop()
    pause = loop.create_future()
    _paused_jobs.append(pause)
    timeout = loop.call_later(_NEXT_ASK_EXPECTED_S, _resume, pause)
    await pause
    timeout.cancel()


async def in_slices(steps: Iterator[object], bulk: bool = False) -> None:
    """Runs the steps to their end, and lets the rest of the loop run between slices of them.

    A slice is as long as the rest of the loop has just taken, within limits, so that a busy loop does not starve the
    work. With `bulk`, every slice has the longest length: the work ends sooner, and the loop answers more slowly.
    Otherwise a slice may be a single step while a program keeps asking the gate.
    """
    global _sliced_s
    paused = 0.0
    with suppress(StopIteration):
        while True:
            began = time.monotonic()
            deadline = began + _slice_length(paused, bulk)
            try:
                next(steps)
                while time.monotonic() < deadline:
                    next(steps)
            finally:
                _sliced_s += time.monotonic() - began
            other_work_before = time.monotonic() - _sliced_s
            await _pause()
            paused = time.monotonic() - _sliced_s - other_work_before - _HOOK_ANSWER_S
