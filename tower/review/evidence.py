"""Gathers the evidence on threads' work: from the kept copies, from the files as they are now, and from git."""

import asyncio
import os
from collections.abc import Callable, Iterable
from functools import cache
from typing import TYPE_CHECKING

from tower.core import conflicts
from tower.core import events as ev
from tower.core.text import relative
from tower.core.thread import Thread
from tower.core.tree import Tree
from tower.core.view.review import FileReview, Review, ThreadReview
from tower.core.view.snapshot import Snapshot
from tower.review import revisions
from tower.review.merge import diff
from tower.review.revisions import Edit, Revision
from tower.system import copies
from tower.system.git import Checkouts

if TYPE_CHECKING:
    from tower.review.copy_store import CopyStore

_LONGEST_DIFF = 200_000


async def inspect(
    threads: list[Thread], tree: Tree, now: float, copy_store: "CopyStore | None"
) -> list[ev.WorkInspected]:
    """The part of a review that a verdict needs."""
    evidence = await _Evidence.gather(threads, tree, copy_store)
    overwritten = conflicts.overwritten(tree.writes.conflicts(), tree.rulings)
    reviews = await asyncio.to_thread(lambda: {thread.id: evidence.files(thread, False) for thread in threads})
    events: list[ev.WorkInspected] = []
    for name, files in reviews.items():
        # A later change to some of a thread's lines is the normal course of work, unless the two were in conflict.
        lost = any(file.on_disk == "gone" or (file.on_disk == "partly" and name in overwritten) for file in files)
        intact = False if lost else None if any(file.on_disk is None for file in files) else True
        events.append(ev.WorkInspected(name, now, intact, any(file.committed is False for file in files)))
    return events


def agrees(known: ev.WorkInspected | None, found: ev.WorkInspected) -> bool:
    return known is not None and (known.intact, known.uncommitted) == (found.intact, found.uncommitted)


async def review(threads: list[Thread], snapshot: Snapshot, copy_store: "CopyStore | None") -> Review:
    evidence = await _Evidence.gather(threads, snapshot.tree, copy_store)
    files = await asyncio.to_thread(lambda: {thread.id: evidence.files(thread, True) for thread in threads})
    changed = await asyncio.to_thread(evidence.uncommitted, [thread.cwd for thread in threads])
    await evidence.load(changed or (), copy_store)
    reviews = (
        ThreadReview(
            thread.id, thread.name, thread.cwd, snapshot.status(thread.id).state, snapshot.verdicts(thread),
            files[thread.id], thread.check, thread.ending.answer if thread.ending else "",
        )
        for thread in threads
    )  # fmt: skip
    return Review(tuple(reviews), changed and await asyncio.to_thread(evidence.unattributed, changed))


class _Evidence:
    def __init__(self, writers: Callable[[str], set[str]]) -> None:
        self._writers, self._checkouts = writers, Checkouts()
        self._paths: dict[str, list[str]] = {}
        self._copied: set[str] = set()
        self._histories: dict[str, list[Revision]] = {}
        self._copy, self._is_folder = cache(copies.take), cache(os.path.isdir)
        self._edits = cache(lambda path: revisions.edits(self._histories.get(path, [])))

    @classmethod
    async def gather(cls, threads: list[Thread], tree: Tree, copy_store: "CopyStore | None") -> "_Evidence":
        evidence = cls(tree.writes.writers)
        copied, evidence._copied = await copy_store.contents() if copy_store else (set(), set())
        for thread in threads:
            kept = await copy_store.paths(thread.id) if copy_store and thread.id in copied else ()
            evidence._paths[thread.id] = sorted({*thread.files, *kept})
        await evidence.load({path for paths in evidence._paths.values() for path in paths}, copy_store)
        return evidence

    async def load(self, paths: Iterable[str], copy_store: "CopyStore | None") -> None:
        for path in self._copied.intersection(paths):
            if copy_store and path not in self._histories:
                self._histories[path] = await copy_store.history(path)

    def files(self, thread: Thread, with_diffs: bool) -> tuple[FileReview, ...]:
        own = {path: [e for e in self._edits(path) if e.thread == thread.id] for path in self._paths[thread.id]}
        deleted = {e[0].before: path for path, e in own.items() if e and e[0].before and e[-1].after is None}
        origins = {
            path: deleted[e[0].after] for path, e in own.items() if e and e[0].before is None and e[0].after in deleted
        }
        found = []
        for path, edits in own.items():
            if path not in origins.values():
                text = self._diff(thread, path, edits, origins.get(path)) if with_diffs else ""
                found.append(self._file(thread, path, edits, text[:_LONGEST_DIFF]))
        return tuple(found)

    def _file(self, thread: Thread, path: str, edits: list[Edit], text: str) -> FileReview:
        if thread.cwd and not self._is_folder(thread.cwd):
            return FileReview(path, None, None, text, "the folder that it worked in is gone")
        checkout, now = self._checkouts.of(path), self._copy(path)
        clean = None if checkout is None else path not in checkout.uncommitted
        if not edits or now is None:
            if clean and checkout and checkout.ignores(path):
                return FileReview(path, None, None, "", "ignored by git, so no copy is kept")
            return FileReview(path, None, clean, text, f"no copy was kept{'; this is git diff' if text else ''}")
        on_disk = revisions.fate(edits, now.content)
        if checkout is None or on_disk == "gone":
            committed = None
        else:
            committed = clean or revisions.fate(edits, checkout.committed(path)) == "there"
        mixed = any(write.mixed for write in self._histories[path] if write.thread == thread.id)
        return FileReview(path, on_disk, committed, text, "another thread wrote at the same time" if mixed else "")

    def _diff(self, thread: Thread, path: str, edits: list[Edit], origin: str | None) -> str:
        name = relative(path, thread.cwd)
        if edits:
            first = diff(relative(origin, thread.cwd), name, edits[0].after, edits[0].after) if origin else ""
            return first + "".join(diff(name, name, edit.before, edit.after) for edit in edits[bool(origin) :])
        checkout, now = self._checkouts.of(path), self._copy(path)
        if checkout and now and path in checkout.uncommitted and self._writers(path) == {thread.id}:
            return diff(name, name, checkout.committed(path), now.content)
        return ""

    def uncommitted(self, folders: list[str]) -> tuple[str, ...] | None:
        checkouts = self._checkouts.around(folders)
        return tuple(sorted(path for checkout in checkouts for path in checkout.uncommitted)) if checkouts else None

    def unattributed(self, paths: Iterable[str]) -> tuple[str, ...]:
        def is_accounted_for(path: str) -> bool:
            history, now = self._histories.get(path), self._copy(path)
            return history[-1].after == now.content if history and now else bool(self._writers(path))

        return tuple(path for path in paths if not is_accounted_for(path))
