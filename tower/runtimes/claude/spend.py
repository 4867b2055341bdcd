"""This module tells which request a transcript's line belongs to, and what the line adds to its usage.

A reply is logged once for each of its blocks, and copied whole into forks and side questions. So each request has a
number by which a ledger knows it in every file.
"""

from tower.core import events as ev
from tower.runtimes.claude.records import Message, Record, Usage
from tower.runtimes.common.ledger import Ledger, digest

_SHORTEST_UNIQUE_ID = 16
"""A provider's own message ids are longer than this. Some relays give every reply one short word instead."""


class Requests:
    """Requests numbers the requests of one conversation, even where a relay gives them all the same message id."""

    def __init__(self) -> None:
        self._number = 0
        self._message_id: str | None = None
        self._request_id: str | None = None
        self._prompt = 0
        self.is_answered = False
        """A prompt or a tool's result has come since the last line of a reply."""

    def number(self, record: Record, message: Message, at: float) -> int:
        """Returns the number of the request that this line is a part of."""
        message_id = message.id or record.uuid or str(at)
        prompt = message.usage.prompt if message.usage else 0
        if message_id != self._message_id or self._is_another(record, message, prompt):
            is_unique = record.requestId or len(message_id) >= _SHORTEST_UNIQUE_ID
            # A copy keeps the id, the size of the prompt and the line's time, but may have another request id.
            time = "" if is_unique or not record.uuid else record.timestamp
            self._number = digest(f"{message_id} {prompt} {time}")
            self._message_id = message_id
        self._request_id = record.requestId
        self._prompt = prompt
        self.is_answered = False
        return self._number

    def _is_another(self, record: Record, message: Message, prompt: int) -> bool:
        """Says whether a line with the same message id as the last reply belongs to a new request."""
        if record.requestId and self._request_id:
            return record.requestId != self._request_id
        if not self.is_answered:
            return False
        if prompt and self._prompt and prompt != self._prompt:
            return True
        # Tools start while a reply still streams, so a result can lie between two calls of one reply.
        is_call = any(block.type == "tool_use" for block in message.blocks)
        return not is_call or len(message.id or "") < _SHORTEST_UNIQUE_ID


def spent(
    ledger: Ledger,
    request: int,
    thread: str,
    at: float,
    usage: Usage,
    model: str | None,
    side: bool,
    provider: str | None = None,
    searches: int = 0,
) -> list[ev.Event]:
    """Returns the events for what this line adds to the largest usage seen for the request.

    `searches` are those that the earlier lines of the reply did not count.
    """
    events: list[ev.Event] = []
    owner, more, whole = ledger.count(request, thread, usage.tokens())
    if more.total:
        long_cache_write = min(usage.long_cache_write, more.cache_write)
        prompt = whole.total - whole.output
        terms = usage.terms()
        events.append(
            ev.TokensSpent(
                owner, at, more, model, prompt, side, long_cache_write, None, None, provider, terms, searches
            )
        )
    for index, step in enumerate(usage.iterations or ()):
        # An advisor's tokens are left out of the reply's own totals.
        if step.type == "advisor_message":
            events += spent(ledger, digest(f"{request}/{index}"), thread, at, step, step.model, True, provider)
    return events
