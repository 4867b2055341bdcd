"""`tower status`. tmux runs it every few seconds, so it loads next to nothing and leaves the words to the daemon."""

import os
import socket
import sys

from tower.paths import Paths

_PATIENCE = 2.0


def show() -> None:
    print(f"tower: {_words(Paths(os.environ))}")


def _words(paths: Paths) -> str:
    try:
        # Another user could have taken the place of a socket that lies under /tmp.
        if paths.socket.stat().st_uid != os.getuid():
            return "off"
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(_PATIENCE)
            connection.connect(str(paths.socket))
            connection.sendall(b"status\n")
            status, _, warning = connection.makefile(encoding="utf-8").read().partition("\n")
        if warning:
            print(f"tower: {warning.strip()}", file=sys.stderr)
        return status or "old daemon"
    except TimeoutError:
        return "no answer"
    except OSError:
        return "DOWN" if paths.armed.exists() or paths.abandoned.exists() else "off"
