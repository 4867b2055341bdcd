"""Finds the tmux pane in which a process runs, and goes there."""

import os
import shlex
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import psutil

from tower.core.errors import TowerError
from tower.system import processes

_PATIENCE = 5


class Pane(NamedTuple):
    id: str
    session: int
    """Of its processes: the pid of the one that tmux started."""
    place: str
    """Such as work:2.1."""
    server: str
    """Its socket."""

    @property
    def attach_command(self) -> str:
        server = [] if self.server.endswith("/default") else ["-S", self.server]
        return shlex.join(["tmux", *server, "attach", "-t", self.id])


def own_server(environ: Mapping[str, str]) -> str:
    return _socket(environ.get("TMUX"))


def is_in_popup(environ: Mapping[str, str]) -> bool:
    """A popup has a session of its own, which is no pane's."""
    sessions = {pane.session for pane in _listed(own_server(environ), environ)}
    return bool(environ.get("TMUX")) and os.getsid(0) not in sessions


def panes_of(pid: int, folder: str, environ: Mapping[str, str]) -> list[Pane]:
    """A shared server has no terminal. Its threads are then looked for where the same program runs in their folder."""
    servers = dict.fromkeys([own_server(environ), _socket(processes.inherited(pid, "TMUX"))])
    panes = {pane.session: pane for server in servers for pane in _listed(server, environ)}
    with suppress(psutil.Error, OSError):
        process = psutil.Process(pid)
        if own := panes.get(os.getsid(pid)):
            return [own]
        if fitting := [panes[session] for session in dict.fromkeys(_front_ends(process, folder)) if session in panes]:
            return fitting
        return [panes[parent.pid] for parent in process.parents() if parent.pid in panes][:1]
    return []


def go_to(pane: Pane, environ: Mapping[str, str]) -> None:
    steps = "select-window", "-t", pane.id, ";", "select-pane", "-t", pane.id, ";", "switch-client", "-t", pane.id
    if (done := _tmux(pane.server, environ, *steps)).returncode and "no current client" not in done.stderr:
        raise TowerError(f"tmux cannot go to {pane.place}: {done.stderr}")


def _front_ends(server: psutil.Process, folder: str) -> list[int]:
    found = []
    for process in processes.mine() if server.terminal() is None else ():
        with suppress(psutil.Error, OSError):
            if process.name() == server.name() and process.cwd() == folder:
                found.append(os.getsid(process.pid))
    return found


def _socket(variable: str | None) -> str:
    return (variable or "").rsplit(",", 2)[0]


def _listed(server: str, environ: Mapping[str, str]) -> list[Pane]:
    # A session's name cannot hold a colon, and a socket's path can hold anything.
    fields = "#{pane_id}:#{pane_pid}:#{session_name}:#{window_index}.#{pane_index}:#{socket_path}"
    rows = (row.split(":", 4) for row in _tmux(server, environ, "list-panes", "-a", "-F", fields).stdout.splitlines())
    return [Pane(row[0], int(row[1]), f"{row[2]}:{row[3]}", row[4]) for row in rows if len(row) == 5]


def _tmux(server: str, environ: Mapping[str, str], *words: str) -> "subprocess.CompletedProcess[str]":
    command = ["tmux", *(["-S", server] if server else []), *words]
    try:
        return subprocess.run(
            command, env=environ, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=_PATIENCE
        )
    except FileNotFoundError:
        raise TowerError("tmux is not installed") from None
    except subprocess.TimeoutExpired:
        raise TowerError("tmux does not answer") from None
