"""Tells which files have just changed."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import aclosing
from pathlib import Path

from watchfiles import awatch

_RETRY = 1.0
_GATHER = 0.075

log = logging.getLogger(__name__)


async def watch(folders: Sequence[Path], changed: Callable[[Path], None], missed: Callable[[], None]) -> None:
    """Runs until cancelled. `missed` is called whenever changes may have gone unseen, so that the caller rescans."""
    complaint = ""
    while True:
        if not _existing(folders):
            await asyncio.sleep(_RETRY / 2)
            continue
        try:
            await _until_folders_change(folders, changed, missed)
        except (OSError, RuntimeError) as error:
            if str(error) != complaint:
                log.warning("cannot watch for changes, so logs are polled: %s", complaint := str(error))
            missed()
            await asyncio.sleep(_RETRY)


def _existing(folders: Sequence[Path]) -> dict[Path, Path]:
    """By real path, which is how some systems report a change."""
    return {folder.resolve(): folder for folder in folders if folder.is_dir()}


async def _until_folders_change(
    folders: Sequence[Path], changed: Callable[[Path], None], missed: Callable[[], None]
) -> None:
    watched, fresh, compared_at = _existing(folders), True, time.monotonic()
    # The time-out is the chance to see that a runtime has made its folder since.
    batches = awatch(*watched, watch_filter=None, step=50, debounce=40, rust_timeout=2000, yield_on_timeout=True)
    async with aclosing(batches):
        async for changes in batches:
            if fresh:
                missed()
            fresh = False
            for path in {Path(name) for _, name in changes}:
                real = next((real for real in watched if path.is_relative_to(real)), None)
                # Files can appear in a new folder before it is watched.
                for file in path.rglob("*") if path.is_dir() else [path]:
                    changed(watched[real] / file.relative_to(real) if real else file)
            if changes:
                # A log that is written all the time is cheaper to read in larger pieces.
                await asyncio.sleep(_GATHER)
            if time.monotonic() - compared_at >= _RETRY:
                if _existing(folders) != watched:
                    return
                compared_at = time.monotonic()
