"""Starts the daemon's process. It imports next to nothing, so that the daemon can load while its client still does."""

import os
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress

from tower.core.errors import TowerError
from tower.paths import Paths
from tower.runtimes.common.variables import MOVING

_LONGEST_LOG = 1 << 20
_KEPT = ("PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "PYTHONPATH")
_ahead: dict[str, "subprocess.Popen[bytes]"] = {}


def clean_environment(environ: Mapping[str, str]) -> dict[str, str]:
    """What says where files are, and nothing else: the daemon outlives this shell and has no use for its keys."""
    kept = {name: value for name, value in environ.items() if name in _KEPT or name.startswith("XDG_")}
    if any(name in environ for name in MOVING):
        from tower.runtimes import registry

        kept.update(entry for runtime in registry.load(environ).values() for entry in runtime.places().items())
    return kept | {"HOME": os.path.abspath(environ["HOME"])}


def spawn_ahead(environ: Mapping[str, str]) -> None:
    """If plainly none is running. Whatever goes wrong here is reported by the `spawn` that follows."""
    with suppress(TowerError, OSError):
        if not (paths := Paths(environ)).socket.exists():
            paths.prepare()
            _ahead[str(paths.socket)] = spawn(paths, environ)


def spawn(paths: Paths, environ: Mapping[str, str]) -> "subprocess.Popen[bytes]":
    if (daemon := _ahead.pop(str(paths.socket), None)) and daemon.poll() is None:
        return daemon
    oversized = paths.log.exists() and paths.log.stat().st_size > _LONGEST_LOG
    with paths.log.open("wb" if oversized else "ab") as log:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "tower.daemon"],
            env=clean_environment(environ), cwd="/", stdin=subprocess.DEVNULL, stdout=log, stderr=log,
            start_new_session=True,
        )  # fmt: skip
