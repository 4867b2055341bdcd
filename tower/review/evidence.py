"""This module gathers the evidence on threads' work: from the kept copies, from the files on disk, and from git."""

import asyncio
import os
from collections.abc import Iterable
from contextlib import closing
from functools import cache, cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tower.core import conflicts
from tower.core import events as ev
from tower.core.text import relative
from tower.core.thread import Thread
from tower.core.tree import Tree
from tower.core.verdicts import file_subject
from tower.core.view.review import FileReview, Review, ThreadReview
from tower.core.view.snapshot import Snapshot
from tower.review import revisions
from tower.review.conflict_reviews import conflict_reviews
from tower.review.diff import MAX_DIFF_CHARS, diff
from tower.review.revisions import IntendedEdit, Revision
from tower.system import copies, git

if TYPE_CHECKING:
    from tower.review.copy_store import CopyStore


async def inspect(
    threads: list[Thread], tree: Tree, now: float, copy_store: "CopyStore | None", losers: Iterable[str] = ()
) -> list[ev.WorkInspected]:
    """Does the part of a review that a verdict needs. `losers` have lost a write in a conflict that the tree lacks."""
    evidence = await _Evidence.gather(threads, tree, copy_store)
    overwritten = conflicts.overwritten(tree.writes.conflicts(), tree.rulings).union(losers)
    files_by_thread = await asyncio.to_thread(evidence.review_files, threads, with_diffs=False)
    events: list[ev.WorkInspected] = []
    for name, files in files_by_thread.items():
        has_uncommitted = any(file.committed is False for file in files)
        events.append(ev.WorkInspected(name, now, _is_intact(files, name in overwritten), has_uncommitted))
    return events


def _is_intact(files: tuple[FileReview, ...], lost_a_conflict: bool) -> bool | None:
    """Tells whether all of a thread's changes are still on disk. Returns None if a missing copy leaves that open."""
    presences = {file.on_disk for file in files if file.ruling != "revert"}
    # A later change to some of a thread's lines is the normal course of work, unless the two were in conflict.
    if "gone" in presences or ("partly" in presences and lost_a_conflict):
        return False
    return None if None in presences else True


def agrees(known: ev.WorkInspected | None, found: ev.WorkInspected) -> bool:
    """Tells whether a new inspection found the same as the one before."""
    return known is not None and (known.intact, known.uncommitted) == (found.intact, found.uncommitted)


async def review(
    threads: list[Thread], snapshot: Snapshot, copy_store: "CopyStore | None", until: float | None = None
) -> Review:
    """With `until`, the review holds only the copies of the writes up to then, and says nothing of the disk."""
    evidence = await _Evidence.gather(threads, snapshot.tree, copy_store)
    if until is None:
        files_by_thread = await asyncio.to_thread(evidence.review_files, threads, with_diffs=True)
    else:
        files_by_thread = await asyncio.to_thread(evidence.past_files, threads, until)
    reviews = tuple(
        ThreadReview(
            thread.id, thread.name, thread.cwd, snapshot.status(thread.id).state, snapshot.verdicts(thread),
            files_by_thread[thread.id], thread.check, thread.ending.answer if thread.ending else "",
        )
        for thread in threads
    )  # fmt: skip
    in_conflict = await conflict_reviews(files_by_thread.keys(), snapshot, copy_store, until) if copy_store else ()
    if until is not None:
        return Review(reviews, (), in_conflict)
    uncommitted = await asyncio.to_thread(evidence.uncommitted, [thread.cwd for thread in threads])
    await evidence.load_histories(uncommitted or ())
    return Review(reviews, uncommitted and await asyncio.to_thread(evidence.unattributed, uncommitted), in_conflict)


class _Evidence:
    """_Evidence is all that one review has learned about files, kept so that each file is read only once.

    Its coroutines read the copy store. Its other methods read the disk and run git, so they belong in a worker thread.
    """

    def __init__(self, tree: Tree, copy_store: "CopyStore | None") -> None:
        self._writers_of = tree.writes.writers
        self._written_by_program_at = tree.writes.written_by_program_at
        self._rulings = tree.rulings
        self._copy_store = copy_store
        self._checkouts = git.Checkouts()
        self._paths_by_thread: dict[str, list[str]] = {}
        self._copied_paths: set[str] = set()
        self._histories: dict[str, list[Revision]] = {}
        self._current_copy = cache(copies.take)
        self._is_folder = cache(os.path.isdir)
        self._edits = cache(lambda path: revisions.edits(self._histories.get(path, [])))

    @classmethod
    async def gather(cls, threads: list[Thread], tree: Tree, copy_store: "CopyStore | None") -> "_Evidence":
        evidence = cls(tree, copy_store)
        copied_threads: set[str] = set()
        if copy_store:
            copied_threads, evidence._copied_paths = await copy_store.threads_and_paths()
        for thread in threads:
            kept = await copy_store.paths(thread.id) if copy_store and thread.id in copied_threads else ()
            evidence._paths_by_thread[thread.id] = sorted({*thread.files, *kept})
        await evidence.load_histories(evidence._all_paths())
        return evidence

    async def load_histories(self, paths: Iterable[str]) -> None:
        for path in self._copied_paths.intersection(paths):
            if self._copy_store and path not in self._histories:
                self._histories[path] = await self._copy_store.history(path)

    def _all_paths(self) -> set[str]:
        return {path for paths in self._paths_by_thread.values() for path in paths}

    @cached_property
    def _ignored(self) -> set[str]:
        return git.ignored(self._all_paths())

    def review_files(self, threads: list[Thread], with_diffs: bool) -> dict[str, tuple[FileReview, ...]]:
        with closing(self._checkouts):
            return {thread.id: self._review_files_of(thread, with_diffs) for thread in threads}

    def past_files(self, threads: list[Thread], until: float) -> dict[str, tuple[FileReview, ...]]:
        found: dict[str, tuple[FileReview, ...]] = {}
        for thread in threads:
            files = []
            for path in self._paths_by_thread[thread.id]:
                history = [write for write in self._histories.get(path, ()) if write.at <= until]
                if edits := [edit for edit in revisions.edits(history) if edit.thread == thread.id]:
                    files.append(FileReview(path, None, None, self._diff(thread, path, edits, None)[:MAX_DIFF_CHARS]))
            found[thread.id] = tuple(files)
        return found

    def _review_files_of(self, thread: Thread, with_diffs: bool) -> tuple[FileReview, ...]:
        edits_by_path = {
            path: [edit for edit in self._edits(path) if edit.thread == thread.id]
            for path in self._paths_by_thread[thread.id]
        }
        old_paths = _renames(edits_by_path)
        found = []
        for path, edits in edits_by_path.items():
            if path not in old_paths.values():
                changes = self._diff(thread, path, edits, old_paths.get(path)) if with_diffs else ""
                file = self._review_file(thread, path, edits, changes[:MAX_DIFF_CHARS])
                ruling = self._rulings.get(file_subject(thread.id, path))
                if ruling and ruling.at >= (edits[-1].at if edits else thread.edited_at):
                    file = replace(file, ruling=ruling.kind)
                found.append(file if edits else replace(file, is_inferred=thread.files.get(path, False)))
        return tuple(found)

    def _review_file(self, thread: Thread, path: str, edits: list[IntendedEdit], changes: str) -> FileReview:
        if thread.cwd and not self._is_folder(thread.cwd):
            return FileReview(path, None, None, changes, "the folder that it worked in is gone")
        checkout = self._checkouts.of(path)
        current = self._current_copy(path)
        is_clean = None if checkout is None else path not in checkout.uncommitted
        if not edits or current is None:
            if is_clean and path in self._ignored:
                return FileReview(path, None, None, "", "ignored by git, so no copy is kept")
            note = "no copy was kept; this is git diff" if changes else "no copy was kept"
            return FileReview(path, None, is_clean, changes, note)
        on_disk = revisions.presence(edits, current.content)
        if checkout is None or on_disk == "gone":
            committed = None
        else:
            committed = is_clean or revisions.presence(edits, checkout.committed(path)) == "there"
        own = [write for write in self._histories[path] if write.thread == thread.id]
        note = ""
        if any(write.mixed for write in own):
            note = "another thread wrote at the same time"
        elif any(write.is_unsure for write in own):
            note = "tower cannot tell whether someone else changed it too while the command ran"
        return FileReview(path, on_disk, committed, changes, note, is_unsure=bool(note))

    def _diff(self, thread: Thread, path: str, edits: list[IntendedEdit], old_path: str | None) -> str:
        """Without copies, git's diff is shown, but only if no other thread wrote the file."""
        name = relative(path, thread.cwd)
        if edits:
            parts = [diff(name, name, edit.before, edit.after) for edit in edits]
            if old_path:
                # The edit that created the file is shown as the rename that it was.
                parts[0] = diff(relative(old_path, thread.cwd), name, edits[0].after, edits[0].after)
            return "".join(parts)
        checkout = self._checkouts.of(path)
        current = self._current_copy(path)
        if checkout and current and path in checkout.uncommitted and self._writers_of(path) == {thread.id}:
            return diff(name, name, checkout.committed(path), current.content)
        return ""

    def uncommitted(self, folders: list[str]) -> tuple[str, ...] | None:
        """Returns the uncommitted files of the checkouts around these folders, or None if there is no checkout."""
        checkouts = self._checkouts.around(folders)
        if not checkouts:
            return None
        return tuple(sorted(path for checkout in checkouts for path in checkout.uncommitted))

    def unattributed(self, paths: Iterable[str]) -> tuple[str, ...]:
        """Returns those of the files whose present content no thread accounts for."""
        return tuple(path for path in paths if not self._is_accounted_for(path))

    def _is_accounted_for(self, path: str) -> bool:
        history = self._histories.get(path)
        current = self._current_copy(path)
        if history and current:
            if history[-1].after == current.content:
                return history[-1].thread != revisions.OUTSIDE
            return self._written_by_program_at(path) > history[-1].at
        return bool(self._writers_of(path))


def _renames(edits_by_path: dict[str, list[IntendedEdit]]) -> dict[str, str]:
    """Maps each file that a thread created with the content of one that it deleted to the path of the deleted one."""
    deleted_by_content = {
        edits[0].before: path
        for path, edits in edits_by_path.items()
        if edits and edits[0].before and edits[-1].after is None
    }
    return {
        path: deleted_by_content[edits[0].after]
        for path, edits in edits_by_path.items()
        if edits and edits[0].before is None and edits[0].after in deleted_by_content
    }
