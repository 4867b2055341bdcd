"""Tells a passing rate limit from a spent quota, which providers both report as HTTP 429."""

import re

from tower.core.events import Trouble

_QUOTA = re.compile(r"quota|usage.limit|billing|credit balance|insufficient|hit your .{0,20}limit", re.IGNORECASE)
_RATE = re.compile(r"\b(429|529)\b|rate.?limit|too many requests|overloaded", re.IGNORECASE)


def classify(*signs: object) -> Trouble | None:
    text = " ".join(str(sign) for sign in signs if sign)
    return "quota" if _QUOTA.search(text) else "rate_limit" if _RATE.search(text) else None
