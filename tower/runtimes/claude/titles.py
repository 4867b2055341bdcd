"""This module picks a session's title from the several kinds of record that can name it."""

from tower.core.text import line
from tower.runtimes.claude.records import Record

TITLE_TYPES = ("summary", "ai-title", "agent-name", "custom-title")
"""A later type in this list wins over an earlier one, whichever was logged last."""
_MAX_WAITING_SUMMARIES = 100


class Titles:
    """Titles keeps the rank of a session's title so far, and the summaries that may yet turn out to be its own."""

    def __init__(self) -> None:
        self._rank = 0
        self.waiting: dict[str, str] = {}
        """Older versions title a conversation by its last message, and log that in any session of the project."""

    def of_record(self, record: Record, last_message: str | None) -> str:
        """Returns the title in a record of one of the TITLE_TYPES, unless the session has a better one."""
        text = record.customTitle or record.aiTitle or record.agentName or record.summary
        if not isinstance(text, str):
            return ""
        if record.type == "summary" and record.leafUuid not in (None, last_message):
            if len(self.waiting) < _MAX_WAITING_SUMMARIES:
                self.waiting[str(record.leafUuid)] = text
            return ""
        return self._offer(TITLE_TYPES.index(record.type), text)

    def of_message(self, uuid: str) -> str:
        """Returns the title in the summary that was waiting for this message."""
        return self._offer(0, self.waiting.pop(uuid))

    def _offer(self, rank: int, text: str) -> str:
        if rank < self._rank:
            return ""
        self._rank = rank
        return line(text)
