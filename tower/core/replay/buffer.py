"""This module holds the events that wait to be stored in the recordings, grouped by where they came from.

Nothing can be doubled: a log is always read from its start, and each such reading replaces the one before as a whole
once it has caught up. Only the daemon's own notes are added to, since no later daemon hears them again.
"""

from collections.abc import Container, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from tower.core import events as ev
from tower.core.effects import Effect, RecordEvent
from tower.core.replay.codec import RECORDED
from tower.core.replay.gate_log import Governed, Restrained
from tower.core.states import FREE

_NOTES = ""
"""This is the key of a stream that comes from no log."""


class EventStream(Struct, eq=False):
    """An EventStream is one reading of one log, or the notes that one daemon took on one session."""

    key: str
    thread: str
    above: str
    """This is any ancestor, or else the thread itself."""
    events: list[ev.Event] = field(default_factory=list)
    size: int | None = None
    """This is the size of the log, once the reading has caught up with it."""
    modified: float = 0.0


class EventBuffer:
    """An EventBuffer is the open streams of a daemon, each with the events that it has gained since the last drain."""

    def __init__(self) -> None:
        self._streams: dict[tuple[str, str], EventStream] = {}
        self._changed: dict[EventStream, None] = {}
        self._with_holds: dict[tuple[type[ev.Event], str], EventStream] = {}
        """These streams have a note that still applies, on a thread that is held or a swarm that is under orders."""

    def add_logged(self, key: str, about: ev.ThreadDescribed, above: str, events: list[ev.Event]) -> None:
        stream = self._streams.get((about.thread, key))
        if stream is None:
            stream = self._streams[about.thread, key] = EventStream(key, about.thread, above, [about])
        for event in events:
            if type(event) is ev.LogRead:
                # A log that was emptied or has become unreadable must not wipe out what was recorded of it.
                if stream.size is not None or (event.size and not event.error):
                    stream.size = event.size
                    stream.modified = event.written_at
                stream.events.append(event)
            elif stored := kept(event):
                stream.events.append(stored)
        self._changed[stream] = None

    def take_effects(self, effects: Sequence[Effect]) -> None:
        for effect in effects:
            if isinstance(effect, RecordEvent) and (stored := kept(effect.event)):
                self._add_note(effect.session, stored)

    def _add_note(self, session: str, event: ev.Event) -> None:
        stream = self._streams.get((session, _NOTES))
        if stream is None:
            stream = self._streams[session, _NOTES] = EventStream(_NOTES, session, session, size=0)
        stream.events.append(event)
        stream.modified = max(stream.modified, event.at)
        self._changed[stream] = None
        if isinstance(event, Restrained | Governed):
            if _has_holds(event):
                self._with_holds[type(event), event.thread] = stream
            else:
                self._with_holds.pop((type(event), event.thread), None)
        elif isinstance(event, ev.StandInDropped):
            self._with_holds.pop((Restrained, event.thread), None)

    def confirm_holds(self, now: float) -> None:
        """Notes that the recorded holds still stand. If the daemon dies, a replay ends them at the last such time."""
        for stream in set(self._with_holds.values()):
            stream.modified = now
            self._changed[stream] = None

    def restart_logs_of(self, thread: str) -> None:
        for name, key in list(self._streams):
            if name == thread and key != _NOTES:
                self.restart_log(name, key)

    def restart_log(self, thread: str, key: str) -> None:
        """The log is about to be read again from its start."""
        if stream := self._streams.pop((thread, key), None):
            self._changed.pop(stream, None)

    def drop_threads(self, threads: Container[str]) -> None:
        """Closes the streams of these threads. What they have gained is still handed out by the next drain."""
        self._streams = {key: stream for key, stream in self._streams.items() if stream.thread not in threads}
        self._with_holds = {key: stream for key, stream in self._with_holds.items() if stream.thread not in threads}

    def drain(self) -> list[tuple[EventStream, EventStream]]:
        """Returns each stream that has changed, with a copy of it that holds the events since the last drain."""
        drained = []
        for stream in self._changed:
            events = _without_old_sizes(stream.events)
            copy = EventStream(stream.key, stream.thread, stream.above, events, stream.size, stream.modified)
            drained.append((stream, copy))
            stream.events = []
        self._changed = {}
        return drained


def kept(event: ev.Event) -> ev.Event | None:
    """Returns the event as a recording holds it, or None if it is not recorded."""
    if type(event) not in RECORDED:
        return None
    # The whole text of a command can hold a file. Its summary is all that is ever shown.
    if type(event) is ev.ToolStarted and event.command:
        return replace(event, command=None)
    return event


def _has_holds(note: Restrained | Governed) -> bool:
    if isinstance(note, Restrained):
        return note.restraint != FREE
    return any(entry.reaches for entry in note.orders)


def _without_old_sizes(events: list[ev.Event]) -> list[ev.Event]:
    """A busy log reports its size many times a second, and only the last report matters."""
    last = next((event for event in reversed(events) if type(event) is ev.LogRead), None)
    return [event for event in events if event is last or type(event) is not ev.LogRead]
