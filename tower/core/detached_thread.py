"""This module builds a thread from events outside any tree, for code that needs to read one log by itself."""

from collections.abc import Iterable

from tower.core import events as ev
from tower.core import thread_writer
from tower.core.thread import Thread


class DetachedThread:
    """A DetachedThread owns a new thread that is in no tree, so its events cannot disturb a host's model."""

    def __init__(self, name: str, born: float) -> None:
        self.thread = Thread(name, born)

    def add(self, events: Iterable[ev.Event]) -> None:
        for event in events:
            if isinstance(event, ev.SpawnRequested):
                self.thread.task = event.task
            else:
                thread_writer.apply(self.thread, event)
