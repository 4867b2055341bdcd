"""This module reckons in days of the local calendar, and reads the bounds of a span of time as people type them."""

import time
from contextlib import suppress
from datetime import date, datetime, timedelta

from tower.core import units
from tower.core.errors import TowerError
from tower.core.text import line

_LAST_MOMENT = 253_402_000_000
"""A damaged log can hold any time, and one after the year 9999 has no date."""
_DAYS_AGO = {"today": 0, "yesterday": 1}


def day_of(moment: float) -> date:
    return date.fromtimestamp(min(max(moment, 0), _LAST_MOMENT))


def monday_of(day: date) -> date:
    return day - timedelta(day.weekday())


def start_of(day: date) -> float:
    return datetime(day.year, day.month, day.day).timestamp()


def minute_of(moment: float) -> str:
    """Shows a local time as in 2026-03-01 14:30."""
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(min(max(moment, 0), _LAST_MOMENT)))


def parse_bound(text: str, now: float, is_end: bool) -> float:
    """Reads a time, a day, or a duration before now. A day is included whole, whichever end of a span it marks."""
    typed = text.strip()
    with suppress(TowerError):
        return now - units.duration(typed)
    try:
        if day := _parse_day(typed, now):
            return start_of(day + timedelta(1) if is_end else day)
        return datetime.fromisoformat(typed).timestamp()
    except (ValueError, OverflowError, OSError):
        raise TowerError(
            f"{line(text, 40)!r} is not a time: write it like 2026-03-01, 2026-03-01T14:30, today or 7d"
        ) from None


def _parse_day(text: str, now: float) -> date | None:
    if text.lower() in _DAYS_AGO:
        return day_of(now) - timedelta(_DAYS_AGO[text.lower()])
    with suppress(ValueError):
        return date.fromisoformat(text)
    return None
