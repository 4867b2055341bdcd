"""This module makes keys that are typed in a burst act as if they had been typed slowly.

Textual routes each key as soon as it arrives, while the one before may still be in a widget's queue or wait for a host.
Without this module, the letters that are meant for a dialog could act as controls on the screen below it.
"""

import asyncio
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, Protocol, runtime_checkable

from textual import events
from textual.app import App
from textual.dom import DOMNode
from textual.screen import Screen

Typed = events.Key | events.Paste

_MAX_LOADING_WAIT_S = 5.0
"""A key waits this long for the data of its screen, and then acts on what there is."""
_LOADING_POLL_INTERVAL_S = 0.02
_CANCELLABLE_AFTER_S = 0.5
"""An Esc that comes sooner than this is taken to be meant for the screen that is being opened."""
_MAX_QUEUE_WAIT_S = 2.0
"""A widget that is removed may never reach the end of its queue."""


@runtime_checkable
class LoadingScreen(Protocol):
    """A LoadingScreen is a screen that is shown before the data on which its keys act has come."""

    def is_ready_for(self, key: str) -> bool: ...


class _Opener(NamedTuple):
    """An _Opener is a task that fetches what a new screen is to show, with the screen from which it was started."""

    task: asyncio.Task[Any]
    began: float
    screen: Screen[Any]


class TypeAhead:
    """A TypeAhead is the queue of typed keys. It lets each into the app once the one before has had its effect."""

    def __init__(self, app: App[Any]) -> None:
        self._app = app
        self._waiting: deque[Typed] = deque()
        self._admitted: list[Typed] = []
        """These are being handled: one key, or a run of letters for a text field."""
        self._feeder: asyncio.Task[None] | None = None
        self._openers: list[_Opener] = []

    def was_typed_before(self, moment: float) -> bool:
        """Says whether a key is being handled that is older than this moment on the monotonic clock."""
        return any(event.time < moment for event in self._admitted)

    def admit(self, event: Typed) -> bool:
        """Says whether the app may handle the event now. If it may not, the event is posted to it again later."""
        key = event.key if isinstance(event, events.Key) else ""
        if event in self._admitted or key == "ctrl+c":
            return True
        if key == "escape" and self._cancel_slow_openers():
            return False
        is_admitted = self._feeder is None and not self._openers_in_front() and self._is_screen_ready_for(event)
        if is_admitted:
            self._admitted = [event]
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
        opener = _Opener(task, time.monotonic(), self._app.screen)
        self._openers.append(opener)
        try:
            yield
        except BaseException:
            self._waiting.clear()
            raise
        finally:
            self._openers.remove(opener)

    def _openers_in_front(self) -> list[_Opener]:
        """A dialog that comes up meanwhile gets its keys, since it may ask for the password that a fetch needs."""
        return [opener for opener in self._openers if opener.screen is self._app.screen]

    def _cancel_slow_openers(self) -> bool:
        slow = [each for each in self._openers_in_front() if time.monotonic() - each.began >= _CANCELLABLE_AFTER_S]
        for opener in slow:
            opener.task.cancel()
        return bool(slow)

    def _is_screen_ready_for(self, event: Typed) -> bool:
        screen = self._app.screen
        if not isinstance(screen, LoadingScreen) or not isinstance(event, events.Key):
            return True
        return screen.is_ready_for(event.key) or time.monotonic() - event.time >= _MAX_LOADING_WAIT_S

    async def _feed(self) -> None:
        try:
            while self._app.is_running:
                await self._until_handled()
                self._admitted = []
                if not self._waiting:
                    return
                if self._openers_in_front():
                    await asyncio.sleep(_LOADING_POLL_INTERVAL_S)
                elif await self._until_screen_is_ready():
                    self._admit_next()
        finally:
            self._feeder = None

    def _admit_next(self) -> None:
        """A text field keeps its letters in order by itself, so they go in together and cost a single frame."""
        self._admitted = [self._waiting.popleft()]
        if self._is_letter_for_field(self._admitted[0]):
            while self._waiting and self._is_letter_for_field(self._waiting[0]):
                self._admitted.append(self._waiting.popleft())
        for event in self._admitted:
            self._app.post_message(event)

    def _is_letter_for_field(self, event: Typed) -> bool:
        focused = self._app.focused
        if focused is None or not isinstance(event, events.Key):
            return False
        return event.is_printable and focused.check_consume_key(event.key, event.character)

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
