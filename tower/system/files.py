"""Writing a file so that no reader ever sees half of it, and the room that is left for files."""

import os
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def replace(path: Path, content: bytes, durable: bool = True) -> None:
    """A symlink stays a link, and its target keeps its mode and owner. A new file is private."""
    target = path.resolve()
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
    """Bytes, for the first of these places on each disk."""
    disks: dict[int, tuple[Path, int]] = {}
    for place in places:
        with suppress(OSError):
            disks.setdefault(place.stat().st_dev, (place, shutil.disk_usage(place).free))
    return dict(disks.values())
