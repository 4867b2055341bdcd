"""This module lists the sessions that older releases kept as JSON files, and that no upgrade put into a database."""

import time
from collections.abc import Callable, Container
from contextlib import suppress
from math import inf
from pathlib import Path

from tower.folders import matching
from tower.runtimes.base import Log, TableReader
from tower.runtimes.common.records import loose
from tower.runtimes.opencode import session_files
from tower.runtimes.opencode.database import session_log

_LISTING_INTERVAL_S = 30.0
"""No current release writes these files, so they are seldom looked at."""


class FileStorage:
    """A FileStorage is the folder `storage`, as a database in which each session's file stands for one log."""

    def __init__(self, path: Path, runtime: str, migrated: Callable[[], Container[str]]) -> None:
        """`migrated` gives the sessions that are in a database. An upgrade leaves their files behind."""
        self.path = path
        self.caveat = ""
        self._runtime = runtime
        self._migrated = migrated
        self._revisions: dict[str, list[float]] = {}
        self._listed_at = -inf

    def changes(self) -> list[tuple[Log, float]]:
        if time.monotonic() - self._listed_at < _LISTING_INTERVAL_S:
            return []
        self._listed_at = time.monotonic()
        migrated = self._migrated()
        changed = []
        for file in matching(self.path, "session/*/*.json"):
            if file.stem in migrated or not file.is_file():
                continue
            with suppress(FileNotFoundError):
                messages = session_files.message_folder(file)
                revision = [path.stat().st_mtime for path in (file, messages) if path.exists()]
                if revision != self._revisions.get(file.stem):
                    changed.append((self._log(file), max(revision, default=0.0)))
                    self._revisions[file.stem] = revision
        return changed

    def _log(self, file: Path) -> Log:
        fields = loose(file.read_bytes())
        created = fields["time"].get("created") if isinstance(fields.get("time"), dict) else None
        row = fields.get("parentID"), fields.get("directory"), fields.get("title"), None, created
        return session_log(file, self._runtime, file.stem, row)

    def logs(self) -> list[tuple[Log, float]]:
        self._revisions = {}
        self._listed_at = -inf
        return self.changes()

    def revision(self, log: Log) -> str:
        return str(self._revisions.get(log.key))

    def reader(self, log: Log) -> TableReader:
        from tower.runtimes.opencode.reader import SessionRowReader

        return SessionRowReader(log.path, log, self._revisions.clear)

    def size(self, log: Log) -> int:
        files = (file for message, parts in session_files.files_of(log.path) for file in (message, *parts))
        return sum(file.stat().st_size for file in files)
