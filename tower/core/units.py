"""This module parses quantities as people type them. Each parser raises TowerError with an example of the form."""

import re
from collections.abc import Callable

from msgspec import Struct

from tower.core.errors import TowerError
from tower.core.text import SECONDS, line

_TIME_WORDS = {
    "s": ("s", "sec", "secs", "second", "seconds"),
    "m": ("m", "min", "mins", "minute", "minutes"),
    "h": ("h", "hr", "hrs", "hour", "hours"),
    "d": ("d", "day", "days"),
}
_SECONDS_BY_WORD = {word: SECONDS[unit] for unit, words in _TIME_WORDS.items() for word in words}
_SECONDS_BY_WORD |= dict.fromkeys(("w", "week", "weeks"), 7 * SECONDS["d"])
_DURATION_PART = re.compile(r"(\d+(?:\.\d+)?)\s*([a-z]+)[\s,]*(?:and\s+)?")
_QUANTITY = re.compile(r"(\d{1,3}(?:[,_]\d{3})+|\d*\.?\d+)\s*([a-z]*)", re.ASCII)
_COUNTED_THINGS = re.compile(r"\s*(tokens?|spawns?|(tool )?calls?)$", re.IGNORECASE)
_CURRENCY = re.compile(r"^(\$|usd)\s*|\s*(\$|usd|dollars?)$", re.IGNORECASE)
_HOURS = re.compile(r"(\d\d?)(?::([0-5]\d))?\s*[-\u2013]\s*(\d\d?)(?::([0-5]\d))?", re.ASCII)

_COUNT_SUFFIXES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "b": 10**9}
_COUNT_SUFFIXES |= {"thousand": 10**3, "million": 10**6, "billion": 10**9}
_BYTE_SUFFIXES = {"": 1, "b": 1} | {
    prefix + ending: base**power
    for power, prefix in enumerate("kmgt", 1)
    for ending, base in (("", 1000), ("b", 1000), ("i", 1024), ("ib", 1024))
}
_MAX_QUANTITY = 2**53
"""A float holds every whole number up to this one exactly."""
_MAX_DURATION_YEARS = 1000
"""The end of a duration has to be a date that can be printed, and those stop at the year 9999."""
MINUTES_PER_DAY = 24 * 60
_MAX_VALUE_WORDS = 4


class Hours(Struct, frozen=True):
    """Hours are a span of each day, in minutes after local midnight. The span may run past the next midnight."""

    start: int
    end: int

    def include(self, local_time: float) -> bool:
        """Tells whether a time, in seconds since the epoch plus the zone's offset, lies in the span."""
        minutes_since_start = (local_time // 60 - self.start) % MINUTES_PER_DAY
        length = (self.end - self.start) % MINUTES_PER_DAY
        is_whole_day = length == 0
        return is_whole_day or minutes_since_start < length

    def __str__(self) -> str:
        return "-".join(f"{minute // 60:02}:{minute % 60:02}" for minute in (self.start, self.end))


def duration(text: str) -> float:
    """Returns the seconds in a text such as `90s`, `10 min`, `7 days` or `1h30m`."""
    typed = text.strip().lower()
    parts = _DURATION_PART.findall(typed)
    seconds = sum(float(number) * _SECONDS_BY_WORD.get(unit, 0) for number, unit in parts)
    unparsed = _DURATION_PART.sub("", typed)
    if unparsed or seconds <= 0 or any(unit not in _SECONDS_BY_WORD for _, unit in parts):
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
    """Returns the whole number in a text such as `200`, `1.5k` or `5m tokens`."""
    expected = "a whole number: write it like 200, 1.5k or 5M"
    value = _quantity(_COUNTED_THINGS.sub("", text.strip()), _COUNT_SUFFIXES, expected)
    if abs(value - round(value)) > 1e-3:
        raise _not_a(text, expected)
    return round(value)


def byte_count(text: str) -> int:
    return round(_quantity(text, _BYTE_SUFFIXES, "a size: write it like 500MB or 20GiB"))


def dollars(text: str) -> float:
    amount = _CURRENCY.sub("", text.strip())
    return _quantity(amount, _COUNT_SUFFIXES, "an amount of dollars: write it like 12.50")


def names_dollars(text: str) -> bool:
    return _CURRENCY.search(text.strip()) is not None


def hours(text: str) -> Hours:
    if found := _HOURS.fullmatch(text.strip()):
        start_hour, start_minute, end_hour, end_minute = map(int, found.groups("0"))
        start = start_hour * 60 + start_minute
        end = end_hour * 60 + end_minute
        if start < MINUTES_PER_DAY and end <= MINUTES_PER_DAY and start != end:
            return Hours(start, end)
    raise _not_a(text, "a span of hours: write it like 13:00-18:00")


def with_whole_values(words: list[str]) -> list[str]:
    """Joins the words of an option's value that was typed without quotes, as in `--for 10 min`."""
    joined: list[str] = []
    rest = list(words)
    while rest:
        word = rest.pop(0)
        option, equals, value = word.partition("=")
        if read := _OPTION_READERS.get(option):
            start = [value] if equals else rest[:1]
            more = rest if equals else rest[1:]
            length = next((n for n in range(_MAX_VALUE_WORDS, 0, -1) if _reads(read, start + more[:n])), 0)
            if length:
                joined += [option, " ".join(start + more[:length])]
                rest = more[length:]
                continue
        joined.append(word)
    return joined


def _reads(read: Callable[[str], float], words: list[str]) -> bool:
    try:
        read(" ".join(words))
    except TowerError:
        return False
    return True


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


_OPTION_READERS: dict[str, Callable[[str], float]] = {
    **dict.fromkeys(("--for", "--gap", "--timeout", "--older-than", "--since", "--until"), duration),
    **dict.fromkeys(("--tokens", "--spawns", "--tool-calls"), whole),
    "--usd": dollars,
    "--log-bytes": byte_count,
}
