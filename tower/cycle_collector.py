"""This module keeps Python's cycle collector from slowing work that builds many lasting objects."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_has_frozen = False


@contextmanager
def in_bulk() -> Iterator[None]:
    """Works like `gc_suspended`, but first frees the garbage that an earlier use of either left behind."""
    if _has_frozen:
        gc.unfreeze()
        gc.collect()
    with gc_suspended():
        yield


@contextmanager
def gc_suspended() -> Iterator[None]:
    """Turns the cycle collector off while many lasting objects are built, since it would walk them again and again.

    What exists at the end is never walked again, so a cycle among it is freed only by a later `in_bulk`.
    """
    global _has_frozen
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        _has_frozen = True
        gc.enable()
