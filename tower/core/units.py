"""Quantities as people type them."""

import re
from math import inf

from msgspec import Struct

from tower.core.errors import TowerError
from tower.core.text import SECONDS, line

_DURATION = re.compile(r"(\d+(?:\.\d+)?)\s*([smhd])\s*")
_QUANTITY = re.compile(r"(\d{1,3}(?:[,_]\d{3})+|\d*\.?\d+)\s*([a-z]*)", re.ASCII)
_COUNTS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "b": 10**9}
_BYTES = {"": 1, "b": 1} | {
    prefix + ending: base**power
    for power, prefix in enumerate("kmgt", 1)
    for ending, base in (("", 1000), ("b", 1000), ("i", 1024), ("ib", 1024))
}
_HOURS = re.compile(r"(\d\d?)(?::([0-5]\d))?\s*[-\u2013]\s*(\d\d?)(?::([0-5]\d))?", re.ASCII)
_LARGEST = 2**53
_DAY = 24 * 60


class Hours(Struct, frozen=True):
    """A span of each day, in minutes after local midnight. It may run past the next midnight."""

    start: int
    end: int

    def include(self, local_time: float) -> bool:
        return (local_time // 60 - self.start) % _DAY < ((self.end - self.start) % _DAY or _DAY)

    def __str__(self) -> str:
        return "-".join(f"{minute // 60:02}:{minute % 60:02}" for minute in (self.start, self.end))


def duration(text: str) -> float:
    """Seconds in a text such as `90s`, `10m` or `1h30m`."""
    typed = text.strip().lower()
    seconds = sum(float(number) * SECONDS[unit] for number, unit in _DURATION.findall(typed))
    if _DURATION.sub("", typed) or not 0 < seconds < inf:
        raise TowerError(f"{line(text, 40)!r} is not a duration: write it like 90s, 10m or 1h30m")
    return seconds


def pause_length(text: str) -> float:
    """A duration that may also be none."""
    return 0.0 if text.strip() in ("0", "0s", "off") else duration(text)


def _scaled(text: str, units: dict[str, int], what: str) -> float:
    found = _QUANTITY.fullmatch(text.strip().lower())
    if (
        not found
        or found[2] not in units
        or (value := float(re.sub("[,_]", "", found[1])) * units[found[2]]) > _LARGEST
    ):
        raise TowerError(f"{line(text, 40)!r} is not {what}")
    return value


def whole(text: str) -> int:
    what = "a whole number: write it like 200, 1.5k or 5M"
    value = _scaled(text, _COUNTS, what)
    if abs(value - round(value)) > 1e-3:
        raise TowerError(f"{line(text, 40)!r} is not {what}")
    return round(value)


def byte_count(text: str) -> int:
    return round(_scaled(text, _BYTES, "a size: write it like 500MB or 20GiB"))


def dollars(text: str) -> float:
    return _scaled(text.strip().removeprefix("$"), _COUNTS, "an amount of dollars: write it like 12.50")


def hours(text: str) -> Hours:
    if found := _HOURS.fullmatch(text.strip()):
        start, end = (int(found[index]) * 60 + int(found[index + 1] or 0) for index in (1, 3))
        if start < _DAY and end <= _DAY and start != end:
            return Hours(start, end)
    raise TowerError(f"{line(text, 40)!r} is not a span of hours: write it like 13:00-18:00")
