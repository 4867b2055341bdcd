"""`throttle auto` lowers its limit at once on a rate-limit reply, and raises it slowly while requests succeed.

Latency is no signal here, since a model's latency grows with the length of its answer.
"""

from math import inf

from tower.core.sharing import AdaptiveState

INITIAL_LIMIT = 4
_DECREASE_FACTOR = 0.7
_ROUNDS_PER_INCREASE = 2
_MIN_SUCCESSES_BEFORE_RETRY = 16
_MAX_SUCCESSES_BEFORE_RETRY = 48


class AdaptiveLimit:
    """An AdaptiveLimit is a number that follows a provider's replies. It enforces nothing itself."""

    def __init__(self, limit: int = INITIAL_LIMIT) -> None:
        self.limit = limit
        self.why = "starting"
        self._has_demand = False
        self._decreased_at = -inf
        self._failed_limit: int | None = None
        self._is_on_trial = False
        """The limit has just been raised, and has not yet proved to work."""
        self._successes = 0
        self._successes_before_retry = _MIN_SUCCESSES_BEFORE_RETRY

    def learned(self) -> AdaptiveState:
        return AdaptiveState(self.limit, self._failed_limit, self._is_on_trial, self._successes_before_retry)

    def take_over(self, state: AdaptiveState, now: float) -> None:
        """Goes on from what another host has learned."""
        if state.limit < self.limit:
            self._decreased_at = now
        if state.limit != self.limit:
            self._move(state.limit, f"was {self.limit}: moved by another host")
        self._failed_limit = state.failed_limit
        self._is_on_trial = state.is_on_trial
        self._successes_before_retry = state.successes_before_retry

    def note_demand(self) -> None:
        """Notes that work has had to wait. A limit that is not in full use proves nothing by succeeding."""
        self._has_demand = True

    def rejected(self, sent_at: float, now: float) -> None:
        # A request that was sent before the last decrease says nothing about the limit after it.
        if sent_at <= self._decreased_at:
            return
        was = self.limit
        if self._is_on_trial and was == self._failed_limit:
            self._successes_before_retry = min(2 * self._successes_before_retry, _MAX_SUCCESSES_BEFORE_RETRY)
        else:
            self._successes_before_retry = _MIN_SUCCESSES_BEFORE_RETRY
        # A failed increase is only taken back. If a working limit fails, the provider's has moved by an unknown amount.
        lower = was - 1 if self._is_on_trial and self._failed_limit else int(was * _DECREASE_FACTOR)
        self._move(max(1, lower), f"was {was}: rate limited" if was > 1 else "still rate limited")
        self._failed_limit = self.limit + 1
        self._decreased_at = now
        self._is_on_trial = False

    def succeeded(self) -> None:
        self._successes += 1
        if self._successes >= self._successes_needed():
            self._is_on_trial = self._has_demand
            if self._has_demand:
                self._move(self.limit + 1, f"was {self.limit}: no rate limit")

    def _successes_needed(self) -> int:
        if self._failed_limit is None:
            return 1
        usual = _ROUNDS_PER_INCREASE * self.limit
        return max(usual, self._successes_before_retry) if self.limit + 1 == self._failed_limit else usual

    def _move(self, limit: int, why: str) -> None:
        self.limit = limit
        self.why = why
        self._has_demand = False
        self._successes = 0
