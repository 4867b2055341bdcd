"""This module shows a progress bar on standard error while logs are read for the first time."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_DELAY_S = 0.2
"""A reading that is over sooner than this shows no bar."""
_REDRAW_INTERVAL_S = 0.1


class ReadingBar:
    """A ReadingBar is drawn only on a terminal, and is erased when the reading is done."""

    def __init__(self, counts_bytes: bool = True) -> None:
        self._counts_bytes = counts_bytes
        self._progress: Progress | None = None
        self._draw_at = time.monotonic() + _DELAY_S

    def show(self, done: int, total: int) -> None:
        if done >= total:
            self.close()
        elif time.monotonic() >= self._draw_at:
            self._draw_at = time.monotonic() + _REDRAW_INTERVAL_S
            if not sys.stderr.isatty():
                return
            self._progress = self._progress or _start(self._counts_bytes)
            self._progress.update(self._progress.task_ids[0], completed=done, total=total, visible=True, refresh=True)

    def close(self) -> None:
        if self._progress:
            self._progress.stop()
            self._progress = None


def _start(counts_bytes: bool) -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TaskProgressColumn

    # With `auto_refresh` Rich would start a thread, and a process that has one cannot fork its workers.
    progress = Progress(
        "Reading logs", BarColumn(), TaskProgressColumn(), DownloadColumn() if counts_bytes else "",
        console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False,
    )  # fmt: skip
    progress.add_task("", total=None, visible=False)
    progress.start()
    return progress


@contextmanager
def reading(counts_bytes: bool = True) -> Iterator[Callable[[int, int], None]]:
    """Gives the function that a reading calls with the bytes that are done and their total."""
    bar = ReadingBar(counts_bytes)
    try:
        yield bar.show
    finally:
        bar.close()
