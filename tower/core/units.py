"""This module parses quantities as people type them. Each parser raises TowerError with an example of the form."""

import re

from msgspec import Struct

from tower.core.errors import TowerError
from tower.core.text import SECONDS, line

_DURATION_PART = re.compile(r"(\d+(?:\.\d+)?)\s*([smhd])\s*")
_QUANTITY = re.compile(r"(\d{1,3}(?:[,_]\d{3})+|\d*\.?\d+)\s*([a-z]*)", re.ASCII)
_HOURS = re.compile(r"(\d\d?)(?::([0-5]\d))?\s*[-\u2013]\s*(\d\d?)(?::([0-5]\d))?", re.ASCII)

_COUNT_SUFFIXES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "b": 10**9}
_BYTE_SUFFIXES = {"": 1, "b": 1} | {
    prefix + ending: base**power
    for power, prefix in enumerate("kmgt", 1)
    for ending, base in (("", 1000), ("b", 1000), ("i", 1024), ("ib", 1024))
}
_MAX_QUANTITY = 2**53
"""A float holds every whole number up to this one exactly."""
_MAX_DURATION_YEARS = 1000
"""The end of a duration has to be a date that can be printed, and those stop at the year 9999."""
_MINUTES_PER_DAY = 24 * 60


class Hours(Struct, frozen=True):
    """Hours are a span of each day, in minutes after local midnight. The span may run past the next midnight."""

    start: int
    end: int

    def include(self, local_time: float) -> bool:
        """Tells whether a time, in seconds since the epoch plus the zone's offset, lies in the span."""
        minutes_since_start = (local_time // 60 - self.start) % _MINUTES_PER_DAY
        length = (self.end - self.start) % _MINUTES_PER_DAY
        is_whole_day = length == 0
        return is_whole_day or minutes_since_start < length

    def __str__(self) -> str:
        return "-".join(f"{minute // 60:02}:{minute % 60:02}" for minute in (self.start, self.end))


def duration(text: str) -> float:
    """Returns the seconds in a text such as `90s`, `10m` or `1h30m`."""
    typed = text.strip().lower()
    seconds = sum(float(number) * SECONDS[unit] for number, unit in _DURATION_PART.findall(typed))
    unparsed = _DURATION_PART.sub("", typed)
    if unparsed or seconds <= 0:
        raise _not_a(text, "a duration: write it like 90s, 10m or 1h30m")
    if seconds > _MAX_DURATION_YEARS * 365 * SECONDS["d"]:
        raise TowerError(f"{line(text, 40)!r} is too long: a duration can be at most {_MAX_DURATION_YEARS} years")
    return seconds


def pause_length(text: str) -> float:
    """Returns the seconds in a duration that may also be zero or `off`."""
    if text.strip() in ("0", "0s", "off"):
        return 0.0
    return duration(text)


def whole(text: str) -> int:
    """Returns the whole number in a text such as `200`, `1.5k` or `5M`."""
    expected = "a whole number: write it like 200, 1.5k or 5M"
    value = _quantity(text, _COUNT_SUFFIXES, expected)
    if abs(value - round(value)) > 1e-3:
        raise _not_a(text, expected)
    return round(value)


def byte_count(text: str) -> int:
    return round(_quantity(text, _BYTE_SUFFIXES, "a size: write it like 500MB or 20GiB"))


def dollars(text: str) -> float:
    return _quantity(text.strip().removeprefix("$"), _COUNT_SUFFIXES, "an amount of dollars: write it like 12.50")


def hours(text: str) -> Hours:
    if found := _HOURS.fullmatch(text.strip()):
        start_hour, start_minute, end_hour, end_minute = map(int, found.groups("0"))
        start = start_hour * 60 + start_minute
        end = end_hour * 60 + end_minute
        if start < _MINUTES_PER_DAY and end <= _MINUTES_PER_DAY and start != end:
            return Hours(start, end)
    raise _not_a(text, "a span of hours: write it like 13:00-18:00")


def _quantity(text: str, suffixes: dict[str, int], expected: str) -> float:
    """Returns a number multiplied by the value of its suffix."""
    found = _QUANTITY.fullmatch(text.strip().lower())
    if not found or found[2] not in suffixes:
        raise _not_a(text, expected)
    value = float(re.sub("[,_]", "", found[1])) * suffixes[found[2]]
    if value > _MAX_QUANTITY:
        raise _not_a(text, expected)
    return value


def _not_a(text: str, expected: str) -> TowerError:
    return TowerError(f"{line(text, 40)!r} is not {expected}")
