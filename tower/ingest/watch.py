"""Tells which files have just changed."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from watchfiles import awatch

_RETRY = 1.0

log = logging.getLogger(__name__)


async def watch(folders: Sequence[Path], changed: Callable[[Path], None], missed: Callable[[], None]) -> None:
    """Runs until cancelled. `missed` is called whenever changes may have gone unseen, so that the caller rescans."""

    def existing() -> dict[Path, Path]:
        return {folder.resolve(): folder for folder in folders if folder.is_dir()}

    while True:
        watched, fresh = existing(), True
        try:
            if watched:
                # A short time-out is the chance to see that a runtime has made its folder since.
                options = {"step": 20, "debounce": 60, "rust_timeout": int(_RETRY * 500), "yield_on_timeout": True}
                async for changes in awatch(*watched, watch_filter=None, **options):  # type: ignore[arg-type]
                    if fresh:
                        missed()
                    fresh = False
                    for path in {Path(name) for _, name in changes}:
                        real = next((real for real in watched if path.is_relative_to(real)), None)
                        if path.is_dir():
                            # Files can appear in a new folder before it is watched.
                            for inside in path.rglob("*"):
                                changed(watched[real] / inside.relative_to(real) if real else inside)
                        else:
                            changed(watched[real] / path.relative_to(real) if real else path)
                    if existing() != watched:
                        break
                continue
        except (OSError, RuntimeError) as error:
            log.warning("cannot watch for changes, so logs are polled: %s", error)
            missed()
        await asyncio.sleep(_RETRY if watched else _RETRY / 4)
