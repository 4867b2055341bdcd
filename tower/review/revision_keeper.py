"""This module turns the copies of a write into revisions: the call's own change, and those made by anyone else."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from tower.core.effects import WriteEnded
from tower.core.errors import TowerError
from tower.core.statements import Statement
from tower.review import attribution, revisions
from tower.review.copy_store import CopyStore
from tower.review.revisions import Revision
from tower.review.sightings import Sighting, outside_revisions
from tower.system.copies import FileCopy


class CopiedWrite(NamedTuple):
    """A CopiedWrite is a write that has ended, with its file from before and after."""

    ended: WriteEnded
    before: FileCopy
    after: FileCopy
    seen: list[Sighting]
    """These are the versions that the file has had since its last write, up to `before`."""
    ignored: Awaitable[set[str]]


class Overwrite(NamedTuple):
    """An Overwrite is a write that undid a change which its thread had not seen, and which no call had made."""

    write: Revision
    lost: Revision


class RevisionKeeper:
    """A RevisionKeeper stores revisions in the order in which their copies were taken."""

    def __init__(self, store: CopyStore | None, cap: Callable[[], int], report: Callable[[str], None]) -> None:
        """`cap` gives the store's size limit as the config now has it. `report` is told why a copy was not kept."""
        self._store = store
        self._cap = cap
        self._report = report
        self._storing = asyncio.Lock()
        self.overwrites: asyncio.Queue[Overwrite] = asyncio.Queue()

    @property
    def is_on(self) -> bool:
        return self._store is not None and self._cap() > 0

    async def keep(self, writes: list[CopiedWrite]) -> None:
        unchanged = {
            each.ended.path: each.ended.statement for each in writes if each.before.content == each.after.content
        }
        # The lock is fair, and so keeps the order as long as nothing is awaited before it.
        async with self._storing:
            changed = [write for write in writes if write.ended.path not in unchanged]
            wanted = [write for write in changed if write.ended.path not in await write.ignored]
            if not (wanted and self._store and self.is_on):
                return
            self._store.cap = self._cap()
            try:
                latest = await self._store.latest([write.ended.path for write in wanted])
                found = await asyncio.to_thread(_revisions, wanted, latest, unchanged)
                await self._store.keep(found)
                await self._find_overwrites(found, self._store)
            except TowerError as error:
                self._report(f"a copy of a written file was not kept: {error}")

    async def _find_overwrites(self, kept: list[Revision], store: CopyStore) -> None:
        seen_at = {write.path: write.seen_at for write in kept if write.seen_at is not None}
        if not seen_at:
            return
        unseen = await store.outside_revisions_after(seen_at)
        for overwrite in await asyncio.to_thread(_overwrites, kept, unseen) if unseen else ():
            self.overwrites.put_nowait(overwrite)


def _revisions(
    writes: list[CopiedWrite], latest: dict[str, Revision], unchanged: dict[str, Statement]
) -> list[Revision]:
    found = []
    for write in writes:
        ended, before, after = write.ended, write.before, write.after
        last = latest.get(ended.path)
        # A write that overlaps another differs from that one's result through no outside change.
        if not ended.is_mixed:
            found += outside_revisions(ended.path, last and Sighting(last.after, last.at, last.at), write.seen)
        took_s = ended.at - write.seen[-1].seen_at
        credit = attribution.credit(before.content, after.content, ended.statement, ended.outcome, took_s)
        if credit is None:
            continue
        moved_with = _other_ends(ended.path, ended.statement, unchanged)
        sources = ended.statement.copied_from.difference(unchanged)
        found.append(
            Revision(
                ended.thread, ended.path, ended.at, before.content, credit.content, ended.seen_at, before.mode,
                ended.is_mixed, after.mode, not credit.is_sure, moved_with, sources,
            )
        )  # fmt: skip
    return found


def _other_ends(path: str, statement: Statement, unchanged: dict[str, Statement]) -> frozenset[str]:
    """Follows a file's moves through the names that it had only in passing, as in `mv a tmp && mv tmp b`."""
    found = {path}
    waiting = list(statement.moved_with)
    while waiting:
        end = waiting.pop()
        if end not in found and end in unchanged:
            waiting += unchanged[end].moved_with
        found.add(end)
    return frozenset(found - {path, *unchanged})


def _overwrites(kept: list[Revision], unseen: list[Revision]) -> list[Overwrite]:
    # What a move takes away from one file lives on in another.
    replacing = {write.path: write for write in kept if write.seen_at is not None and not _is_moved_away(write)}
    pairs = (Overwrite(replacing[lost.path], lost) for lost in unseen if lost.path in replacing)
    return [pair for pair in pairs if revisions.undoes(pair.write, pair.lost)]


def _is_moved_away(write: Revision) -> bool:
    return write.after is None and bool(write.moved_with)
