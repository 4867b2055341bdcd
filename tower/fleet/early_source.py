"""This module lets the daemon make the first view while the screen is still loading."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from tower.core.view.types import View
from tower.link import messages as msg
from tower.link.client import R, Source


class EarlySource:
    """An EarlySource is a Source that opens its first stream of recent views at once. It needs a running event loop."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._stream = source.views(False)
        self._first_view: asyncio.Future[View | None] | None = asyncio.ensure_future(anext(self._stream, None))

    def views(self, history: bool) -> AsyncGenerator[View, None]:
        if history or self._first_view is None:
            return self._source.views(history)
        first_view = self._first_view
        self._first_view = None
        return self._early_views(first_view)

    async def _early_views(self, first_view: asyncio.Future[View | None]) -> AsyncGenerator[View, None]:
        async with aclosing(self._stream):
            view = await first_view
            # The future would keep every row of the first view in memory for as long as the screen is open.
            del first_view
            if view:
                yield view
            async for view in self._stream:
                yield view

    async def ask(self, request: msg.Request, expected: type[R]) -> R:
        return await self._source.ask(request, expected)
