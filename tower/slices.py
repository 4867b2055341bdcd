"""Long work on an event loop that has hooks or keys to answer."""

import asyncio
import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_SLICE = 0.0012
"""Seconds of work after which everything else gets its turn."""
_IN_BULK = 0.02
_SHORT = 0.005
"""A wait as short as this was for a hook, and the next one should not pay for it."""
_TURNS = 6
"""To accept a connection, read it and answer takes the loop this many rounds."""


async def in_slices(steps: Iterator[object]) -> None:
    """It gets as much time as the rest of the loop has just taken, so that a busy loop does not starve it."""
    waited = 0.0
    with suppress(StopIteration):
        while True:
            deadline = time.monotonic() + (min(max(_SLICE, waited), _IN_BULK) if gc.isenabled() else _IN_BULK)
            while (now := time.monotonic()) < deadline:
                next(steps)
            for _ in range(_TURNS):
                await asyncio.sleep(0)
            waited = time.monotonic() - now - _SHORT


@contextmanager
def in_bulk() -> Iterator[None]:
    """For building millions of objects that stay. The cycle collector would walk them all, again and again."""
    if gc.get_freeze_count():
        gc.unfreeze()
        gc.collect()
    with unwalked():
        yield


@contextmanager
def unwalked() -> Iterator[None]:
    """What exists at the end is never walked again, so a cycle among it is only freed by a later `in_bulk`."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
