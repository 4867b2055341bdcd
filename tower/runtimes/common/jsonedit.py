"""Adds values to JSON text and takes them out again, touching no other byte.

Parsing and dumping would reformat a user's file. Here `remove` is the exact inverse of `append`.
"""

import json
import re
from typing import Any, NamedTuple

Route = tuple[str | int, ...]

_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
_DECODER = json.JSONDecoder()


class _Member(NamedTuple):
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
    unit = indented.group(1) if (indented := re.search(r"^([ \t]+)\S", text, re.MULTILINE)) else "  "
    entry = ("" if key is None else f"{json.dumps(key)}: ") + json.dumps(value, indent=unit, ensure_ascii=False)
    entry = ("\n" + entry).replace("\n", newline + unit * (len(route) + 1))
    at = members[-1].end if members else opening + 1
    return text[:at] + ("," if members else "") + entry + text[at:]


def remove(text: str, route: Route) -> str:
    opening = _locate(text, route[:-1])
    members = _members(text, opening)
    index = max(index for index, member in enumerate(members) if member.key == route[-1])
    if index:
        return text[: members[index - 1].end] + text[members[index].end :]
    if len(members) > 1:
        return text[: members[0].start] + text[members[1].start :]
    return text[: opening + 1] + text[members[0].end :]


def _skip(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at


def _locate(text: str, route: Route) -> int:
    at = _skip(text, 0)
    for key in route:
        # Of a repeated key, parsers keep the last.
        at = [member.value for member in _members(text, at) if member.key == key][-1]
    return at


def _members(text: str, opening: int) -> list[_Member]:
    members: list[_Member] = []
    at = _skip(text, opening + 1)
    while text[at] not in "]}":
        key: str | int = len(members)
        value = at
        if text[opening] == "{":
            key, after = _DECODER.raw_decode(text, at)
            value = _skip(text, _skip(text, after) + 1)
        end = _DECODER.raw_decode(text, value)[1]
        members.append(_Member(key, at, value, end))
        at = _skip(text, end)
        at = _skip(text, at + 1) if text[at] == "," else at
    return members
