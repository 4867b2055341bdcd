"""This module tracks which installation of tower can run the daemon, across upgrades and uninstalls."""

import asyncio
import os
import subprocess
import sys
from contextlib import suppress

from tower.paths import Paths
from tower.system import files

_IMPORT_TIMEOUT_S = 30.0


def record_interpreter(paths: Paths) -> None:
    """Notes this installation as the one in use. A hook restarts a crashed daemon from it."""
    if _recorded_interpreter(paths) != sys.executable:
        with suppress(OSError):
            files.replace(paths.interpreter, os.fsencode(sys.executable), durable=False)


def _recorded_interpreter(paths: Paths) -> str | None:
    try:
        return os.fsdecode(paths.interpreter.read_bytes())
    except OSError:
        return None


def is_present() -> bool:
    """Tells whether the package that this process was loaded from is still on disk."""
    return os.path.exists(__file__)


async def find_successor(paths: Paths) -> str | None:
    """Returns a Python that can run the daemon, now that this process's package is gone.

    The user may have moved to another environment, or may have rebuilt this one on another version of Python.
    """
    for python in dict.fromkeys([_recorded_interpreter(paths), sys.executable]):
        if python is None:
            continue
        if await asyncio.to_thread(_can_run_daemon, python):
            return python
    return None


def _can_run_daemon(python: str) -> bool:
    command = [python, "-P", "-c", "import tower.daemon.main"]
    try:
        return subprocess.run(command, capture_output=True, timeout=_IMPORT_TIMEOUT_S).returncode == 0
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return False
