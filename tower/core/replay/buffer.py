"""Events that wait to be stored, by where they came from.

Nothing can be doubled: a log is always read from its start, and each such reading replaces the one before as a whole,
once it has caught up. Only the daemon's own notes are added to, since no later daemon hears them again.
"""

from dataclasses import dataclass, field

from msgspec.structs import replace

from tower.core import events as ev
from tower.core.replay.codec import RECORDED
from tower.core.replay.gate_log import Governed, Restrained
from tower.core.states import FREE
from tower.core.tree import Tree


@dataclass(slots=True, eq=False)
class EventStream:
    """One reading of one log, or the notes that one daemon took on one swarm."""

    key: str
    """Empty for notes."""
    thread: str
    above: str
    """Any ancestor, or else the thread itself."""
    events: list[ev.Event] = field(default_factory=list)
    size: int | None = None
    """Of the log, once the reading has caught up with it."""
    modified: float = 0.0


class EventBuffer:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._tracks: dict[tuple[str, str], EventStream] = {}
        self._changed: dict[EventStream, None] = {}
        self._inspections: dict[str, tuple[bool | None, bool, int]] = {}
        self._governed: dict[str, EventStream] = {}
        """By each thread or swarm on which the gate is at work."""

    def read(self, key: str, about: ev.ThreadDescribed, above: str, events: list[ev.Event]) -> None:
        if (track := self._tracks.get((about.thread, key))) is None:
            track = self._tracks[about.thread, key] = EventStream(key, about.thread, above, [about])
        for event in events:
            if isinstance(event, ev.LogRead):
                # A log that was emptied or has become unreadable must not wipe out what was recorded of it.
                if track.size is not None or (event.size and not event.error):
                    track.size, track.modified = event.size, event.written_at
                track.events.append(event)
            elif stored := kept(event):
                track.events.append(stored)
        self._changed[track] = None

    def note(self, events: list[ev.Event], now: float) -> None:
        """Takes events that the tree has applied, or for a stand-in that goes, is about to."""
        for event in events:
            if (thread := self._tree.threads.get(event.thread)) and (stored := kept(event)) and self._is_news(event):
                session = self._tree.session(thread).id
                track = self._tracks.get((session, "")) or EventStream("", session, session, size=0)
                self._tracks[session, ""], self._changed[track], track.modified = track, None, now
                track.events.append(stored if stored.at else replace(stored, at=now))
                self._watch(event, track)

    def _is_news(self, event: ev.Event) -> bool:
        if isinstance(event, ev.WorkInspected):
            was_known = self._inspections.get(event.thread) == (event.intact, event.uncommitted, self._lives(event))
            self._inspections[event.thread] = event.intact, event.uncommitted, self._lives(event)
            return not was_known
        return True

    def _lives(self, event: ev.Event) -> int:
        return len(self._tree.threads[event.thread].lives)

    def _watch(self, event: ev.Event, track: EventStream) -> None:
        if isinstance(event, Restrained | Governed):
            name = f"{type(event).__name__} {event.thread}"
            self._governed.pop(name, None)
            if event.restraint != FREE if isinstance(event, Restrained) else any(s.reaches for s in event.orders):
                self._governed[name] = track
        elif isinstance(event, ev.StandInDropped):
            self._governed.pop(f"Restrained {event.thread}", None)

    def confirm_holds(self, now: float) -> None:
        """The holds that were noted still stand. If the daemon dies, a replay ends them at the last such time."""
        for track in set(self._governed.values()):
            track.modified, self._changed[track] = now, None

    def forget(self, thread: str) -> None:
        """Its logs are about to be read again from the start."""
        for name in [name for name in self._tracks if name[0] == thread and name[1]]:
            self.restart(*name)

    def restart(self, thread: str, key: str) -> None:
        if track := self._tracks.pop((thread, key), None):
            self._changed.pop(track, None)

    def drain(self) -> list[tuple[EventStream, EventStream]]:
        """Each track that has changed, with a copy of it that holds the events since the last drain."""
        pieces = []
        for track in self._changed:
            pieces.append(
                (
                    track,
                    EventStream(
                        track.key, track.thread, track.above, _thinned(track.events), track.size, track.modified
                    ),
                )
            )
            track.events = []
        self._changed = {}
        return pieces


def kept(event: ev.Event) -> ev.Event | None:
    """As a recording holds it, if it does."""
    if type(event) not in RECORDED:
        return None
    # The whole text of a command can hold a file. Its summary is all that is ever shown.
    return replace(event, command=None) if isinstance(event, ev.ToolStarted) and event.command else event


def _thinned(events: list[ev.Event]) -> list[ev.Event]:
    """A busy log reports its size many times a second."""
    last = next((event for event in reversed(events) if isinstance(event, ev.LogRead)), None)
    return [event for event in events if event is last or not isinstance(event, ev.LogRead)]
