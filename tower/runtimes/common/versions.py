"""Comparing version numbers."""

import re


def numbers(version: str) -> tuple[int, ...]:
    found = re.search(r"\d{1,9}(?:\.\d{1,9})*", version)
    return tuple(map(int, found.group().split("."))) if found else ()
