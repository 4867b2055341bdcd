"""This module holds the daemon's side of the flag files. `hook_client.py` describes each file."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from tower import hook_client
from tower.daemon.spawn import clean_environment
from tower.paths import Paths
from tower.system import files


class CrashFlags:
    """CrashFlags are the files through which the daemon and the hooks inform each other while they cannot talk.

    No method raises if a file cannot be written, because orders must hold on a full disk too.
    """

    def __init__(self, paths: Paths, environ: Mapping[str, str]) -> None:
        self._paths = paths
        self._environment = clean_environment(environ)
        self._orders_stand = False
        self._is_retired = False
        self.is_armed = False
        """This is True once this daemon has written `armed`. An earlier daemon's file may name other folders."""

    def arm(self, orders_stand: bool) -> None:
        """Writes or removes `armed`. While it exists, a hook that finds no daemon starts one."""
        if self._is_retired:
            return
        self._orders_stand = orders_stand
        with suppress(OSError):
            if not orders_stand:
                self._paths.armed.unlink(missing_ok=True)
            elif not (self.is_armed and self._paths.armed.exists()):
                _write_variables(self._paths.armed, self._environment)
                self.is_armed = True

    def restore(self) -> None:
        """Tells the hooks that the daemon is responsive, and writes `armed` again if it was removed."""
        with suppress(OSError):
            self._paths.unresponsive.unlink(missing_ok=True)
            self._paths.armed_next_boot.unlink(missing_ok=True)
        if self._orders_stand:
            self.arm(True)

    def arm_next_boot(self) -> None:
        """Lets the first hook after a reboot start the daemon, if orders stand."""
        if self._orders_stand:
            with suppress(OSError):
                _write_variables(self._paths.armed_next_boot, self._environment | hook_client.boot_variables())

    def abandon(self) -> None:
        """Leaves word for the next daemon that the standing orders are not enforced from now on."""
        if self._orders_stand:
            with suppress(OSError):
                self._paths.abandoned.touch(0o600)

    def retire(self) -> None:
        """Removes `armed` for the rest of this daemon's life."""
        self.arm(False)
        self._is_retired = True

    def lapse(self) -> str:
        """Returns a warning, once, if agents ran free while orders stood. Otherwise it returns an empty string."""
        try:
            since = time.strftime("%H:%M:%S on %d %b", time.localtime(self._paths.abandoned.stat().st_mtime))
            self._paths.abandoned.unlink()
        except OSError:
            return ""
        return f"no daemon answered from {since} until now, so agents ran free of the standing orders"


def _write_variables(path: Path, variables: Mapping[str, str]) -> None:
    entries = [os.fsencode(f"{name}={value}") for name, value in variables.items()]
    files.replace(path, b"\0".join(entries))
