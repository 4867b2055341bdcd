"""This module takes a copy of one of the user's files, and puts one back."""

import os
import stat
from pathlib import Path
from typing import NamedTuple

from tower.system import files

_MAX_FILE_BYTES = 8 << 20


class FileCopy(NamedTuple):
    """A FileCopy is the content and the permissions that a file had at one moment."""

    content: bytes | None
    """The content is None if the file did not exist."""
    mode: int | None = None


def take(path: str) -> FileCopy | None:
    """Returns None if the file is too large, cannot be read, or is not a regular file."""
    try:
        # Without O_NONBLOCK, a named pipe in its place would hang the caller.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    except (FileNotFoundError, NotADirectoryError):
        return FileCopy(None)
    except (OSError, ValueError):
        return None
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode) or status.st_size > _MAX_FILE_BYTES:
            return None
        with open(descriptor, "rb", closefd=False) as file:
            return FileCopy(file.read(), stat.S_IMODE(status.st_mode))
    except OSError:
        return None
    finally:
        os.close(descriptor)


def restore(path: str, copy: FileCopy) -> None:
    """Writes or deletes the file to match the copy. A file that exists keeps its present permissions."""
    target = Path(path)
    if copy.content is None:
        target.unlink(missing_ok=True)
        return
    is_new = not target.exists()
    target.parent.mkdir(parents=True, exist_ok=True)
    files.replace(target, copy.content)
    if is_new:
        target.chmod(0o644 if copy.mode is None else copy.mode)
