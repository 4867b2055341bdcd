"""This module changes the user's files for a repair. What it replaces must have been stored before."""

from contextlib import suppress
from typing import NamedTuple

from tower.core.errors import TowerError
from tower.core.text import file_name
from tower.review.revisions import Revision
from tower.system import copies
from tower.system.copies import FileCopy


class Rewrite(NamedTuple):
    """A Rewrite is the change that a repair makes to one file."""

    path: str
    before: FileCopy
    after: FileCopy
    moved_with: frozenset[str] = frozenset()

    @classmethod
    def of(cls, stored: Revision) -> "Rewrite":
        before, after = FileCopy(stored.before, stored.mode), FileCopy(stored.after, stored.mode_after)
        return cls(stored.path, before, after, stored.moved_with)


class PartlyWritten(TowerError):
    """PartlyWritten is raised when a repair has failed, and the files that it had changed could not be put back."""


def as_revisions(rewrites: list[Rewrite], repair_id: str, at: float) -> list[Revision]:
    """A repair is kept like a thread's write, and so undone like one."""
    paths = {rewrite.path for rewrite in rewrites}
    return [
        Revision(
            repair_id, path, at, before.content, after.content,
            mode=before.mode, mode_after=after.mode, moved_with=moved_with & paths,
        )
        for path, before, after, moved_with in rewrites
    ]  # fmt: skip


def current(path: str) -> FileCopy:
    now = copies.take(path)
    if now is None:
        raise TowerError(f"{file_name(path)} is no longer a plain file that tower can read, so nothing was changed")
    return now


def write_all(rewrites: list[Rewrite]) -> None:
    """Changes all the files or none. It belongs in a worker thread."""
    done: list[Rewrite] = []
    # Deletions come last, so that even a crash leaves each moved file under at least one of its names.
    for rewrite in sorted(rewrites, key=lambda rewrite: rewrite.after.content is None):
        try:
            if copies.take(rewrite.path) != rewrite.before:
                raise TowerError(f"{file_name(rewrite.path)} changed just now")
            copies.restore(rewrite.path, rewrite.after)
        except (OSError, TowerError) as error:
            cause = (
                f"cannot write {file_name(rewrite.path)} ({error.strerror})" if isinstance(error, OSError) else error
            )
            if not _put_back(done):
                raise PartlyWritten(f"{cause}, and some files had been changed: `tower undo` puts them back") from None
            raise TowerError(f"{cause}, so nothing was changed") from None
        done.append(rewrite)


def _put_back(done: list[Rewrite]) -> bool:
    """Returns False if a file cannot be written, or has been saved by someone in the meantime."""
    with suppress(OSError):
        for rewrite in reversed(done):
            now = copies.take(rewrite.path)
            if now is None or now.content != rewrite.after.content:
                return False
            copies.restore(rewrite.path, rewrite.before)
        return True
    return False
