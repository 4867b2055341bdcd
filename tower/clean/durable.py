"""This module holds the steps on files that stay safe when the process is killed or the power fails."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

DISK_FULL = "the disk is full"


def is_disk_full(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def cause(error: Exception) -> str:
    """Puts a failure into words."""
    if is_disk_full(error):
        return DISK_FULL
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)


def make_private_folder(folder: Path) -> None:
    """Creates a folder and its missing parents. `Path.mkdir` would leave the parents open to other users."""
    if not folder.is_dir():
        make_private_folder(folder.parent)
        folder.mkdir(0o700, exist_ok=True)


@contextmanager
def scratch_file(path: Path) -> Iterator[BinaryIO]:
    """Opens a new private file, which is removed in the end unless it has been renamed."""
    path.unlink(missing_ok=True)
    try:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            yield file
    finally:
        path.unlink(missing_ok=True)


def rename_without_replacing(source: Path, target: Path) -> None:
    """Raises FileExistsError if the target exists. A kill can leave the file under both names."""
    try:
        os.link(source, target, follow_symlinks=False)
    except OSError:
        if os.path.lexists(target):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(target)) from None
        # Some file systems have no hard links.
        source.rename(target)
    else:
        source.unlink()


def sync_folders(files: Iterable[Path], top: Path) -> None:
    """Makes the names of these files durable, with those of their folders up to `top`."""
    for folder in {folder for file in files for folder in file.parents if folder.is_relative_to(top)}:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            # Some network file systems cannot sync a folder, and need not.
            if error.errno != errno.EINVAL:
                raise
        finally:
            os.close(descriptor)


def remove_empty_folders(folders: Iterable[Path]) -> None:
    """Removes those of the folders that hold nothing but others of them."""
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            folder.rmdir()
