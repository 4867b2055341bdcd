"""This module finds the OpenCode sessions that a person has open."""

from collections.abc import Sequence

from tower.core.thread import Thread
from tower.runtimes.base import Machine
from tower.runtimes.common.clients import ClientMatcher, by_process


class OpenCodeSessionFinder:
    """An OpenCodeSessionFinder tells an open session from a headless run, and from one that its user has left."""

    def __init__(self) -> None:
        self._matcher = ClientMatcher(_is_headless, lambda session: session.born)

    def find(self, machine: Machine, sessions: Sequence[Thread]) -> dict[str, int]:
        found: dict[str, int] = {}
        in_server: list[Thread] = []
        for process, own in by_process(sessions, machine):
            if "serve" in process.arguments():
                in_server += own
            elif not _is_headless(process.arguments()):
                found |= {session.id: process.pid for session in own}
        if in_server:
            clients = [each for each in machine.commands_named("opencode") if "serve" not in each.arguments()]
            found |= self._matcher.match(in_server, clients)
        return _without_left_sessions(found, sessions)


def _without_left_sessions(clients: dict[str, int], sessions: Sequence[Thread]) -> dict[str, int]:
    """OpenCode never unloads a session. One is left if its client has since been given a prompt for another."""
    last_turns = {session.id: session.lives[-1] for session in sessions if session.id in clients and session.lives}
    prompted_at: dict[int, float] = {}
    for name, turn in last_turns.items():
        prompted_at[clients[name]] = max(prompted_at.get(clients[name], 0), turn.start)
    return {name: clients[name] for name, turn in last_turns.items() if turn.end >= prompted_at[clients[name]]}


def _is_headless(arguments: Sequence[str]) -> bool:
    return "run" in arguments
