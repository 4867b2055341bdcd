"""These types carry the evidence on threads' work to the screen and to `tower review`."""

from typing import Literal

from msgspec import Struct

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


class Review(Struct, frozen=True):
    """A Review is the evidence on the work of all the threads that a target covers."""

    threads: tuple[ThreadReview, ...]
    unattributed: tuple[str, ...] | None
    """These uncommitted files have a change that no thread accounts for. This is None outside any repository."""
