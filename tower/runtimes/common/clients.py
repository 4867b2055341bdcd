"""This module finds the program that shows each session of a shared server.

Codex and OpenCode 2 run their sessions in one background server, which outlives the terminal programs that are its
clients. Neither says which client shows which session, so that is inferred from folders, arguments and start times.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tower.core.thread import Thread
from tower.runtimes.base import Command, Machine

_START_TIME_SLACK_S = 2.0


class _Client(NamedTuple):
    """A _Client is a process that may show a session."""

    pid: int
    started: float
    folder: str
    arguments: tuple[str, ...]

    def names(self, session: Thread) -> bool:
        """Says whether it was started with the session's id, as in a resume, or with its first prompt."""
        return session.id in self.arguments or (bool(session.task) and session.task in self.arguments)

    def may_show(self, session: Thread) -> bool:
        if session.id in self.arguments:
            return True
        folders = [self.folder, *(os.path.normpath(os.path.join(self.folder, word)) for word in self.arguments[1:])]
        return session.cwd in folders and self.started <= _prompted_at(session) + _START_TIME_SLACK_S


class ClientMatcher:
    """A ClientMatcher pairs the sessions of one runtime's shared server with the clients that show them."""

    def __init__(self, is_headless: Callable[[Sequence[str]], bool], created_at: Callable[[Thread], float]) -> None:
        """`is_headless` is given a client's arguments."""
        self._is_headless = is_headless
        self._created_at = created_at
        self._last_match: dict[str, tuple[_Client, float]] = {}
        """This holds each session's client, and the start of the turn in which it was seen."""

    def match(self, sessions: Sequence[Thread], commands: Sequence[Command]) -> dict[str, int]:
        """Returns the pid of the client of each session that has one with an interface."""
        clients = [_Client(each.pid, each.started, each.folder() or "", tuple(each.arguments())) for each in commands]
        pairs = [
            (session, client)
            for session in sessions
            for client in clients
            if client.may_show(session) and (session.id in client.arguments or not self._was_left(session, clients))
        ]
        pairs.sort(key=lambda pair: self._distance(*pair))
        found: dict[Thread, _Client] = {}
        for session, client in pairs:
            if session not in found and client not in found.values():
                found[session] = client
        # A client can begin further sessions, so one that is left over shares the likeliest client.
        for session, client in pairs:
            found.setdefault(session, client)

        known = {session.id for session in sessions}
        self._last_match = {name: match for name, match in self._last_match.items() if name in known}
        self._last_match |= {session.id: (client, _prompted_at(session)) for session, client in found.items()}
        return {session.id: client.pid for session, client in found.items() if not self._is_headless(client.arguments)}

    def _was_left(self, session: Thread, clients: list[_Client]) -> bool:
        """Says whether the session's client has exited, and nobody has given it a prompt since."""
        if session.id not in self._last_match:
            return False
        client, prompted_at = self._last_match[session.id]
        return client not in clients and prompted_at == _prompted_at(session)

    def _distance(self, session: Thread, client: _Client) -> tuple[bool, bool, float]:
        """A client makes its first session soon after it starts, so the best pair is the closest in that order."""
        delay = self._created_at(session) - client.started
        return not client.names(session), delay < 0, abs(delay)


def _prompted_at(session: Thread) -> float:
    return session.lives[-1].start if session.lives else session.born


def by_process(sessions: Sequence[Thread], machine: Machine) -> Iterator[tuple[Command, list[Thread]]]:
    """Yields each process that runs some of the sessions, with those."""
    groups: dict[int, list[Thread]] = {}
    for session in sessions:
        if process := session.process:
            groups.setdefault(process.pid, []).append(session)
    for pid, own in groups.items():
        if command := machine.command(pid):
            yield command, own
