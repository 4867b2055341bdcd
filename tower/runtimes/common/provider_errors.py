"""This module tells a passing rate limit from a spent quota. Providers report both as HTTP 429."""

import re

from tower.core.events import Trouble

# z.ai words the same code in different ways, so where there is one, it decides.
_ZAI_CODE = re.compile(r"""code\W{1,6}(\d{4})\b""")
_ZAI_CODES: dict[str, Trouble] = {
    **dict.fromkeys(("1302", "1303", "1305", "1312", "1313"), "rate_limit"),
    **dict.fromkeys(("1113", "1304", "1308", "1309", "1310", "1311"), "quota"),
}
_QUOTA = re.compile(
    r"quota|usage.limit|billing|credit balance|insufficient.(balance|credit|funds)|hit your .{0,20}limit", re.IGNORECASE
)
# A limit that passes within a minute may still be called a quota, or point to the billing page.
_SHORT_LIMIT = re.compile(r"per.?min|concurren|\((RPM|TPM)\)", re.IGNORECASE)
_RATE_LIMIT = re.compile(r"\b(429|529)\b|rate.?limit|too many requests|overloaded", re.IGNORECASE)


def classify(*details: object) -> Trouble | None:
    """Takes all that is known of an error, such as its status and its message. Returns None for any other error."""
    text = " ".join(str(detail) for detail in details if detail)
    if (code := _ZAI_CODE.search(text)) and code.group(1) in _ZAI_CODES:
        return _ZAI_CODES[code.group(1)]
    if _QUOTA.search(text):
        return "rate_limit" if _SHORT_LIMIT.search(text) else "quota"
    return "rate_limit" if _RATE_LIMIT.search(text) else None
