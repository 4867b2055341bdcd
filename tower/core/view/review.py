"""These types carry the evidence on threads' work to the screen and to `tower review`."""

from typing import Literal

from msgspec import Struct

from tower.core.conflicts import Conflict
from tower.core.events import CheckRan
from tower.core.states import State
from tower.core.verdicts import Verdict

Presence = Literal["there", "partly", "gone"]
"""A Presence says how much of a thread's change to a file is still on disk."""


class FileReview(Struct, frozen=True):
    """A FileReview is one thread's change to one file, and what has become of that change."""

    path: str
    on_disk: Presence | None
    committed: bool | None
    """This and `on_disk` are None where they cannot be told."""
    diff: str
    note: str = ""
    is_inferred: bool = False
    """There is no copy, and only a command of the thread suggests that it wrote the file."""
    is_unsure: bool = False
    """Someone else may have made a part of the change."""
    ruling: Literal["accept", "revert", "recover"] | None = None
    """This is what the operator has done about this one file."""


class ThreadReview(Struct, frozen=True):
    """A ThreadReview is the evidence on one thread's work: its files, its last test or build, and its answer."""

    thread: str
    label: str
    cwd: str
    state: State
    verdicts: tuple[Verdict, ...]
    files: tuple[FileReview, ...]
    check: CheckRan | None
    answer: str
    host: str = ""
    check_output: str = ""
    """If the last test or build failed, this is the end of what it printed."""


class ConflictReview(Struct, frozen=True):
    """A ConflictReview shows what each party to a conflict changed, and how the lost lines could come back."""

    conflict: Conflict
    edits: tuple[tuple[str, str], ...]
    """Each is the name of a party, and its diff."""
    merge: str
    """This is the diff that a recovery would make. If there is none, the note says why."""
    note: str


class Review(Struct, frozen=True):
    """A Review is the evidence on the work of all the threads that a target covers."""

    threads: tuple[ThreadReview, ...]
    unattributed: tuple[str, ...] | None
    """These uncommitted files have a change that no thread accounts for. This is None outside any repository."""
    conflicts: tuple[ConflictReview, ...] = ()
