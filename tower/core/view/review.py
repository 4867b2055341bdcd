"""The evidence on some threads' work, as the screen and `tower review` get it."""

from typing import Literal

from msgspec import Struct

from tower.core.events import CheckRan
from tower.core.states import State
from tower.core.verdicts import Verdict

Fate = Literal["there", "partly", "gone"]


class FileReview(Struct, frozen=True):
    path: str
    on_disk: Fate | None
    committed: bool | None
    """None where it cannot be told, as is `on_disk`."""
    diff: str
    note: str = ""


class ThreadReview(Struct, frozen=True):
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
    threads: tuple[ThreadReview, ...]
    unattributed: tuple[str, ...] | None
    """Uncommitted files with a change that no thread accounts for. None outside any repository."""
