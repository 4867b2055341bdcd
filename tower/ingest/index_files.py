"""This module names, creates and opens the file of the index, and makes it anew when it is damaged.

The name holds a fingerprint of all that the contents depend on, so an index of other readers or prices is never opened.
"""

import os
import sqlite3
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar
from zlib import crc32

from tower.config import Price
from tower.core.errors import TowerError
from tower.ingest.index import INDEX_ERRORS, Index, MissingEntry
from tower.paths import Paths
from tower.runtimes.base import Runtime

T = TypeVar("T")

_MAX_ATTEMPTS = 3
_SOURCE_PACKAGES = ("core", "host", "ingest", "journals", "plans", "runtimes")
"""What the index holds is made by the code in these packages."""


class IndexOpener:
    """An IndexOpener opens the index for one piece of work, as often as that takes.

    An index that turns out to be damaged is made anew. If the file cannot be used at all, as on a full disk, the work
    is done in memory, which costs only time.
    """

    def __init__(self, paths: Paths, runtimes: Collection[Runtime], prices: Mapping[str, Price]) -> None:
        self._paths = paths
        self._runtimes = runtimes
        self._prices = prices
        self._path = index_file(paths, runtimes, prices)
        self._failures = 0

    @contextmanager
    def attempt(self) -> Iterator[Index]:
        """Gives the index. If that fails the work, the error ends here, and the caller must make another attempt."""
        index = self._open()
        with closing(index):
            try:
                yield index
                return
            except INDEX_ERRORS as error:
                if index.is_in_memory:
                    raise
                failure = error
        self._recover(failure)

    def _open(self) -> Index:
        while self._failures < _MAX_ATTEMPTS and (self._path.exists() or self._create()):
            try:
                return Index(self._path, self._runtimes, self._prices)
            except sqlite3.Error as error:
                self._recover(error)
        return Index(None, self._runtimes, self._prices)

    def _create(self) -> bool:
        """A look at a machine that has no logs leaves nothing behind."""
        has_logs = any(folder.exists() for runtime in self._runtimes for folder in runtime.log_folders())
        return has_logs and _create(self._paths, self._path)

    def _recover(self, error: Exception) -> None:
        self._failures += 1
        if not _is_damage(error):
            # This gets one more try, since two commands that create the file at once can fail each other.
            self._failures += 1
        elif self._failures > 1 or not isinstance(error, MissingEntry):
            _remove(self._path.parent.glob(f"{self._path.name}*"))


def with_index(
    paths: Paths, runtimes: Collection[Runtime], prices: Mapping[str, Price], work: Callable[[Index], T]
) -> T:
    """Does some work on the index, and returns its result. The work may be started more than once."""
    opener = IndexOpener(paths, runtimes, prices)
    while True:
        with opener.attempt() as index:
            return work(index)


def _is_damage(error: Exception) -> bool:
    """Tells a fault in the file from one around it, such as a lock, a permission or a lack of space."""
    around = ("BUSY", "LOCKED", "FULL", "IOERR", "CANTOPEN", "PERM", "PROTOCOL", "NOMEM")
    return not any(getattr(error, "sqlite_errorname", "").startswith(f"SQLITE_{name}") for name in around)


def index_file(paths: Paths, runtimes: Collection[Runtime], prices: Mapping[str, Price]) -> Path:
    """Returns the file of the index. Shells whose variables select other folders of logs have one each."""
    fingerprint = ascii([source_fingerprint(), sorted(prices.items())])
    return paths.index / f"{profile_name(runtimes)}-{crc32(fingerprint.encode()):08x}.db"


def profile_name(runtimes: Collection[Runtime]) -> str:
    """Returns a short name for the folders of logs that this shell's variables select."""
    folders = [str(folder) for runtime in runtimes if runtime.variables for folder in runtime.folders()]
    return f"{crc32(ascii(folders).encode()):08x}"


def source_fingerprint() -> int:
    """Returns a number that changes with the code that reads logs, and with the price list."""
    price_list = find_spec("genai_prices")
    sources = [price_list.origin] if price_list and price_list.origin else []
    for package in _SOURCE_PACKAGES:
        for top, folders_below, names in os.walk(Path(__file__).parents[1] / package):
            folders_below[:] = [name for name in folders_below if name != "__pycache__"]
            sources += [f"{top}/{name}" for name in names if name.endswith(".py")]
    versions = [(stat.st_size, stat.st_mtime_ns) for stat in map(os.stat, sorted(sources))]
    return crc32(ascii([sys.version, versions]).encode())


def _create(paths: Paths, path: Path) -> bool:
    """Makes an empty file that only the user can read, and removes those that it replaces. Says whether it could."""
    try:
        paths.prepare()
        if path.parent.is_file():
            # Earlier releases kept their index in one file of this name.
            path.parent.unlink()
        path.parent.mkdir(0o700, exist_ok=True)
        profile = path.name.partition("-")[0]
        _remove(other for other in path.parent.glob(f"{profile}-*") if not other.name.startswith(path.name))
        path.touch(0o600)
    except (OSError, TowerError):
        return False
    return True


def _remove(files: Iterable[Path]) -> None:
    with suppress(OSError):
        for file in list(files):
            file.unlink(missing_ok=True)
