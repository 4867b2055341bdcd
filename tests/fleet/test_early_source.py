"""The screen's first view is asked for before the screen exists, and is delivered like any other."""

import asyncio
import weakref
from contextlib import aclosing

import pytest

from tower.core.view.types import Overview, View
from tower.fleet.early_source import EarlySource
from tower.link.client import Unreachable


class Streams:
    """Streams is a source that notes which of its streams were opened and closed."""

    def __init__(self):
        self.opened = []
        self.closed = 0
        self.was_asked = asyncio.Event()
        self.coming = asyncio.Queue()

    async def views(self, history):
        self.opened.append(history)
        self.was_asked.set()
        try:
            while (at := await self.coming.get()) is not None:
                yield View(at, {}, Overview())
            raise Unreachable("gone")
        finally:
            self.closed += 1


async def started():
    streams = Streams()
    source = EarlySource(streams)
    await asyncio.wait_for(streams.was_asked.wait(), 10)
    return streams, source


async def test_the_early_stream_loses_no_view_and_is_used_once():
    streams, source = await started()
    for at in (1, 2, 3):
        streams.coming.put_nowait(at)
    async with aclosing(source.views(False)) as views:
        assert [(await anext(views)).at for _ in range(2)] == [1, 2]
    assert (streams.opened, streams.closed) == ([False], 1)
    async with aclosing(source.views(False)) as views:
        assert (await anext(views)).at == 3
    assert (streams.opened, streams.closed) == ([False, False], 2)


async def test_the_first_view_is_freed_once_the_next_has_come():
    class Rows(dict):
        """These are rows to which a weak reference can be made."""

    made = []

    class Source:
        async def views(self, history):
            while True:
                rows = Rows()
                made.append(weakref.ref(rows))
                yield View(0, rows, Overview())

    async with aclosing(EarlySource(Source()).views(False)) as views:
        await anext(views)
        # The event loop holds the future until its present round is over.
        await asyncio.sleep(0)
        await anext(views)
        assert [rows() is None for rows in made] == [True, False]


async def test_an_early_failure_reaches_the_screen():
    streams, source = await started()
    streams.coming.put_nowait(None)
    with pytest.raises(Unreachable):
        await anext(source.views(False))


async def test_a_screen_that_closes_before_the_first_view_closes_the_stream():
    streams, source = await started()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(anext(source.views(False)), 0.01)
    assert streams.closed == 1
