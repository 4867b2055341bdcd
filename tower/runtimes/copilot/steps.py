"""This module follows the tool calls of each thread's latest reply, to tell when its next request comes.

No hook marks a request. Copilot asks about every call of a reply before it runs any, and sends the next request when
all have returned. Hooks do not name a call, so calls are told apart by their content.
"""

from collections import Counter, deque
from itertools import count
from typing import NamedTuple

from tower.core import events as ev
from tower.core.thread import Thread
from tower.runtimes.common.tool_call import ToolCall
from tower.runtimes.copilot import tools

_MAX_AWAITED_SPAWNS = 256
_SERIALS = count(1)


class OpenCall(NamedTuple):
    """An OpenCall is a tool call that has had its preToolUse hook, and has not returned."""

    id: str
    tool_call: ToolCall
    asked_at: float
    spawn: ev.Spawn | None


class StepTracker:
    """A StepTracker knows which calls of one thread's latest reply are still open."""

    def __init__(self, thread: str, now: float) -> None:
        self._thread = thread
        self._open: list[OpenCall] = []
        self._returned: Counter[str] = Counter()
        """This counts the calls of the reply that have returned, by their summary."""
        self._spawns_in_reply: Counter[str] = Counter()
        self._awaited_spawns: deque[OpenCall] = deque(maxlen=_MAX_AWAITED_SPAWNS)
        self._unseen_before: float | None = now
        """The reply may have calls from before this time, as after a restart of the daemon. Only the log has those."""

    def start_request(self) -> None:
        self._open.clear()
        self._returned.clear()
        self._spawns_in_reply.clear()
        self._unseen_before = None

    def open(self, tool_call: ToolCall, known: Thread | None, now: float) -> OpenCall:
        self._drop_refused(known)
        if self._returned or not self._open:
            # This is a new reply. Its request may have passed no hook, as happens after a refused call.
            unseen_before = None if self._returned else self._unseen_before
            self.start_request()
            self._unseen_before = unseen_before
        spawn = None
        if tool_call.child:
            spawn = ev.Spawn(tools.stand_in(self._thread, tool_call, self._spawns_in_reply), *tool_call.child)
        call = OpenCall(f"hook-{next(_SERIALS)}", tool_call, now, spawn)
        self._open.append(call)
        if spawn:
            self._awaited_spawns.append(call)
        return call

    def work_before(self, call: OpenCall) -> str:
        """Returns the id of the last call ahead of this one that may have taken a slot."""
        earlier = self._open[: self._open.index(call)]
        return next((other.id for other in reversed(earlier) if other.tool_call.role == "work"), "")

    def refuse(self, call: OpenCall) -> None:
        """No hook follows a call that was refused."""
        if call in self._open:
            self._open.remove(call)
        if call in self._awaited_spawns:
            self._awaited_spawns.remove(call)

    def close(self, tool_call: ToolCall) -> OpenCall | None:
        """Notes that a call has returned. A hook may have changed its input since it was opened."""
        self._returned[tool_call.summary] += 1
        same_tool = [call for call in self._open if call.tool_call.tool == tool_call.tool]
        alike = [call for call in same_tool if call.tool_call.summary == tool_call.summary]
        same = [call for call in alike if call.tool_call.fingerprint == tool_call.fingerprint]
        # A call that is not known may be from before tower's time, and must not take the place of another.
        candidates = same or alike or (same_tool if self._unseen_before is None else [])
        if candidates:
            self._open.remove(candidates[0])
        return candidates[0] if candidates else None

    def has_open_calls(self, known: Thread | None) -> bool:
        self._drop_refused(known)
        if self._open or known is None or self._unseen_before is None:
            return bool(self._open)
        logged = Counter(call.summary for call in known.open_calls() if call.started < self._unseen_before)
        return bool(logged - self._returned)

    def _drop_refused(self, known: Thread | None) -> None:
        """Only the log shows that the user, or another tool's hook, has refused a call."""
        if not (known and self._open):
            return
        for logged in known.calls.values():
            if logged.result == "refused":
                for call in self._open:
                    if call.tool_call.summary == logged.summary and call.asked_at <= (logged.ended or 0):
                        self.refuse(call)
                        break

    def needing_permission(self, command: str | None, path: str) -> OpenCall | None:
        """Finds the open call that runs this command, or without one writes this file."""
        for call in self._open:
            names = [name for name, touch in call.tool_call.files if touch != "read"]
            if call.tool_call.command == command and (command or any(map(path.endswith, names))):
                return call
        return None

    def take_spawn(self, prompt: str) -> OpenCall | None:
        """Returns the spawn call from which a child with this first prompt has come."""
        for call in self._awaited_spawns:
            if prompt.endswith(call.tool_call.arguments.get("prompt") or "\0"):
                self._awaited_spawns.remove(call)
                return call
        return None
