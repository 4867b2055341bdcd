"""This module finds the tmux pane in which a process runs, and goes there."""

import os
import secrets
import shlex
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import psutil

from tower.core.errors import TowerError
from tower.system import processes

_COMMAND_TIMEOUT_S = 5


class TmuxPane(NamedTuple):
    """A TmuxPane is one pane of a tmux server."""

    id: str
    session: int
    """This is the session id of the pane's processes, which is the pid of the one that tmux started."""
    place: str
    """This is the address that the user knows, such as work:2.1."""
    server: str
    """This is the path of the server's socket."""
    title: str

    @property
    def attach_command(self) -> str:
        server = [] if self.server.endswith("/default") else ["-S", self.server]
        return shlex.join(["tmux", *server, "attach", "-t", self.id])


def own_server(environ: Mapping[str, str]) -> str:
    """Returns the socket of the tmux server that this process runs in, or an empty string."""
    return _socket_path(environ.get("TMUX"))


def is_in_popup(environ: Mapping[str, str]) -> bool:
    """A popup is recognised by its process session, which belongs to no pane."""
    sessions = {pane.session for pane in _list_panes(own_server(environ), environ)}
    return bool(environ.get("TMUX")) and os.getsid(0) not in sessions


def panes_of(pid: int, folder: str, environ: Mapping[str, str]) -> list[TmuxPane]:
    """Returns the panes in which the user may find a thread that this process runs in this folder.

    A runtime's shared server has no terminal. Its threads are looked for where the same program runs in their folder.
    """
    servers = dict.fromkeys([own_server(environ), _socket_path(processes.inherited(pid, "TMUX"))])
    panes = {pane.session: pane for server in servers for pane in _list_panes(server, environ)}
    with suppress(psutil.Error, OSError):
        process = psutil.Process(pid)
        if own := panes.get(os.getsid(pid)):
            return [own]
        sessions = dict.fromkeys(_front_end_sessions(process, folder))
        if fitting := [panes[session] for session in sessions if session in panes]:
            return fitting
        return [panes[parent.pid] for parent in process.parents() if parent.pid in panes][:1]
    return []


def go_to(pane: TmuxPane, environ: Mapping[str, str]) -> None:
    steps = "select-window", "-t", pane.id, ";", "select-pane", "-t", pane.id, ";", "switch-client", "-t", pane.id
    done = _tmux(pane.server, environ, *steps)
    if done.returncode and "no current client" not in done.stderr:
        raise TowerError(f"tmux cannot go to {pane.place}: {done.stderr}")


def _front_end_sessions(server: psutil.Process, folder: str) -> list[int]:
    """Returns the session of each process that runs the same program as a shared server, in this folder."""
    if server.terminal() is not None:
        return []
    # OpenCode's server is `opencode.exe`, on Linux too.
    program = server.name().partition(".")[0]
    found = []
    for process in processes.of_this_user():
        with suppress(psutil.Error, OSError):
            if process.name().partition(".")[0] == program and process.cwd() == folder:
                found.append(os.getsid(process.pid))
    return found


def _socket_path(variable: str | None) -> str:
    """Takes the socket's path out of the value of $TMUX, where a pid and a session number follow it."""
    return (variable or "").rsplit(",", 2)[0]


def _list_panes(server: str, environ: Mapping[str, str]) -> list[TmuxPane]:
    # Names and paths can hold any printable character, and tmux rewrites the others. So the separator is random.
    separator = f"<{secrets.token_hex(4)}>"
    place = "#{session_name}:#{window_index}.#{pane_index}"
    fields = separator.join(["#{pane_id}", "#{pane_pid}", place, "#{socket_path}", "#{pane_title}"])
    listed = _tmux(server, environ, "list-panes", "-a", "-F", fields).stdout
    rows = (row.split(separator) for row in listed.split("\n"))
    return [TmuxPane(row[0], int(row[1]), *row[2:]) for row in rows if len(row) == 5]


def _tmux(server: str, environ: Mapping[str, str], *words: str) -> "subprocess.CompletedProcess[str]":
    command = ["tmux", *(["-S", server] if server else []), *words]
    try:
        return subprocess.run(
            command,
            env=environ,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_COMMAND_TIMEOUT_S,
        )
    except FileNotFoundError:
        raise TowerError("tmux is not installed") from None
    except subprocess.TimeoutExpired:
        raise TowerError("tmux does not answer") from None
