"""This module decides when each task of a plan starts."""

import asyncio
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
    # A task that is needed and is not among these has had its turn in an earlier run.
    placed = {need for task in tasks for need in task.needs} - {task.name for task in tasks}
    while waiting := [task for task in tasks if task.name not in placed]:
        wave: list[Task] = []
        for task in waiting:
            fits = len(wave) < size and placed.issuperset(task.needs)
            if fits and not any(_may_write_same_file(task, other) for other in wave):
                wave.append(task)
        found.append(wave)
        placed.update(task.name for task in wave)
    return found


class TaskScheduler:
    """A TaskScheduler starts each task as soon as its wave, its needs, its `writes` and a free slot allow.

    An eager plan is a single wave that holds every task.
    """

    def __init__(self, in_waves: Sequence[Sequence[Task]], slots: int, wave_begins: Callable[[int], None]) -> None:
        self._waves = in_waves
        self._slots = slots
        self._wave_begins = wave_begins
        self._wave_number = 0
        self._unfinished = {task.name for wave in in_waves for task in wave}
        self._started: dict[str, Task] = {}
        """These tasks have started and have not finished. One that waits to be merged has given up its slot."""
        self._with_slot: set[str] = set()
        self._turns = {name: asyncio.Event() for name in self._unfinished}

    async def wait_for_turn(self, task: Task) -> None:
        if not self._wave_number:
            self._advance()
        await self._turns[task.name].wait()

    def give_slot(self, task: Task) -> None:
        if task.name in self._started:
            self._with_slot.discard(task.name)
            self._advance()

    async def take_slot(self, task: Task) -> None:
        """Waits for a slot for a task that has to work again. It returns at once if the task still has one."""
        if task.name not in self._with_slot:
            self._turns[task.name].clear()
            self._advance()
            await self._turns[task.name].wait()

    def finish(self, task: Task) -> None:
        self._unfinished.remove(task.name)
        self._with_slot.discard(task.name)
        del self._started[task.name]
        self._advance()

    def _advance(self) -> None:
        if self._unfinished and not any(task.name in self._unfinished for task in self._wave):
            self._wave_number += 1
            self._wave_begins(self._wave_number)
        # A task that works again comes first, since others may be waiting for it.
        for task in (*self._started.values(), *self._wave):
            if len(self._with_slot) < self._slots and not self._turns[task.name].is_set() and self._may_start(task):
                self._started[task.name] = task
                self._with_slot.add(task.name)
                self._turns[task.name].set()

    @property
    def _wave(self) -> Sequence[Task]:
        return self._waves[self._wave_number - 1] if self._wave_number else ()

    def _may_start(self, task: Task) -> bool:
        others = (other for other in self._started.values() if other is not task)
        return self._unfinished.isdisjoint(task.needs) and not any(_may_write_same_file(task, each) for each in others)


def _may_write_same_file(one: Task, other: Task) -> bool:
    return any(may_overlap(*pair) for pair in product(one.writes, other.writes))


@cache
def may_overlap(one: str, other: str) -> bool:
    """Says whether some path could match both patterns. Where that is hard to tell, it says yes."""
    pairs = product(map(_names_along, expand_braces(one)), map(_names_along, expand_braces(other)))
    return any(_sequences_overlap(*pair, "**", _names_overlap) for pair in pairs)


def expand_braces(pattern: str) -> list[str]:
    if found := _BRACES.search(pattern):
        head, tail = pattern[: found.start()], pattern[found.end() :]
        return [expanded for option in found[1].split(",") for expanded in expand_braces(head + option + tail)]
    return [pattern]


def _names_along(pattern: str) -> list[str]:
    # Case is ignored, as it is on a Mac's disk.
    parts = [part for part in posixpath.normpath(pattern).casefold().split("/") if part not in ("", ".")]
    may_be_folder = pattern.endswith("/") or not parts or "." not in parts[-1][1:]
    return [*parts, "**"] if may_be_folder else parts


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
