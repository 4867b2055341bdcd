"""This module looks up the few facts in a running session's log that no event carries."""

import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from tower.runtimes.base import BrokenRecord
from tower.runtimes.common.records import decode, text_at
from tower.runtimes.copilot.records import FIELDS, RECORD

_WANTED_TYPES = (
    b'"session.usage_record"',
    b'"session.permissions_changed"',
    b'"permission.completed"',
    b'"session.resume"',
)


class LogFacts:
    """LogFacts follows one log on request, from where it last stopped. It must be used off the event loop."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0
        self._reading = threading.Lock()
        self.threads_by_shell: dict[str, str] = {}
        """This maps the id in the environment of a command to its thread. For a child the two differ."""
        self.asks_nobody: bool | None = None
        """This says whether all calls are allowed, or are judged by a model. It is None until the log has said."""
        self.approvals: list[Any] = []
        """The user has given these approvals for the rest of the session, in Copilot's own dialog."""

    def catch_up(self) -> None:
        with self._reading, suppress(OSError), self._path.open("rb") as file:
            if file.seek(0, 2) < self._offset:
                # The user has rewound the session.
                self._offset = 0
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._offset += len(line)
                if any(wanted in line for wanted in _WANTED_TYPES):
                    with suppress(BrokenRecord):
                        self._take(line)

    def _take(self, line: bytes) -> None:
        record = decode(RECORD, line)
        match record.type, decode(FIELDS, record.data):
            case "session.usage_record", {"usage": {"accounting": {"sourceSessionId": str(shell)}}}:
                self.threads_by_shell[shell] = record.agentId or self._path.parent.name
            case "session.permissions_changed", change if record.agentId is None:
                mode = text_at(change, "mode", "allowAllPermissionMode")
                self.asks_nobody = mode not in ("", "manual", "off") or change.get("allowAllPermissions") is True
            case "permission.completed", {"result": {"approval": approval}}:
                self.approvals.append(approval)
            case "session.resume", _:
                self.asks_nobody = None
                self.approvals = []
