"""This module runs long work on an event loop that also has hooks or keys to answer."""

import asyncio
import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_SHORTEST_SLICE_S = 0.0012
"""After this much work, everything else on the loop gets its turn."""
_LONGEST_SLICE_S = 0.02
_HOOK_ANSWER_S = 0.005
"""A pause as short as this was spent on a hook. It earns no longer slice, which would delay the next hook."""
_ROUNDS_PER_HOOK = 6
"""The loop takes this many rounds to accept a connection, read it and answer."""


async def in_slices(steps: Iterator[object], bulk: bool = False) -> None:
    """Runs the steps to their end, and lets the rest of the loop run between slices of them.

    A slice is as long as the rest of the loop has just taken, within limits, so that a busy loop does not starve the
    work. With `bulk`, every slice has the longest length: the work ends sooner, and the loop answers more slowly.
    """
    shortest = _LONGEST_SLICE_S if bulk else _SHORTEST_SLICE_S
    paused = 0.0
    with suppress(StopIteration):
        while True:
            deadline = time.monotonic() + min(max(shortest, paused), _LONGEST_SLICE_S)
            while (now := time.monotonic()) < deadline:
                next(steps)
            for _ in range(_ROUNDS_PER_HOOK):
                await asyncio.sleep(0)
            paused = time.monotonic() - now - _HOOK_ANSWER_S


@contextmanager
def in_bulk() -> Iterator[None]:
    """Works like `gc_suspended`, but first frees the garbage that an earlier use of either left behind."""
    if gc.get_freeze_count():
        gc.unfreeze()
        gc.collect()
    with gc_suspended():
        yield


@contextmanager
def gc_suspended() -> Iterator[None]:
    """Turns the cycle collector off while many lasting objects are built, since it would walk them again and again.

    What exists at the end is never walked again, so a cycle among it is freed only by a later `in_bulk`.
    This has no effect on `in_slices`, which is told its mode by its caller.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
