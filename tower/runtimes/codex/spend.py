"""This module counts each of a thread's own model requests once, in the current and the legacy format."""

from collections.abc import Callable, Sequence
from functools import cached_property

from msgspec.structs import astuple

from tower.runtimes.codex.records import Payload, Totals, Usage
from tower.runtimes.codex.rollouts import creation_time
from tower.runtimes.common.ledger import digest, digests
from tower.runtimes.common.records import RecentKeys

_COPY_GAP_S = 1.0
"""Each count of a copied history is written within this long after the one before."""


class InheritedHistory:
    """InheritedHistory tells the lines that a fork copied from its origin from the fork's own lines.

    Current rollouts say where their own lines begin, though a migration can put that mark after the last line. Legacy
    ones replay the origin under new timestamps, and give it away by turn ids older than the thread, or failing that,
    by running totals that the origin's file holds too.
    """

    def __init__(self, meta: Payload, origin: str | None, at: float, totals_of: Callable[[str], set[Usage] | None]):
        self._first_own = meta.subagent_history_start_ordinal
        self._created = creation_time(meta.id)
        self._copied_at = at
        self._forked = meta.forked_from_id is not None
        self._totals_of = totals_of
        self._origin = None if meta.history_base else origin
        """This becomes None once the thread's own history has begun."""
        self._in_copied_turn = False
        self._has_messages = False

    @property
    def is_over(self) -> bool:
        """Says that no later line can be a copy."""
        return self._origin is None and self._first_own is None

    def is_copy(self, ordinal: int | None, payload: Payload) -> bool:
        if self.is_over:
            return False
        began = creation_time(payload.turn_id) if payload.type in ("task_started", "turn_started") else None
        if began is not None and self._created is not None:
            self._in_copied_turn = began < self._created
            if not self._in_copied_turn:
                return self._end()
        if self._first_own is not None:
            if ordinal is None:
                return False
            return self._end() if ordinal >= self._first_own or self._has_own_total(payload) else True
        if payload.usage and payload.response_id and not self._in_copied_turn:
            return self._end()
        if payload.role or payload.call_id or payload.type in ("user_message", "task_started", "turn_started"):
            self._has_messages = True
        return self._in_copied_turn

    @cached_property
    def _origin_totals(self) -> set[Usage] | None:
        return self._totals_of(self._origin) if self._origin else None

    def _end(self) -> bool:
        """Notes that the thread's own history has begun, and so returns False."""
        self._origin = None
        self._origin_totals = None
        self._first_own = None
        return False

    def _has_own_total(self, payload: Payload) -> bool:
        """Says whether a line before the mark has a count that the origin lacks, in a turn of unknown age."""
        total = payload.info and payload.info.total_token_usage
        if not total or self._in_copied_turn or self._origin is None:
            return False
        known = self._origin_totals
        return known is not None and len(known) > 0 and total not in known

    def is_copied_total(self, total: Usage, at: float) -> bool:
        if self._origin is None or self._first_own is not None:
            return False
        known = self._origin_totals
        if known is not None:
            copied = total in known
        else:
            # The origin is gone. A copy is written in one burst, and no request can come before the first message.
            copied = self._forked and (at - self._copied_at <= _COPY_GAP_S or not self._has_messages)
        if copied:
            self._copied_at = at
        else:
            self._end()
        return copied


class UsageCounter:
    """A UsageCounter picks out the usage of each single request, once.

    It never adds running totals, because they mislead after a fork or a revert.
    """

    def __init__(self, continues_history: bool = False, keeps_ids: bool = False) -> None:
        """With `keeps_ids` it remembers responses by their ids, which is faster. Their digests take less memory."""
        self._keeps_ids = keeps_ids
        self._responses = RecentKeys()
        self._totals = RecentKeys()
        self._total = Usage()
        self._recorded: Usage | None = None
        self.turn_has_records = False
        self.model_has_spoken = not continues_history
        """Until the model has spoken, a file that continues another can only repeat that one's last count."""

    def record(self, payload: Payload) -> Usage | None:
        """Returns the usage in a usage record, unless the record is a repeat."""
        self.turn_has_records = True
        response = payload.response_id
        if response and not self._responses.is_new(response if self._keeps_ids else digest(response)):
            return None
        self._recorded = payload.usage
        return payload.usage

    def record_all(self, responses: Sequence[str], last: Usage) -> bool:
        """Notes many responses at once. Returns False, with nothing noted, unless all of them are new."""
        is_new = all(responses) and self._responses.are_new(responses if self._keeps_ids else digests(responses))
        if is_new:
            self._recorded = last
            self.turn_has_records = True
        return is_new

    def count(self, info: Totals) -> Usage | None:
        """Returns the new usage in a `token_count` event, for a turn that has no usage records."""
        before = self._total
        total = info.total_token_usage
        # A count is repeated unchanged after a retry.
        is_new = self.note(info)
        usage = info.last_token_usage or (total and total.since(before))
        if is_new and self.model_has_spoken and not self.turn_has_records and usage != self._recorded:
            return usage
        return None

    def note(self, info: Totals) -> bool:
        """Remembers a running total, and says whether it is new."""
        total = info.total_token_usage
        self._total = total or self._total
        return total is None or self._totals.is_new(hash(astuple(total.tokens())))
