"""This module reads the small file that each running Claude Code keeps about its session."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from tower.core import events as ev
from tower.core.text import line
from tower.core.thread import Thread
from tower.runtimes.base import BrokenRecord, ProcessEvidence
from tower.runtimes.common.records import decode

_LOG_LAG_S = 1.5
"""The transcript has caught up with a change of status after this long."""
_HOOK_LAG_S = 1.0
"""The hooks and the file agree about a permission prompt after this long."""


class SessionFile(msgspec.Struct):
    """A SessionFile is the content of `sessions/PID.json`. Its times are in milliseconds."""

    pid: int
    sessionId: str
    startedAt: float = 0
    procStart: str | int | None = None
    entrypoint: str = ""
    status: str | None = None
    waitingFor: str | None = None
    statusUpdatedAt: float | None = None

    @property
    def is_headless(self) -> bool:
        return self.entrypoint == "sdk-cli"

    def evidence(self) -> ProcessEvidence:
        start_ticks = str(self.procStart) if self.procStart else None
        return ProcessEvidence(self.pid, started_by=self.startedAt / 1000, start_ticks=start_ticks)


_SESSION_FILE = msgspec.json.Decoder(SessionFile)


def read(folder: Path) -> list[SessionFile]:
    """Reads all session files, oldest first. The `.key` files beside them are secrets, and are never opened."""
    found = []
    for path in folder.glob("[0-9]*.json"):
        with suppress(OSError, BrokenRecord):
            found.append(decode(_SESSION_FILE, path.read_bytes()))
    return sorted(found, key=lambda session: session.startedAt)


def open_among(threads: Sequence[Thread], folder: Path) -> dict[str, int]:
    """Returns the pid of each session that a person has open. After `/clear`, a process's file names another."""
    current = {(session.sessionId, session.pid) for session in read(folder) if not session.is_headless}
    pids = {thread.id: process.pid for thread in threads if (process := thread.process)}
    return dict(pids.items() & current)


def reconcile(session: SessionFile, swarm: list[Thread], now: float) -> list[ev.Event]:
    """Returns the events that bring a swarm in line with its session's status. `swarm` starts with its root."""
    root = swarm[0]
    changed_at = (session.statusUpdatedAt or 0) / 1000
    if session.status == "waiting" and session.waitingFor != "dialog open":
        # The file still says "waiting" for a moment after an answer from tower.
        last_change = max(changed_at, *(thread.answered_at for thread in swarm))
        if any(map(_is_asking, swarm)) or now - last_change < _HOOK_LAG_S:
            return []
        return [_guess_question(session, swarm, changed_at, now)]
    events: list[ev.Event] = [
        ev.QuestionAnswered(thread.id, now)
        for thread in swarm
        if session.status != "waiting" and _was_answered(thread, root, changed_at, now)
    ]
    # A turn that the user takes back at once leaves no line in the transcript.
    quiet_since = max(root.active_at, root.hooked_at or 0)
    if session.status == "idle" and root.in_turn and quiet_since < changed_at < now - _LOG_LAG_S:
        events.append(ev.TurnEnded(root.id, changed_at, "done", "idle"))
    return events


def _was_answered(thread: Thread, root: Thread, changed_at: float, now: float) -> bool:
    """Says whether a thread's question is over, given that its session shows no dialog."""
    question = thread.question
    # The held hook of a child may be what keeps its dialog from opening. That hook ends with the question.
    if question is None or (question.ref and thread is not root):
        return False
    return now - question.at > _LOG_LAG_S or (question.ref is not None and changed_at > question.at)


def _is_asking(thread: Thread) -> bool:
    return thread.question is not None or any(call.role == "ask" for call in thread.open_calls())


def _guess_question(session: SessionFile, swarm: list[Thread], changed_at: float, now: float) -> ev.QuestionAsked:
    """Without hooks nothing names the thread that asks, so this picks the one whose call came last before."""
    root = swarm[0]
    calls = [(call, thread) for thread in swarm for call in thread.open_calls() if call.role == "work"]
    earlier = [(call, thread) for call, thread in calls if call.started <= changed_at + 0.1] or calls
    # The main thread's own call is not logged while its prompt is up: its request just looks unanswered.
    if not earlier or (root.requested_at and all(call.started < changed_at - _LOG_LAG_S for call, _ in earlier)):
        return ev.QuestionAsked(root.id, now, line(session.waitingFor or "input needed"))
    call, thread = max(earlier, key=lambda entry: entry[0].started)
    return ev.QuestionAsked(thread.id, now, f"approve `{call.summary}`?", call.id)
