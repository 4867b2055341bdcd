"""This module reads from a provider's error message when a spent quota comes back."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

_UNIX_TIME = re.compile(r"(?:\||resets?_?at\W{1,4})(\d{10})\b", re.IGNORECASE)
_SECONDS_LEFT = re.compile(r"resets_in_seconds\W{1,4}(\d{1,8})\b")
_DURATION = re.compile(r"(?:resets?|try again) in ((?:\d{1,4} ?(?:d|h|m|s)[a-z]*,? ?(?:and )?)+)", re.IGNORECASE)
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)")
_TIME_OF_DAY = re.compile(r"resets (?:at )?(\d\d?)(?::(\d\d))? ?([ap])m \(([\w/+-]+)\)", re.IGNORECASE)
_SECONDS_PER_UNIT = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def reset_time(error: str, at: float) -> float | None:
    """Returns None unless the time is certain. A time without a zone, as z.ai gives it, could be a day off."""
    with suppress(ValueError, LookupError, OSError):
        if found := _UNIX_TIME.search(error):
            return float(found[1])
        if found := _SECONDS_LEFT.search(error):
            return at + int(found[1])
        if found := _DURATION.search(error):
            parts = re.findall(r"(\d+) ?([dhms])", found[1].lower())
            return at + sum(int(amount) * _SECONDS_PER_UNIT[unit] for amount, unit in parts)
        if found := _ISO_TIME.search(error):
            return datetime.fromisoformat(found[0]).timestamp()
        if found := _TIME_OF_DAY.search(error):
            then = datetime.fromtimestamp(at, ZoneInfo(found[4]))
            hour = int(found[1]) % 12
            if found[3].lower() == "p":
                hour += 12
            reset = then.replace(hour=hour, minute=int(found[2] or 0), second=0, microsecond=0)
            return (reset if reset > then else reset + timedelta(days=1)).timestamp()
    return None
