"""This module follows the config file, so that a new rule needs no restart, which would release every hold."""

import time
from contextlib import suppress

from tower import config
from tower.core.alerts.kinds import Alert
from tower.core.errors import TowerError
from tower.core.text import line
from tower.paths import Paths
from tower.system import files


class ConfigWatcher:
    """A ConfigWatcher holds the config that is in force: the file's, or the last good one if the file is broken.

    Each good file is copied to the state folder, where commands and later daemons can fall back on it.
    """

    def __init__(self, paths: Paths) -> None:
        self._paths = paths
        self._file_version = self._stat()
        self.config = config.Config()
        self.trouble: Alert | None = None
        """This alert names the fault for as long as the file is broken."""
        try:
            self._load()
        except TowerError as error:
            self.config, warning = config.fall_back(paths, error)
            self._raise_alert(warning)
        self._has_news = self.trouble is not None

    def refresh(self) -> bool:
        """Reads the file again if it was saved. Returns True if `config` or `trouble` has to be applied."""
        version = self._stat()
        if version != self._file_version:
            self._file_version = version
            self._has_news = True
            try:
                self._load()
            except TowerError as error:
                self._raise_alert(f"the last good config still applies: {error}")
        has_news = self._has_news
        self._has_news = False
        return has_news

    def _stat(self) -> tuple[int, int, int] | None:
        try:
            status = self._paths.config.stat()
        except OSError:
            return None
        # The change time also moves when only the permissions are mended.
        return status.st_mtime_ns, status.st_ctime_ns, status.st_size

    def _load(self) -> None:
        text = config.read_text(self._paths.config)
        self.config = config.parse(text, self._paths.config)
        self.trouble = None
        with suppress(OSError):
            files.replace(self._paths.last_good_config, text.encode(), durable=False)

    def _raise_alert(self, warning: str) -> None:
        self.trouble = Alert("unreadable", None, line(warning, 600), time.time())
