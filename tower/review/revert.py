"""This module works out how to take the changes of a thread, or of an earlier repair, out of the files."""

import asyncio
import os
from collections.abc import Callable, Collection
from typing import NamedTuple

from tower.core.errors import TowerError
from tower.core.text import file_name, listing
from tower.review import revisions
from tower.review.copy_store import CopyStore
from tower.review.merge import Unmergeable
from tower.review.revisions import OUTSIDE, Revision
from tower.review.rewrites import Rewrite, current
from tower.system import copies
from tower.system.copies import FileCopy

_FILE_CLOCK_TICK_S = 0.05
"""The time of a file's last change may be up to this much too early."""


class Reversal(NamedTuple):
    """A Reversal is all that it takes to remove one writer's changes."""

    rewrites: list[Rewrite]
    copied: set[str]
    """These are all the files of which the writer has revisions."""
    stranded: set[str]
    """These files are left alone. Each is one end of a move or a copy whose other end cannot be put back."""
    unsure: set[str]
    """These files are among the rewrites, and someone else may have made a part of their change."""


async def reverse(
    writer: str, name: str, copy_store: CopyStore, name_of: Callable[[str], str], only: str = ""
) -> Reversal:
    """`name` is what the operator calls the writer. With `only`, it is of that file and the other ends of its moves."""
    if not await copy_store.is_whole(writer):
        raise TowerError(f"some copies of what {name} changed were dropped for room, so nothing was changed")
    histories = {path: await copy_store.history(path) for path in await copy_store.paths(writer)}
    return await asyncio.to_thread(_Reverser(writer, name, histories, name_of).reverse, only)


class _Reverser:
    """A _Reverser compares one writer's revisions with the files on disk. It belongs in a worker thread."""

    def __init__(
        self, writer: str, name: str, histories: dict[str, list[Revision]], name_of: Callable[[str], str]
    ) -> None:
        self._writer = writer
        self._name = name
        self._histories = histories
        self._name_of = name_of
        owned = ((path, [write for write in history if write.thread == writer]) for path, history in histories.items())
        self._own = {path: writes for path, writes in owned if writes}
        self._moved_with = {
            path: frozenset(other for write in writes for other in write.moved_with)
            for path, writes in self._own.items()
        }

    def reverse(self, only: str) -> Reversal:
        paths = self._with_other_ends([only] if only else self._own)
        stranded = self._with_other_ends([path for path in paths if self._is_stranded(path, paths)])
        rewrites = [self._rewrite(path) for path in sorted(paths - stranded)]
        changing = [rewrite for rewrite in rewrites if rewrite.before != rewrite.after]
        self._refuse_half_moves({rewrite.path for rewrite in changing}, rewrites)
        unsure = {each.path for each in changing if any(write.is_unsure for write in self._own[each.path])}
        return Reversal(changing, set(self._own), stranded, unsure)

    def _with_other_ends(self, paths: Collection[str]) -> set[str]:
        found: set[str] = set()
        waiting = list(paths)
        while waiting:
            path = waiting.pop()
            if path in self._own and path not in found:
                found.add(path)
                waiting += self._moved_with[path]
        return found

    def _is_stranded(self, path: str, reverted: set[str]) -> bool:
        """Says whether the file may hold the last copy of something, or would be put back beside its new self."""
        for write in self._own[path]:
            for other in write.moved_with:
                if not any(path in end.moved_with for end in self._own.get(other, ())):
                    return True
            if any(not self._will_hold(source, write, reverted) for source in write.copied_from):
                return True
        return False

    def _will_hold(self, source: str, copy: Revision, reverted: set[str]) -> bool:
        """Says whether the source of a copy will have, after the revert, all of someone else's that was copied."""
        if source in reverted:
            rewrite = self._rewrite(source)
            is_restored = rewrite.after.content == self._own[source][0].before
            return is_restored or revisions.holds_added_lines(rewrite.after.content, copy)
        if not (os.path.isabs(source) and os.path.exists(source)):
            return False
        found = copies.take(source)
        if found is None or found.changed_at < copy.at - _FILE_CLOCK_TICK_S:
            return True
        return revisions.holds_added_lines(found.content, copy)

    def _rewrite(self, path: str) -> Rewrite:
        own = self._own[path]
        now = current(path)
        if any(write.mixed for write in own):
            raise TowerError(
                f"{self._name} wrote {file_name(path)} at the same time as another thread, so nothing was changed"
            )
        try:
            content = revisions.without(self._edits(path), now.content)
        except Unmergeable:
            raise self._damage(path) from None
        # The permissions are put back unless someone has changed them since.
        mode = own[0].mode if now.content is None or now.mode == own[-1].mode_after else now.mode
        after = FileCopy(content, None if content is None else mode)
        return Rewrite(path, now, now if content == now.content else after, self._moved_with[path])

    def _edits(self, path: str) -> list[revisions.IntendedEdit]:
        return [edit for edit in revisions.edits(self._histories[path]) if edit.thread == self._writer]

    def _refuse_half_moves(self, changing: set[str], rewrites: list[Rewrite]) -> None:
        """An end of a move that has been replaced since cannot take back what the other end would give up."""
        for rewrite in rewrites:
            if rewrite.path in changing or changing.isdisjoint(self._with_other_ends(rewrite.moved_with)):
                continue
            if rewrite.before.content != self._own[rewrite.path][0].before:
                raise self._damage(rewrite.path)

    def _damage(self, path: str) -> TowerError:
        since = self._own[path][0].at
        later = {write.thread for write in self._histories[path] if write.at > since} - {self._writer, OUTSIDE}
        others = listing(sorted(map(self._name_of, later))) or "someone else"
        return TowerError(f"that would damage what {others} did to {file_name(path)} since, so nothing was changed")
