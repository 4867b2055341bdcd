"""This module is `tower status`. tmux runs it every few seconds, so it imports little and the daemon words the line."""

import os
import socket
import sys

from tower.paths import Paths

_REPLY_TIMEOUT_S = 2.0


def show(is_local_only: bool = False) -> None:
    print(f"tower: {_read_status(Paths(os.environ), is_local_only)}")


def _read_status(paths: Paths, is_local_only: bool) -> str:
    try:
        # Another user could have taken the place of a socket that lies under /tmp.
        if paths.socket.stat().st_uid != os.getuid():
            return "off"
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(_REPLY_TIMEOUT_S)
            connection.connect(str(paths.socket))
            connection.sendall(b"status local\n" if is_local_only else b"status\n")
            status, _, warning = connection.makefile(encoding="utf-8").read().partition("\n")
        if warning:
            print(f"tower: {warning.strip()}", file=sys.stderr)
        return status or "old daemon"
    except TimeoutError:
        return "no answer"
    except OSError:
        # Either flag means that a daemon ended without being told to.
        return "DOWN" if paths.armed.exists() or paths.abandoned.exists() else "off"
