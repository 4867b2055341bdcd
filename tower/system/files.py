"""This module replaces files safely, and tells how much room is left for them."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def replace(path: Path, content: bytes, durable: bool = True) -> None:
    """Gives a file new content, and keeps its links, its mode and its owner. A new file is private.

    No reader ever sees half of the content, unless the file has several hard links. A rename would part it from
    its other names, so such a file is written in place.
    """
    target = path.resolve()
    if target.is_file() and target.stat().st_nlink > 1:
        _overwrite(target, content, durable)
    else:
        _write_and_rename(target, content, durable)


def _overwrite(target: Path, content: bytes, durable: bool) -> None:
    with target.open("r+b", buffering=0) as file:
        descriptor = file.fileno()
        old_size = os.fstat(descriptor).st_size
        # The file grows first, so that a full disk is met while the old content is still whole.
        try:
            _write_at(descriptor, content[old_size:], old_size)
        except OSError:
            file.truncate(old_size)
            raise
        _write_at(descriptor, content[:old_size], 0)
        file.truncate(len(content))
        if durable:
            os.fsync(descriptor)


def _write_at(descriptor: int, data: bytes, offset: int) -> None:
    written = 0
    while written < len(data):
        written += os.pwrite(descriptor, data[written:], offset + written)


def _write_and_rename(target: Path, content: bytes, durable: bool) -> None:
    import tempfile

    target.parent.mkdir(0o700, parents=True, exist_ok=True)
    descriptor, scratch = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            if durable:
                os.fsync(descriptor)
            if target.exists():
                before = target.stat()
                os.fchmod(descriptor, before.st_mode & 0o7777)
                if os.geteuid() == 0:
                    os.fchown(descriptor, before.st_uid, before.st_gid)
        os.replace(scratch, target)
    except BaseException:
        os.unlink(scratch)
        raise


def free_space(places: Iterable[Path]) -> dict[Path, int]:
    """Returns the free bytes on each disk, under the first of these places that lies on it."""
    import shutil

    disks: dict[int, tuple[Path, int]] = {}
    for place in places:
        with suppress(OSError):
            disks.setdefault(place.stat().st_dev, (place, shutil.disk_usage(place).free))
    return dict(disks.values())
