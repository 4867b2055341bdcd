"""This module finds the Codex sessions that a person has open."""

from collections.abc import Sequence

from tower.core.thread import Thread
from tower.runtimes.base import Command, Machine
from tower.runtimes.codex import rollouts
from tower.runtimes.common.clients import ClientMatcher, by_process


class CodexSessionFinder:
    """A CodexSessionFinder tells an open session from a headless run, and from one that is merely still loaded."""

    def __init__(self) -> None:
        self._matcher = ClientMatcher(_is_headless, lambda session: rollouts.creation_time(session.id) or session.born)

    def find(self, machine: Machine, sessions: Sequence[Thread]) -> dict[str, int]:
        found: dict[str, int] = {}
        in_shared_server: list[Thread] = []
        for process, own in by_process(sessions, machine):
            loaded = _loaded_threads(process)
            own = [session for session in own if session.id in loaded]
            if any(session.direct for session in own):
                in_shared_server += own
            elif not _is_headless(process.arguments()):
                found |= {session.id: process.pid for session in own}
        if in_shared_server:
            # The server keeps a session loaded for a minute after its client has gone.
            clients = [each for each in machine.commands_named("codex") if "app-server" not in each.arguments()]
            found |= self._matcher.match(in_shared_server, clients)
        return found


def _loaded_threads(process: Command) -> set[str | None]:
    """A process has a lock or a rollout open for each thread that it has loaded."""
    return {path.stem if path.suffix == ".lock" else rollouts.thread_in_name(path) for path in process.open_files()}


def _is_headless(arguments: Sequence[str]) -> bool:
    return not {"exec", "e", "review", "mcp-server"}.isdisjoint(arguments)
