"""This module opens a file in the user's editor, on this machine or on a remote host."""

import asyncio
import os
import shlex

from tower.core.errors import TowerError
from tower.core.text import file_name, line
from tower.core.view.hosts import LOCAL
from tower.ui.app import TowerApp

# The path and the line are arguments of the script, so no shell reads them as code. Not every editor knows `+LINE`.
_SCRIPT = """
editor=${VISUAL:-${EDITOR:-vi}}
case ${editor##*/} in vi|vim*|nvim*|nano*|emacs*|micro*|kak*) set -- "+$2" "$1";; *) set -- "$1";; esac
eval "exec $editor" '"$@"'
""".strip().replace("\n", "; ")


async def edit(app: TowerApp, host: str, path: str, number: int) -> None:
    """Runs the editor until it exits. On a remote host it is that host's own, through the system's `ssh`."""
    command = ["sh", "-c", _SCRIPT, "sh", path, str(max(1, number))]
    if host not in ("", LOCAL):
        command = ["ssh", "-t", "--", host, shlex.join(command)]
    elif not os.path.exists(path):
        raise TowerError(f"{file_name(path)} is not on disk")
    try:
        with app.lending_terminal():
            status = await (await asyncio.create_subprocess_exec(*command)).wait()
    except OSError as error:
        raise TowerError(f"cannot start {command[0]}: {error.strerror}") from None
    if status > 0:
        raise TowerError(f"the editor exited {status} on {line(host or LOCAL)}: set EDITOR to another")
