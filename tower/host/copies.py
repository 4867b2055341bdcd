"""This module opens the copy store for a host, and turns a fault of the store into an alert."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from tower.core.errors import TowerError
from tower.host.troubles import Troubles

if TYPE_CHECKING:
    from tower.review.copy_store import CopyStore

COPIES = "copies"
"""Faults of the copy store are reported under this name."""


@asynccontextmanager
async def opened_copy_store(path: Path, cap: int, troubles: Troubles) -> AsyncIterator["CopyStore | None"]:
    """Gives None, with an alert, if the store cannot be used."""
    # Its driver takes a while to load, and `tower ls` mostly has no use for it.
    from tower.review.copy_store import open_copy_store

    async with AsyncExitStack() as stack:
        try:
            store = await stack.enter_async_context(open_copy_store(path, cap))
            await store.rulings()
        except TowerError as error:
            troubles.report(COPIES, f"no copies of written files are kept: {error}")
            store = None
        yield store
