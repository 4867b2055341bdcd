"""Counts each of a thread's own model requests once, in the current and the legacy format."""

from collections.abc import Callable, Sequence

from tower.runtimes.codex.records import Payload, Totals, Usage
from tower.runtimes.codex.rollouts import creation_time
from tower.runtimes.common.records import Recent

_BURST = 1.0
"""Copied history is written within this many seconds of a file's first line."""


class Inheritance:
    """Tells a fork's copy of its origin's history from its own.

    Current rollouts say where their own lines begin. Legacy ones replay the origin under new timestamps, and give
    it away by turn ids older than the thread, or failing that, by running totals that the origin's file holds too.
    """

    def __init__(self, meta: Payload, origin: str | None, at: float, totals_of: Callable[[str], set[Usage] | None]):
        self._first_own = meta.subagent_history_start_ordinal
        self._created = creation_time(meta.id)
        self._opened_at = at
        self._forked = meta.forked_from_id is not None
        self._totals_of = totals_of
        self._origin = origin if self._first_own is None and not meta.history_base else None
        """None once the thread's own history has begun."""
        self._in_copied_turn = False

    @property
    def is_over(self) -> bool:
        """Asked after a line of the thread's own: none that follows can be a copy."""
        return self._origin is None

    def is_copy(self, ordinal: int | None, payload: Payload) -> bool:
        if self._first_own is not None:
            return ordinal is not None and ordinal < self._first_own
        if (
            self._origin
            and payload.type == "task_started"
            and self._created
            and (began := creation_time(payload.turn_id))
        ):
            self._in_copied_turn = began < self._created
            self._origin = self._origin if self._in_copied_turn else None
        elif payload.usage and payload.response_id and not self._in_copied_turn:
            self._origin = None
        return self._in_copied_turn

    def is_copied_total(self, total: Usage, at: float) -> bool:
        if self._origin is None:
            return False
        known = self._totals_of(self._origin)
        copied = total in known if known is not None else self._forked and at - self._opened_at <= _BURST
        self._origin = self._origin if copied else None
        return copied


class Spend:
    """Running totals mislead after a fork or a revert, so only the usage of single requests is ever added."""

    def __init__(self, continues_history: bool = False) -> None:
        self._responses = Recent()
        self._totals = Recent()
        self._total = Usage()
        self._recorded: Usage | None = None
        self.turn_has_records = False
        self.model_has_spoken = not continues_history
        """Until it has, a file that continues another can only be repeating that one's last count."""

    def record(self, payload: Payload) -> Usage | None:
        self.turn_has_records = True
        if payload.response_id and not self._responses.is_new(hash(payload.response_id)):
            return None
        self._recorded = payload.usage
        return payload.usage

    def record_all(self, responses: Sequence[str], last: Usage) -> bool:
        """False, with nothing noted, unless all of them are new."""
        is_new = all(responses) and self._responses.are_new(list(map(hash, responses)))
        self._recorded = last if is_new else self._recorded
        return is_new

    def count(self, info: Totals) -> Usage | None:
        """The fallback for turns without usage records. A count is repeated unchanged after retries."""
        before, total = self._total, info.total_token_usage
        is_new = self.note(info)
        usage = info.last_token_usage or (total and total.since(before))
        return (
            usage
            if is_new and self.model_has_spoken and not self.turn_has_records and usage != self._recorded
            else None
        )

    def note(self, info: Totals) -> bool:
        """True if this running total has not been seen before."""
        total = info.total_token_usage
        self._total = total or self._total
        return total is None or self._totals.is_new(hash(total))
