"""This module reads the use of a Claude subscription, as the mod `usage.mjs` reports it."""

from contextlib import suppress
from datetime import datetime
from typing import Annotated

import msgspec

from tower.core import events as ev

_WINDOW_MINUTES = {"five_hour": 5 * 60, "seven_day": 7 * 24 * 60}
"""The other kinds meter one model only, so they must not hold the whole provider."""


class _RateLimit(msgspec.Struct, rename="camel"):
    """A _RateLimit is one window of the subscription."""

    kind: str
    percent_used: Annotated[float, msgspec.Meta(ge=0, le=10_000)]
    resets_at: datetime | None = None

    def window(self) -> ev.Window:
        resets_at = self.resets_at.timestamp() if self.resets_at else None
        return ev.Window(_WINDOW_MINUTES[self.kind], self.percent_used, resets_at)


def usage_events(thread: str, reported: object, now: float) -> list[ev.Event]:
    with suppress(msgspec.ValidationError):
        limits = msgspec.convert(reported, list[_RateLimit])
        if windows := tuple(limit.window() for limit in limits if limit.kind in _WINDOW_MINUTES):
            return [ev.PlanUsed(thread, now, windows)]
    return []
