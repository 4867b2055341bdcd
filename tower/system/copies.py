"""Takes a copy of one of the user's files, and puts one back."""

import os
import stat
from pathlib import Path
from typing import NamedTuple

from tower.system import files

LARGEST = 8 << 20


class FileCopy(NamedTuple):
    content: bytes | None
    """None for a file that does not exist."""
    mode: int | None = None


def take(path: str) -> FileCopy | None:
    """None for what is too large, cannot be read, or is no plain file."""
    try:
        # Without O_NONBLOCK, a named pipe in its place would hang the caller.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    except (FileNotFoundError, NotADirectoryError):
        return FileCopy(None)
    except (OSError, ValueError):
        return None
    try:
        about = os.fstat(descriptor)
        if not stat.S_ISREG(about.st_mode) or about.st_size > LARGEST:
            return None
        with open(descriptor, "rb", closefd=False) as file:
            return FileCopy(file.read(), stat.S_IMODE(about.st_mode))
    except OSError:
        return None
    finally:
        os.close(descriptor)


def put(path: str, copy: FileCopy) -> None:
    """A file that exists keeps its mode."""
    target = Path(path)
    if copy.content is None:
        target.unlink(missing_ok=True)
        return
    is_new = not target.exists()
    target.parent.mkdir(parents=True, exist_ok=True)
    files.replace(target, copy.content)
    if is_new:
        target.chmod(0o644 if copy.mode is None else copy.mode)
