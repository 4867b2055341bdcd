"""This module finds the sessions that are open for another prompt, and tells when one begins to wait for its user."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from math import inf
from pathlib import Path

import msgspec

from tower.core import events as ev
from tower.core.states import may_be_woken
from tower.core.thread import Thread
from tower.core.tree import Tree
from tower.runtimes.base import Machine, Runtime
from tower.system import files

_PROBE_INTERVAL_S = 10.0
"""A program can leave a session and go on running, as after `/clear`. Only a new probe shows that."""
_SETTLE_S = 1.0
"""A turn can go on just after its end, as when a prompt was queued or a hook blocks the stop."""
_MAX_DISMISSALS = 1000


class _DismissalFile(msgspec.Struct):
    """A _DismissalFile says when the turn ended that the operator last dismissed, by session."""

    version: int
    turns: dict[str, float]


class OpenSessions:
    """OpenSessions is the probe that keeps `Thread.client` current, and reports each turn that is left to the user.

    It only reads the tree. Dismissals are kept in a file, so that a daemon that starts again calls nobody twice.
    """

    def __init__(self, runtimes: Mapping[str, Runtime], machine: Machine, tree: Tree, dismissals: Path) -> None:
        self._runtimes = runtimes
        self._machine = machine
        self._tree = tree
        self._path = dismissals
        self._dismissed = _read_dismissals(dismissals)
        self._clients: dict[str, int] = {}
        self._probed_for: object = None
        self._probed_at = -inf

    async def check(self, now: float) -> list[ev.Event]:
        sessions = self._tree.select(_is_hosted_root)
        turns = [(session.id, session.process, len(session.lives), session.in_turn) for session in sessions]
        has_client_gone = any(self._machine.command(pid) is None for pid in set(self._clients.values()))
        is_due = not 0 <= now - self._probed_at < _PROBE_INTERVAL_S
        if turns != self._probed_for or has_client_gone or is_due:
            self._probed_for = turns
            self._probed_at = now
            self._clients = await asyncio.to_thread(self._probe, sessions) if sessions else {}

        events: list[ev.Event] = []
        for session in sessions:
            client = self._clients.get(session.id)
            if client != session.client:
                events.append(ev.ClientChanged(session.id, now, client))
            ending = session.ending
            if client is None or ending is None:
                continue
            if not session.is_awaiting_user and self._has_settled(session, now):
                events.append(ev.UserAwaited(session.id, now, ending.at))
            if not session.is_dismissed and self._dismissed.get(session.id) == ending.at:
                events.append(ev.TurnDismissed(session.id, now, ending.at))
        return events

    def _probe(self, sessions: list[Thread]) -> dict[str, int]:
        found: dict[str, int] = {}
        for runtime in self._runtimes.values():
            if own := [session for session in sessions if session.runtime == runtime.name]:
                found |= runtime.open_sessions(self._machine, own)
        return found

    def _has_settled(self, session: Thread, now: float) -> bool:
        """Says whether a session that has ended its turn will not go on by itself."""
        return abs(now - session.heard_at) >= _SETTLE_S and not may_be_woken(session, self._tree, now)

    async def dismiss(self, sessions: list[Thread], now: float) -> list[ev.Event]:
        events = [ev.TurnDismissed(session.id, now, session.ending.at) for session in sessions if session.ending]
        self._dismissed |= {event.thread: event.ended_at for event in events}
        newest = sorted(self._dismissed.items(), key=lambda entry: entry[1])[-_MAX_DISMISSALS:]
        self._dismissed = dict(newest)
        # On a full disk the dismissal still holds for as long as the daemon runs.
        with suppress(OSError):
            await asyncio.to_thread(files.replace, self._path, msgspec.json.encode(_DismissalFile(1, self._dismissed)))
        return list(events)


def _read_dismissals(path: Path) -> dict[str, float]:
    """A file that cannot be read counts as empty, which at worst shows a finished turn once more."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=_DismissalFile).turns
    except (OSError, msgspec.DecodeError):
        return {}


def _is_hosted_root(thread: Thread) -> bool:
    return thread.process is not None and thread.parent is None and not thread.is_planned
