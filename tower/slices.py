"""Long work on an event loop that has hooks or keys to answer."""

import asyncio
import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_SLICE = 0.005
"""Seconds of work after which everything else gets its turn."""


async def in_slices(steps: Iterator[object]) -> None:
    with suppress(StopIteration):
        while True:
            deadline = time.monotonic() + _SLICE
            while time.monotonic() < deadline:
                next(steps)
            await asyncio.sleep(0)


@contextmanager
def in_bulk() -> Iterator[None]:
    """For building millions of objects that stay. The cycle collector would walk them all, again and again."""
    gc.unfreeze()
    gc.collect()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
