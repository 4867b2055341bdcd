"""This module starts the daemon's process. It imports little, so that the daemon can load while its client does."""

import os
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress

from tower.core.errors import TowerError
from tower.daemon import log_file
from tower.paths import Paths

SHARED_URL_VARIABLE = "TOWER_SHARED_URL"
"""This names the shared server, and wins over the config."""
SSH_AGENT_VARIABLE = "SSH_AUTH_SOCK"
"""The daemon needs the SSH agent to watch the remote hosts."""
_KEPT_VARIABLES = ("PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "PYTHONPATH", SHARED_URL_VARIABLE, SSH_AGENT_VARIABLE)
_PLACE_SUFFIXES = ("_HOME", "_DIR", "_DB")
"""Each variable that moves a runtime's files has such a name. With none set, a command need not load the runtimes."""
_spawned_ahead: dict[str, "subprocess.Popen[bytes]"] = {}
"""These are the daemons that `spawn_ahead` started and `spawn` has not yet returned, by the path of their socket."""


def daemon_command(python: str) -> list[str]:
    return [python, "-P", "-m", "tower.daemon"]


def clean_environment(environ: Mapping[str, str]) -> dict[str, str]:
    """Keeps only the variables that locate files, the shared server or the SSH agent, and so no API key."""
    kept = {name: value for name, value in environ.items() if name in _KEPT_VARIABLES or name.startswith("XDG_")}
    if any(name.endswith(_PLACE_SUFFIXES) for name in environ.keys() - kept.keys()):
        from tower.runtimes import registry

        for runtime in registry.load(environ).values():
            kept.update(runtime.places())
    return kept | {"HOME": os.path.abspath(environ["HOME"])}


def spawn_ahead(environ: Mapping[str, str]) -> None:
    """Starts a daemon early if there is no socket. Any failure is left for the `spawn` that follows to report."""
    with suppress(TowerError, OSError):
        paths = Paths(environ)
        if not paths.socket.exists():
            paths.prepare()
            _spawned_ahead[str(paths.socket)] = spawn(paths, environ)


def spawn(paths: Paths, environ: Mapping[str, str]) -> "subprocess.Popen[bytes]":
    """Starts a daemon in a session of its own, and does not wait for it to listen."""
    daemon = _spawned_ahead.pop(str(paths.socket), None)
    if daemon and daemon.poll() is None:
        return daemon
    # Daemons that fail to start write to the log directly, so it is trimmed here too.
    with suppress(OSError):
        log_file.append(paths.log, b"")
    with paths.log.open("ab") as log:
        return subprocess.Popen(
            daemon_command(sys.executable),
            env=clean_environment(environ),
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
