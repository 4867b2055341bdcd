"""Long work on an event loop that has hooks or keys to answer."""

import asyncio
import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_SLICE = 0.001
"""Seconds of work after which everything else gets its turn."""
_IN_BULK = 0.05
_TURNS = 6
"""To accept a connection, read it and answer takes the loop this many rounds."""


async def in_slices(steps: Iterator[object]) -> None:
    with suppress(StopIteration):
        while True:
            deadline = time.monotonic() + (_SLICE if gc.isenabled() else _IN_BULK)
            while time.monotonic() < deadline:
                next(steps)
            for _ in range(_TURNS):
                await asyncio.sleep(0)


@contextmanager
def in_bulk() -> Iterator[None]:
    """For building millions of objects that stay. The cycle collector would walk them all, again and again."""
    if gc.get_freeze_count():
        gc.unfreeze()
        gc.collect()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
