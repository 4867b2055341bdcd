"""This module puts the messages that tower keeps for a thread among the entries of its log, each one once."""

from collections import deque
from collections.abc import Sequence
from operator import attrgetter

from tower.core.messages import AgentMessage, is_echo
from tower.core.text import prose
from tower.core.transcript import Entry, Excerpt

_LOG_TIME_RESOLUTION_S = 0.001
_MESSAGE_POSITION = -1
"""A message is in no log, so its entry has this position, and its rank among the thread's messages as its index."""


def woven(entries: list[Entry], messages: Sequence[AgentMessage], has_earlier: bool, has_later: bool) -> list[Entry]:
    """Returns some neighbouring entries with the messages of their time, and without the log's own copies of those."""
    if not messages:
        return entries
    echoes = [entry for entry in entries if entry.kind in ("prompt", "note") and is_echo(entry.text, messages)]
    placed = (_note(rank, message, _time_of(message, echoes)) for rank, message in enumerate(messages))
    notes = deque(sorted(placed, key=attrgetter("at")))
    while has_earlier and notes and (not entries or notes[0].at < entries[0].at):
        notes.popleft()
    found = []
    for entry in entries:
        while notes and notes[0].at <= entry.at:
            found.append(notes.popleft())
        if entry not in echoes:
            found.append(entry)
    return found if has_later else [*found, *notes]


def _time_of(message: AgentMessage, echoes: list[Entry]) -> float:
    """A message stands where it was sent until it is settled, and then where the thread got it.

    The log knows that best, since a runtime may keep a message until the reply in flight is over.
    """
    if message.state == "delivered":
        for echo in echoes:
            if echo.at >= message.sent_at - _LOG_TIME_RESOLUTION_S and is_echo(echo.text, [message]):
                return echo.at
    return message.settled_at or message.sent_at


def _note(rank: int, message: AgentMessage, at: float) -> Entry:
    return Entry(
        at,
        "note",
        prose(message.text, len(message.text)),
        detail=prose(message.reason),
        form="message" if message.sender == "operator" else "",
        outcome=message.state,
        position=_MESSAGE_POSITION,
        index=rank,
    )


class EntryStream:
    """An EntryStream takes the pages of a transcript in order, and gives each entry once.

    A message is given again when its state changes.
    """

    def __init__(self) -> None:
        self._given: set[tuple[int, int]] = set()
        self._states: dict[str, str] = {}

    def take(self, page: Excerpt, messages: Sequence[AgentMessage]) -> list[Entry]:
        fresh = []
        for entry in woven(page.entries, messages, False, page.has_later):
            if entry.position != _MESSAGE_POSITION:
                is_given = entry.key in self._given
                self._given.add(entry.key)
            else:
                message = messages[entry.index]
                is_given = self._states.get(message.id) == message.state
                self._states[message.id] = message.state
            if not is_given:
                fresh.append(entry)
        # Only entries from the page's end on can come again.
        self._given = {key for key in self._given if key[0] >= page.end}
        return fresh

    def restart(self) -> None:
        """Prepares for pages of another source, whose keys have nothing to do with those so far."""
        self._given.clear()
