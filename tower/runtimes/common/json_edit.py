"""This module adds values to JSON text and takes them out again, touching no other byte.

Parsing and dumping would reformat a user's file. Here `remove` is the exact inverse of `append`.
"""

import json
import re
from typing import Any, NamedTuple

Route = tuple[str | int, ...]
"""A Route is the keys and indexes that lead from the top of a document to one value."""

_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
_DECODER = json.JSONDecoder()


class _Member(NamedTuple):
    """A _Member is one entry of an object or an array, with the offsets of its start, its value and its end."""

    key: str | int
    start: int
    value: int
    end: int


def parse(text: str) -> Any:
    return json.loads(text.removeprefix("\ufeff"))


def append(text: str, route: Route, value: Any, key: str | None = None) -> str:
    """Puts a value last in the array at `route`, or with a key, in the object there."""
    opening = _locate(text, route)
    members = _members(text, opening)
    newline = "\r\n" if "\r\n" in text else "\n"
    indented = re.search(r"^([ \t]+)\S", text, re.MULTILINE)
    indent = indented.group(1) if indented else "  "
    entry = json.dumps(value, indent=indent, ensure_ascii=False)
    if key is not None:
        entry = f"{json.dumps(key)}: {entry}"
    entry = ("\n" + entry).replace("\n", newline + indent * (len(route) + 1))
    if not members:
        return text[: opening + 1] + entry + text[opening + 1 :]
    end = members[-1].end
    return text[:end] + "," + entry + text[end:]


def remove(text: str, route: Route) -> str:
    opening = _locate(text, route[:-1])
    members = _members(text, opening)
    index = max(index for index, member in enumerate(members) if member.key == route[-1])
    if index:
        return text[: members[index - 1].end] + text[members[index].end :]
    if len(members) > 1:
        return text[: members[0].start] + text[members[1].start :]
    return text[: opening + 1] + text[members[0].end :]


def _skip_space(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at


def _locate(text: str, route: Route) -> int:
    at = _skip_space(text, 0)
    for key in route:
        # Where a key is repeated, parsers keep the last value.
        at = [member.value for member in _members(text, at) if member.key == key][-1]
    return at


def _members(text: str, opening: int) -> list[_Member]:
    members: list[_Member] = []
    at = _skip_space(text, opening + 1)
    while text[at] not in "]}":
        key: str | int = len(members)
        value = at
        if text[opening] == "{":
            key, after = _DECODER.raw_decode(text, at)
            value = _skip_space(text, _skip_space(text, after) + 1)
        end = _DECODER.raw_decode(text, value)[1]
        members.append(_Member(key, at, value, end))
        at = _skip_space(text, end)
        if text[at] == ",":
            at = _skip_space(text, at + 1)
    return members
