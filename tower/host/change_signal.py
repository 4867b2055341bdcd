"""This module wakes the tasks that follow a host when anything about it has changed."""

import asyncio


class ChangeSignal:
    """A ChangeSignal is a set of events, one for each subscriber, that are all set together."""

    def __init__(self) -> None:
        self._subscribers: set[asyncio.Event] = set()

    def subscribe(self) -> asyncio.Event:
        """Returns an event that is set at each change. The subscriber clears it."""
        event = asyncio.Event()
        self._subscribers.add(event)
        return event

    def unsubscribe(self, event: asyncio.Event) -> None:
        self._subscribers.discard(event)

    def notify(self) -> None:
        for event in self._subscribers:
            event.set()
