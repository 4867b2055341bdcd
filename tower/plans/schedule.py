"""Sorts a plan's tasks into waves."""

import posixpath
import re
from collections.abc import Callable, Sequence
from functools import cache
from itertools import product

from tower.plans.file import Task

_TOKEN = re.compile(r"\[[^\]]+\]|.", re.DOTALL)
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")


def waves(tasks: Sequence[Task], size: int) -> list[list[Task]]:
    """Each task goes in the first wave that has room for it, in the order of the file. There must be no cycle."""
    found: list[list[Task]] = []
    placed: set[str] = set()
    while waiting := [task for task in tasks if task.name not in placed]:
        wave: list[Task] = []
        for task in waiting:
            if len(wave) < size and placed.issuperset(task.needs) and not any(_clash(task, other) for other in wave):
                wave.append(task)
        found.append(wave)
        placed.update(task.name for task in wave)
    return found


def _clash(one: Task, other: Task) -> bool:
    return any(can_meet(*pair) for pair in product(one.writes, other.writes))


def can_meet(one: str, other: str) -> bool:
    """Whether some path could match both patterns. Where that is hard to tell, it says yes."""
    return any(_overlap(*pair, "**", _names_meet) for pair in product(_spellings(one), _spellings(other)))


def _spellings(pattern: str) -> list[list[str]]:
    if found := _BRACES.search(pattern):
        head, tail = pattern[: found.start()], pattern[found.end() :]
        return [parts for option in found[1].split(",") for parts in _spellings(head + option + tail)]
    # Case is ignored, as it is on a Mac's disk.
    parts = [part for part in posixpath.normpath(pattern).casefold().split("/") if part not in ("", ".")]
    may_be_folder = pattern.endswith("/") or not parts or "." not in parts[-1][1:]
    return [[*parts, "**"] if may_be_folder else parts]


def _names_meet(one: str, other: str) -> bool:
    return _overlap(_TOKEN.findall(one), _TOKEN.findall(other), "*", _letters_meet)


def _letters_meet(one: str, other: str) -> bool:
    return one == other or any(token == "?" or len(token) > 1 for token in (one, other))


def _overlap(one: Sequence[str], other: Sequence[str], star: str, meet: Callable[[str, str], bool]) -> bool:
    """Of two sequences in which `star` stands for any run of items: names in a path, or letters in a name."""

    @cache
    def rest(i: int, j: int) -> bool:
        if i == len(one) or j == len(other):
            return all(item == star for item in (*one[i:], *other[j:]))
        if star in (one[i], other[j]):
            return rest(i + 1, j) or rest(i, j + 1)
        return meet(one[i], other[j]) and rest(i + 1, j + 1)

    return rest(0, 0)
