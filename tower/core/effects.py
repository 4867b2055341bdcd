"""An effect is what a host's model asks its caller to do after a change. The model itself does no I/O."""

from dataclasses import dataclass

from tower.core.events import Event
from tower.core.tickets import Decision


@dataclass(frozen=True, slots=True)
class RecordEvent:
    """A RecordEvent asks for an event that no log holds to be added to the recording of a session."""

    session: str
    event: Event


@dataclass(frozen=True, slots=True)
class WriteStarted:
    """A WriteStarted asks for a copy of a file before the thread is let go to write it."""

    thread: str
    path: str


@dataclass(frozen=True, slots=True)
class WriteEnded:
    """A WriteEnded asks for a copy of a file now that the thread has written it."""

    thread: str
    path: str
    at: float
    seen_at: float | None
    """If the thread replaced the whole file, this is when it had last seen that file."""
    is_mixed: bool
    """Another thread was writing the file at the same time."""


Effect = Decision | RecordEvent | WriteStarted | WriteEnded
"""A decision asks for the ticket's hook to be answered."""
