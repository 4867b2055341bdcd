"""When a spent quota comes back, from the words of the provider's error."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

_EPOCH = re.compile(r"(?:\||resets?_?at\W{1,4})(\d{10})\b", re.IGNORECASE)
_SECONDS = re.compile(r"resets_in_seconds\W{1,4}(\d{1,8})\b")
_SPAN = re.compile(r"(?:resets?|try again) in ((?:\d{1,4} ?(?:d|h|m|s)[a-z]*,? ?(?:and )?)+)", re.IGNORECASE)
_STAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)")
_CLOCK = re.compile(r"resets (?:at )?(\d\d?)(?::(\d\d))? ?([ap])m \(([\w/+-]+)\)", re.IGNORECASE)
_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def reset_time(error: str, at: float) -> float | None:
    """None unless the time is certain. One without a zone, as z.ai gives it, could be a day off."""
    with suppress(ValueError, LookupError, OSError):
        if found := _EPOCH.search(error):
            return float(found[1])
        if found := _SECONDS.search(error):
            return at + int(found[1])
        if found := _SPAN.search(error):
            return at + sum(int(n) * _UNITS[unit] for n, unit in re.findall(r"(\d+) ?([dhms])", found[1].lower()))
        if found := _STAMP.search(error):
            return datetime.fromisoformat(found[0]).timestamp()
        if found := _CLOCK.search(error):
            then = datetime.fromtimestamp(at, ZoneInfo(found[4]))
            hour = int(found[1]) % 12 + 12 * (found[3].lower() == "p")
            reset = then.replace(hour=hour, minute=int(found[2] or 0), second=0, microsecond=0)
            return (reset if reset > then else reset + timedelta(days=1)).timestamp()
    return None
