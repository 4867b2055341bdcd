"""This module sorts a plan's tasks into waves."""

import posixpath
import re
from collections.abc import Callable, Sequence
from functools import cache
from itertools import product

from tower.plans.file import Task

_GLOB_TOKEN = re.compile(r"\[[^\]]+\]|.", re.DOTALL)
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")


def waves(tasks: Sequence[Task], size: int) -> list[list[Task]]:
    """Puts each task into the first wave that can take it, in the order of the file. There must be no cycle."""
    found: list[list[Task]] = []
    placed: set[str] = set()
    while waiting := [task for task in tasks if task.name not in placed]:
        wave: list[Task] = []
        for task in waiting:
            fits = len(wave) < size and placed.issuperset(task.needs)
            if fits and not any(_may_write_same_file(task, other) for other in wave):
                wave.append(task)
        found.append(wave)
        placed.update(task.name for task in wave)
    return found


def _may_write_same_file(one: Task, other: Task) -> bool:
    return any(may_overlap(*pair) for pair in product(one.writes, other.writes))


def may_overlap(one: str, other: str) -> bool:
    """Says whether some path could match both patterns. Where that is hard to tell, it says yes."""
    return any(
        _sequences_overlap(*pair, "**", _names_overlap) for pair in product(_expansions(one), _expansions(other))
    )


def _expansions(pattern: str) -> list[list[str]]:
    """Expands the braces in a pattern, and splits each result into the names along its path."""
    if found := _BRACES.search(pattern):
        head, tail = pattern[: found.start()], pattern[found.end() :]
        return [parts for option in found[1].split(",") for parts in _expansions(head + option + tail)]
    # Case is ignored, as it is on a Mac's disk.
    parts = [part for part in posixpath.normpath(pattern).casefold().split("/") if part not in ("", ".")]
    may_be_folder = pattern.endswith("/") or not parts or "." not in parts[-1][1:]
    return [[*parts, "**"] if may_be_folder else parts]


def _names_overlap(one: str, other: str) -> bool:
    return _sequences_overlap(_GLOB_TOKEN.findall(one), _GLOB_TOKEN.findall(other), "*", _characters_overlap)


def _characters_overlap(one: str, other: str) -> bool:
    # A token longer than one character is a class such as `[a-z]`, which is assumed to match anything.
    return one == other or any(token == "?" or len(token) > 1 for token in (one, other))


def _sequences_overlap(
    one: Sequence[str], other: Sequence[str], star: str, items_overlap: Callable[[str, str], bool]
) -> bool:
    """Says whether two patterns can match the same sequence: of names in a path, or of characters in a name.

    `star` stands for any run of items, and `items_overlap` compares two other items.
    """

    @cache
    def tails_overlap(i: int, j: int) -> bool:
        if i == len(one) or j == len(other):
            return all(item == star for item in (*one[i:], *other[j:]))
        if star in (one[i], other[j]):
            return tails_overlap(i + 1, j) or tails_overlap(i, j + 1)
        return items_overlap(one[i], other[j]) and tails_overlap(i + 1, j + 1)

    return tails_overlap(0, 0)
