"""This module reports which files have just changed."""

import asyncio
import logging
import os
import time
from collections.abc import Callable, Sequence
from contextlib import aclosing
from pathlib import Path

from watchfiles import awatch

from tower.folders import files_in
from tower.slices import in_slices

_RETRY_INTERVAL_S = 1.0
_COALESCE_DELAY_S = 0.075

log = logging.getLogger(__name__)


async def watch(folders: Sequence[Path], changed: Callable[[Path], None], missed: Callable[[], None]) -> None:
    """Runs until cancelled. `missed` is called whenever changes may have gone unseen, so that the caller rescans."""
    last_error = ""
    while True:
        if not _existing(folders):
            await asyncio.sleep(_RETRY_INTERVAL_S / 2)
            continue
        try:
            await _watch_until_folders_change(folders, changed, missed)
        except (OSError, RuntimeError) as error:
            if str(error) != last_error:
                last_error = str(error)
                log.warning("cannot watch for changes, so logs are polled: %s", error)
            missed()
            await asyncio.sleep(_RETRY_INTERVAL_S)


def _existing(folders: Sequence[Path]) -> dict[Path, Path]:
    """Returns the folders that exist, by their real paths, which is how some systems report a change."""
    return {folder.resolve(): folder for folder in folders if folder.is_dir()}


async def _watch_until_folders_change(
    folders: Sequence[Path], changed: Callable[[Path], None], missed: Callable[[], None]
) -> None:
    watched = _existing(folders)
    compared_at = time.monotonic()
    is_first_batch = True
    # The time-out is the chance to see that a runtime has made its folder since.
    batches = awatch(*watched, watch_filter=None, step=50, debounce=40, rust_timeout=2000, yield_on_timeout=True)
    async with aclosing(batches):
        async for changes in batches:
            if is_first_batch:
                # Only now is it certain that the watcher runs.
                is_first_batch = False
                missed()
            # Thousands of threads may have begun at once.
            files = (file for name in {name for _, name in changes} for file in _files_at(name, watched))
            await in_slices(map(changed, files))
            if changes:
                # A log that is written all the time is cheaper to read in larger pieces.
                await asyncio.sleep(_COALESCE_DELAY_S)
            if time.monotonic() - compared_at >= _RETRY_INTERVAL_S:
                if _existing(folders) != watched:
                    return
                compared_at = time.monotonic()


def _files_at(path: str, watched: dict[Path, Path]) -> list[Path]:
    """Returns the files that a change at this real path concerns, spelled the way that their runtime spells them."""
    # Files can appear in a new folder before it is watched.
    files = files_in(path) if os.path.isdir(path) else [path]
    for real, spelled in watched.items():
        # Paths are compared as text, since `relative_to` would take longer than to read the file.
        if f"{path}/".startswith(f"{real}/"):
            return [Path(f"{spelled}{file.removeprefix(str(real))}") for file in files]
    return list(map(Path, files))
