"""Notices when the config file is saved, so that a new rule needs no restart, which would release every hold."""

import time
from contextlib import suppress
from pathlib import Path

from tower import config
from tower.core.alerts.kinds import Alert
from tower.core.errors import TowerError
from tower.core.text import line


class Settings:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._stamp = self._stat()
        self.config = config.load(path)
        self.trouble: Alert | None = None

    def _stat(self) -> tuple[int, int] | None:
        with suppress(OSError):
            return (stat := self._path.stat()).st_mtime_ns, stat.st_size
        return None

    def refresh(self) -> bool:
        """True if the file has changed. One that cannot be read leaves the last good settings in force."""
        if (stamp := self._stat()) == self._stamp:
            return False
        self._stamp, self.trouble = stamp, None
        try:
            self.config = config.load(self._path)
        except TowerError as error:
            self.trouble = Alert(
                "unreadable", None, line(f"the last good config still applies: {error}", 600), time.time()
            )
        return True
