"""An effect is what a host's model asks its caller to do after a change. The model itself does no I/O."""

from typing import Literal

from msgspec import Struct, field

from tower.core.events import Event
from tower.core.statements import Statement
from tower.core.tickets import Decision

CallOutcome = Literal["ended", "refused", "asked", "unknown"]
"""A CallOutcome says what is known of how a call went.

ended     its end was reported
refused   it never ran
asked     it came to a permission prompt, and nothing more was heard of it
unknown   nothing was heard of it, as after an abort
"""


class RecordEvent(Struct, frozen=True):
    """A RecordEvent asks for an event that no log holds to be added to the recording of a session."""

    session: str
    event: Event


class ReadStarted(Struct, frozen=True):
    """A ReadStarted asks for a look at a file that a thread is about to read. The thread does not wait for it."""

    path: str


class WriteStarted(Struct, frozen=True):
    """A WriteStarted asks for a copy of a file before the thread is let go to write it."""

    thread: str
    path: str
    statement: Statement = field(default_factory=Statement)


class WriteEnded(Struct, frozen=True):
    """A WriteEnded asks for a copy of a file now that the thread has written it."""

    thread: str
    path: str
    at: float
    seen_at: float | None
    """If the thread replaced the whole file, this is when it had last seen that file."""
    is_mixed: bool
    """Another thread was writing the file at the same time."""
    statement: Statement = field(default_factory=Statement)
    outcome: CallOutcome = "ended"


class CommandStarted(Struct, frozen=True):
    """A CommandStarted says that a thread was let go to run a command that may write files which it does not name."""

    thread: str
    call: str
    at: float
    folder: str


class CommandEnded(Struct, frozen=True):
    """A CommandEnded asks for a search for the files that changed while the command ran."""

    thread: str
    call: str
    at: float


Effect = Decision | RecordEvent | ReadStarted | WriteStarted | WriteEnded | CommandStarted | CommandEnded
"""A decision asks for the ticket's hook to be answered."""
