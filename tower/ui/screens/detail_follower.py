"""This module fetches the detail of the thread under the live screen's cursor, as often as the host can bear."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from tower.core.errors import TowerError
from tower.core.view.types import Detail, Overview, Row
from tower.link import messages as msg
from tower.link.client import Source
from tower.ui.tree.widget import ThreadTree

_MIN_INTERVAL_S = 0.4
_MAX_INTERVAL_S = 3.0
_INTERVAL_FACTOR = 20
"""Within those bounds, the next fetch waits this many times as long as the last one took."""


class _Fetch(NamedTuple):
    """A _Fetch is a request for a thread's detail, with the row and the overview that it was made for."""

    row: Row
    overview: Overview
    task: asyncio.Task[None]


class DetailFollower:
    """A DetailFollower keeps the detail of a tree's selected thread up to date."""

    def __init__(self, tree: ThreadTree, source: Source, on_fetched: Callable[[], None]) -> None:
        self._tree = tree
        self._source = source
        self._on_fetched = on_fetched
        self._detail: Detail | None = None
        self._last_fetch: _Fetch | None = None

    def of(self, thread: str) -> Detail | None:
        """Returns the thread's detail, if that is the one at hand."""
        return self._detail if self._detail and self._detail.thread == thread else None

    def update(self) -> None:
        """Fetches the selected thread's detail if the selection or its row has changed."""
        if self._tree.branch is None:
            return
        row = self._tree.branch.row
        overview = self._tree.overview
        if last := self._last_fetch:
            if (row, overview) == (last.row, last.overview):
                return
            if last.row.id == row.id and not last.task.done():
                return
            # The cursor may have left a thread whose host is slow to answer.
            last.task.cancel()
        self._last_fetch = _Fetch(row, overview, asyncio.create_task(self._fetch(row.id)))

    def stop(self) -> None:
        if self._last_fetch:
            self._last_fetch.task.cancel()

    async def _fetch(self, thread: str) -> None:
        began = time.monotonic()
        with suppress(TowerError):
            self._detail = (await self._source.ask(msg.Describe(thread), msg.Described)).detail
        self._on_fetched()
        # A busy row changes with every view, and the parent of thousands is costly for the daemon to describe.
        interval = _INTERVAL_FACTOR * (time.monotonic() - began)
        await asyncio.sleep(min(max(_MIN_INTERVAL_S, interval), _MAX_INTERVAL_S))
        # The row may have changed in the meantime.
        self._tree.post_message(self._tree.Moved())
