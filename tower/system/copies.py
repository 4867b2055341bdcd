"""This module takes a copy of one of the user's files, and puts one back. A link is copied as a link."""

import os
import secrets
import stat
from dataclasses import dataclass, field
from pathlib import Path

from tower.system import files

_MAX_FILE_BYTES = 8 << 20
_NEW_FILE_MODE = 0o644


@dataclass(frozen=True, slots=True)
class FileCopy:
    """A FileCopy is the content and the permissions that a file had at one moment."""

    content: bytes | None
    """The content is None if the file did not exist. That of a link is the path that it points to."""
    mode: int | None = None
    """The mode of a link is `stat.S_IFLNK`."""
    changed_at: float = field(default=0.0, compare=False)

    @property
    def is_link(self) -> bool:
        return self.mode == stat.S_IFLNK


def take(path: str, max_bytes: int = _MAX_FILE_BYTES) -> FileCopy | None:
    """Returns None if the file is too large, cannot be read, or is neither a regular file nor a link."""
    try:
        if os.path.islink(path):
            return FileCopy(os.fsencode(os.readlink(path)), stat.S_IFLNK, os.lstat(path).st_ctime)
        # Without O_NONBLOCK, a named pipe in its place would hang the caller.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    except (FileNotFoundError, NotADirectoryError):
        return FileCopy(None)
    except (OSError, ValueError):
        return None
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode) or status.st_size > max_bytes:
            return None
        with open(descriptor, "rb", closefd=False) as file:
            return FileCopy(file.read(), stat.S_IMODE(status.st_mode), status.st_ctime)
    except OSError:
        return None
    finally:
        os.close(descriptor)


def restore(path: str, copy: FileCopy) -> None:
    """Writes or deletes the file to match the copy. Without a mode, a file that exists keeps its own."""
    target = Path(path)
    if copy.content is None:
        target.unlink(missing_ok=True)
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.is_file() and not (target.is_symlink() or copy.is_link):
        files.replace(target, copy.content)
        if copy.mode is not None:
            target.chmod(copy.mode)
        return
    # The new entry is made under another name, so that it appears whole, and no link in its place is followed.
    scratch = target.with_name(f".tower-{secrets.token_hex(4)}")
    try:
        if copy.is_link:
            scratch.symlink_to(os.fsdecode(copy.content))
        else:
            files.replace(scratch, copy.content)
            scratch.chmod(_NEW_FILE_MODE if copy.mode is None else copy.mode)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)
