"""This module remembers what files held when threads read them, to find changes that no thread's call made."""

from itertools import pairwise
from math import inf, nextafter
from typing import NamedTuple

from tower.review.merge import Content
from tower.review.revisions import OUTSIDE, Revision

MAX_FILE_BYTES = 1 << 20
_MAX_BYTES = 16 << 20
_BYTES_PER_FILE = 500
_MAX_VERSIONS = 4


class Sighting(NamedTuple):
    """A Sighting is a file's content at one moment, with the time at which it had last changed."""

    content: Content
    seen_at: float
    changed_at: float


class Sightings:
    """Sightings are kept in memory only, and those of the files that were read longest ago make room for others."""

    def __init__(self) -> None:
        self._by_path: dict[str, list[Sighting]] = {}
        self._bytes = 0

    def add(self, path: str, sighting: Sighting) -> None:
        versions = self.take(path)
        if not versions or versions[-1].content != sighting.content:
            versions.append(sighting)
        if len(versions) > _MAX_VERSIONS:
            # The oldest stays, since a thread may still take that for the file's content.
            del versions[1]
        self._by_path[path] = versions
        self._bytes += _size(versions)
        while self._bytes > _MAX_BYTES and len(self._by_path) > 1:
            self.take(next(iter(self._by_path)))

    def take(self, path: str) -> list[Sighting]:
        """Returns the versions of the file, oldest first, and forgets them."""
        versions = self._by_path.pop(path, [])
        self._bytes -= _size(versions)
        return versions


def _size(versions: list[Sighting]) -> int:
    return sum(_BYTES_PER_FILE + len(version.content or b"") for version in versions)


def outside_revisions(path: str, last_stored: Sighting | None, since: list[Sighting]) -> list[Revision]:
    """Returns a revision for each change between the last stored version of a file and the sightings after it."""
    versions = since
    if last_stored:
        versions = [last_stored, *(version for version in since[:-1] if version.seen_at > last_stored.seen_at)]
        versions += since[-1:]
    found = []
    for old, new in pairwise(versions):
        if old.content != new.content:
            # A file's own clock is coarse, and a file that has been deleted has none.
            at = min(max(new.changed_at, nextafter(old.seen_at, inf)), new.seen_at)
            found.append(Revision(OUTSIDE, path, at, old.content, new.content))
    return found
