"""The small file that each running Claude Code keeps about itself."""

from contextlib import suppress
from pathlib import Path

import msgspec

from tower.core import events as ev
from tower.core.text import line
from tower.core.thread import Thread
from tower.runtimes.base import BrokenRecord, ProcessEvidence
from tower.runtimes.common.records import decode

_SETTLED = 1.5
"""Seconds after which the log has caught up with a change of status."""


class Session(msgspec.Struct):
    pid: int
    sessionId: str
    startedAt: float = 0
    procStart: str | int | None = None
    entrypoint: str = ""
    status: str | None = None
    waitingFor: str | None = None
    statusUpdatedAt: float | None = None

    def sighting(self) -> ProcessEvidence:
        return ProcessEvidence(
            self.pid, started_by=self.startedAt / 1000, start_ticks=str(self.procStart or "") or None
        )


_SESSION = msgspec.json.Decoder(Session)


def read(folder: Path) -> list[Session]:
    """The `.key` files beside these are secrets, and are never opened."""
    found = []
    for path in folder.glob("[0-9]*.json"):
        with suppress(OSError, BrokenRecord):
            found.append(decode(_SESSION, path.read_bytes()))
    return sorted(found, key=lambda session: session.startedAt)


def is_headless(folder: Path, session: str) -> bool:
    return any(found.sessionId == session and found.entrypoint == "sdk-cli" for found in read(folder))


def reconcile(session: Session, swarm: list[Thread], now: float) -> list[ev.Event]:
    """The status is the whole session's. `swarm` starts with its root."""
    root, changed = swarm[0], (session.statusUpdatedAt or 0) / 1000
    asking = [thread for thread in swarm if thread.question]
    if session.status == "waiting" and session.waitingFor != "dialog open":
        known = asking or any(call.role == "ask" for thread in swarm for call in thread.open_calls())
        return [] if known or now - changed < _SETTLED / 3 else [_guess(session, swarm, changed, now)]
    events: list[ev.Event] = [
        ev.QuestionAnswered(thread.id, now)
        for thread in asking
        if thread.question and session.status != "waiting" and now - thread.question.at > _SETTLED
    ]
    # A turn that the user takes back at once leaves no line.
    quiet_since = max(root.active_at, root.hooked_at or 0)
    if session.status == "idle" and root.in_turn and quiet_since < changed < now - _SETTLED:
        events.append(ev.TurnEnded(root.id, changed, "done", "idle"))
    return events


def _guess(session: Session, swarm: list[Thread], changed: float, now: float) -> ev.QuestionAsked:
    """Without hooks nothing names the thread that asks. It is taken to be the one whose call came last before."""
    calls = [(call, thread) for thread in swarm for call in thread.open_calls() if call.role == "work"]
    before = [entry for entry in calls if entry[0].started <= changed + 0.1] or calls
    # The main thread's own call is not logged while its prompt is up: its request just looks unanswered.
    if not before or (swarm[0].requested_at and all(call.started < changed - _SETTLED for call, _ in before)):
        return ev.QuestionAsked(swarm[0].id, now, line(session.waitingFor or "input needed"))
    call, thread = max(before, key=lambda entry: entry[0].started)
    return ev.QuestionAsked(thread.id, now, f"approve `{call.summary}`?", call.id)
