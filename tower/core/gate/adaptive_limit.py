"""Chooses the limit of `throttle auto`: down at once on a rate-limit reply, up slowly while requests succeed.

Latency is no signal here, since a model's grows with the length of its answer.
"""

from math import inf

START = 4
_CUT = 0.7
_ROUNDS_PER_STEP = 2
_PATIENCE = (16, 48)
"""Successes before a limit that has failed is tried again. It doubles with each failed try, within these bounds."""


class AdaptiveLimit:
    def __init__(self, limit: int = START) -> None:
        self.limit, self.why = limit, "starting"
        self.pressed = False
        """Work has had to wait since the last move. A limit that is not in use proves nothing by succeeding."""
        self._cut_at = -inf
        self._ceiling: int | None = None
        """The last limit that failed."""
        self._untried = False
        self._successes, self._patience = 0, _PATIENCE[0]

    def rejected(self, sent_at: float, now: float) -> None:
        """A request that was sent before the last cut says nothing about the limit after it."""
        if sent_at <= self._cut_at:
            return
        was, again = self.limit, self._untried and self.limit == self._ceiling
        self._patience = min(2 * self._patience, _PATIENCE[1]) if again else _PATIENCE[0]
        # A step up that fails is only taken back. A limit that had been working has moved, and by how much is unknown.
        lower = was - 1 if self._untried and self._ceiling else int(was * _CUT)
        self._move(max(1, lower), f"was {was}: rate limited" if was > 1 else "still rate limited")
        self._ceiling, self._cut_at, self._untried = self.limit + 1, now, False

    def succeeded(self) -> None:
        self._successes += 1
        if self._ceiling is None:
            needed = 1
        else:
            needed = max(_ROUNDS_PER_STEP * self.limit, self._patience if self.limit + 1 == self._ceiling else 0)
        if self._successes >= needed:
            self._untried = self.pressed
            if self.pressed:
                self._move(self.limit + 1, f"was {self.limit}: no rate limit")

    def _move(self, limit: int, why: str) -> None:
        self.limit, self.why, self.pressed, self._successes = limit, why, False, 0
