"""This module makes keys that are typed in a burst act as if they had been typed slowly.

Textual routes each key as soon as it arrives, while the one before may still be in a widget's queue or wait for a host.
Without this module, the letters that are meant for a dialog could act as controls on the screen below it.
"""

import asyncio
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Protocol, runtime_checkable

from textual import events
from textual.app import App
from textual.dom import DOMNode

Typed = events.Key | events.Paste

_MAX_LOADING_WAIT_S = 5.0
"""A key waits this long for the data of its screen, and then acts on what there is."""
_LOADING_POLL_INTERVAL_S = 0.02
_CANCELLABLE_AFTER_S = 0.5
"""An Esc that comes sooner than this is taken to be meant for the screen that is being opened."""
_MAX_QUEUE_WAIT_S = 2.0
"""A widget that is removed may never reach the end of its queue."""


@runtime_checkable
class LoadsData(Protocol):
    """A LoadsData is a screen that is shown before the data on which its keys act has come."""

    def is_ready_for(self, key: str) -> bool: ...


class TypeAhead:
    """A TypeAhead is the queue of typed keys. It lets each into the app once the one before has had its effect."""

    def __init__(self, app: App[Any]) -> None:
        self._app = app
        self._waiting: deque[Typed] = deque()
        self._current: Typed | None = None
        self._feeder: asyncio.Task[None] | None = None
        self._openers: dict[asyncio.Task[Any], float] = {}
        """These tasks fetch what a new screen is to show. Each has the time at which it began."""

    def was_typed_before(self, moment: float) -> bool:
        """Says whether a key is being handled that is older than this moment on the monotonic clock."""
        return self._current is not None and self._current.time < moment

    def admit(self, event: Typed) -> bool:
        """Says whether the app may handle the event now. If it may not, the event is posted to it again later."""
        key = event.key if isinstance(event, events.Key) else ""
        if event is self._current or key == "ctrl+c":
            return True
        if key == "escape" and self._cancel_slow_openers():
            return False
        is_admitted = self._feeder is None and not self._openers and self._is_screen_ready_for(event)
        if is_admitted:
            self._current = event
        else:
            self._waiting.append(event)
        self._feeder = self._feeder or asyncio.create_task(self._feed())
        return is_admitted

    @contextmanager
    def opening(self) -> Iterator[None]:
        """Keeps keys waiting while the calling task fetches what a new screen is to show.

        The task must push that screen before it awaits anything else. If it fails, the waiting keys are dropped, since
        they were not meant for the present screen. Esc cancels it.
        """
        task = asyncio.current_task()
        assert task
        self._openers[task] = time.monotonic()
        try:
            yield
        except BaseException:
            self._waiting.clear()
            raise
        finally:
            del self._openers[task]

    def _cancel_slow_openers(self) -> bool:
        slow = [task for task, began in self._openers.items() if time.monotonic() - began >= _CANCELLABLE_AFTER_S]
        for task in slow:
            task.cancel()
        return bool(slow)

    def _is_screen_ready_for(self, event: Typed) -> bool:
        screen = self._app.screen
        if not isinstance(screen, LoadsData) or not isinstance(event, events.Key):
            return True
        return screen.is_ready_for(event.key) or time.monotonic() - event.time >= _MAX_LOADING_WAIT_S

    async def _feed(self) -> None:
        try:
            while self._app.is_running:
                await self._until_handled()
                self._current = None
                if not self._waiting:
                    return
                if self._openers:
                    await asyncio.sleep(_LOADING_POLL_INTERVAL_S)
                elif await self._until_screen_is_ready():
                    self._current = self._waiting.popleft()
                    self._app.post_message(self._current)
        finally:
            self._feeder = None

    async def _until_screen_is_ready(self) -> bool:
        """Returns False, with no key left waiting, if the screen has gone in the meantime."""
        screen = self._app.screen
        while self._waiting and not self._is_screen_ready_for(self._waiting[0]):
            await asyncio.sleep(_LOADING_POLL_INTERVAL_S)
            if not self._app.is_running or self._app.screen is not screen:
                self._waiting.clear()
        return bool(self._waiting)

    async def _until_handled(self) -> None:
        """Waits for the queues on a key's way, and again for as long as the key moves the focus."""
        await _reach_end_of_queue(self._app, timeout_s=None)
        route = None
        while self._app.is_running and route != self._route():
            route = self._route()
            # The key rises to the app, which runs its binding. That may send a message, such as Submitted, up again.
            for node in route * 2:
                await _reach_end_of_queue(node, _MAX_QUEUE_WAIT_S)

    def _route(self) -> list[DOMNode]:
        return (self._app.focused or self._app.screen).ancestors_with_self


async def _reach_end_of_queue(node: DOMNode, timeout_s: float | None) -> None:
    reached = asyncio.Event()
    if node.call_later(reached.set):
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                await reached.wait()
