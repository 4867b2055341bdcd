"""This module writes the difference between two versions of a file in the unified format."""

from difflib import unified_diff

from tower.core.text import file_name
from tower.review.merge import Content, is_binary, lines_of

MAX_DIFF_CHARS = 200_000
"""A review cuts the diff of one file here."""


def diff(old_name: str, new_name: str, before: Content, after: Content) -> str:
    """Returns an empty string if nothing differs."""
    old_name = "/dev/null" if before is None else file_name(old_name)
    new_name = "/dev/null" if after is None else file_name(new_name)
    head = f"--- {old_name}\n+++ {new_name}\n"
    if before == after:
        return "" if old_name == new_name else f"{head}renamed\n"
    if is_binary(before) or is_binary(after):
        return f"{head}binary: {len(before or b'')} bytes before, {len(after or b'')} after\n"
    old = [text.decode(errors="replace") for text in lines_of(before)]
    new = [text.decode(errors="replace") for text in lines_of(after)]
    return "".join(unified_diff(old, new, old_name, new_name)) or head
