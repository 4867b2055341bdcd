"""The two files by which the daemon and the hook clients know of each other while they cannot talk."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress

from tower.daemon.spawn import clean_environment
from tower.paths import Paths
from tower.system import files


class CrashFlags:
    def __init__(self, paths: Paths, environ: Mapping[str, str]) -> None:
        self._paths, self._environment = paths, clean_environment(environ)
        self.is_armed = self._is_retired = False

    def arm(self, orders_stand: bool) -> None:
        """While it is armed, a hook that finds no daemon starts one, with this environment."""
        with suppress(OSError):
            if not orders_stand or self._is_retired:
                self._paths.armed.unlink(missing_ok=True)
            elif not (self.is_armed and self._paths.armed.exists()):
                entries = (os.fsencode(f"{name}={value}") for name, value in self._environment.items())
                files.replace(self._paths.armed, b"\0".join(entries))
                self.is_armed = True

    def retire(self) -> None:
        self._is_retired = True
        self.arm(False)

    def lapse(self) -> str:
        """The words for it, once, if hooks gave up on a daemon while orders stood."""
        try:
            since = time.strftime("%H:%M:%S on %d %b", time.localtime(self._paths.abandoned.stat().st_mtime))
            self._paths.abandoned.unlink()
        except OSError:
            return ""
        return f"no daemon answered from {since} until now, so agents ran free of the standing orders"
