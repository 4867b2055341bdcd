"""This module tells which request a transcript's line belongs to, and what the line adds to its usage.

A reply is logged once for each of its blocks, and copied whole into forks and side questions. So each request has a
number by which a ledger knows it in every file.
"""

from tower.core import events as ev
from tower.runtimes.claude.records import Message, Record, Usage
from tower.runtimes.common.ledger import Ledger, digest, digests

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
            # A copy keeps its line's time too, which tells apart the replies of a relay.
            number = unique_number(message_id, record.requestId, prompt)
            self._number = number or digest(f"{message_id} {prompt} {record.uuid and record.timestamp}")
        self.begin(self._number, message_id, record.requestId, prompt)
        return self._number

    def begin(self, number: int, message_id: str | None, request_id: str | None, prompt: int) -> None:
        self._number = number
        self._message_id = message_id
        self._request_id = request_id
        self._prompt = prompt
        self.is_answered = False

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


def unique_number(message_id: str | None, request_id: str | None, prompt: int) -> int | None:
    """Returns a request's number, or None where its id may be a relay's. A copy may have another request id."""
    is_unique = message_id and (request_id or len(message_id) >= _SHORTEST_UNIQUE_ID)
    return digest(f"{message_id} {prompt}") if is_unique else None


def unique_numbers(message_ids: list[str | None], request_ids: list[str | None], prompts: list[int]) -> list[int]:
    """Works like `unique_number` for many requests, and returns no number unless each has one."""
    if not (all(message_ids) and all(request_ids)):
        numbers = list(filter(None, map(unique_number, message_ids, request_ids, prompts)))
        return numbers if len(numbers) == len(prompts) else []
    return digests([f"{message_id} {prompt}" for message_id, prompt in zip(message_ids, prompts, strict=True)])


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
