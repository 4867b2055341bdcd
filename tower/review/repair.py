"""This module accepts a thread's work, reverts it, or brings back what was overwritten, and can undo each of these.

A repair is worked out in full before any file is touched. It is kept like a thread's write, and so undone like one.
"""

import asyncio
import secrets
import time
from collections.abc import Callable
from typing import Literal, NamedTuple

from tower.core.errors import TowerError
from tower.core.text import count, line, listing, relative
from tower.core.thread import Thread
from tower.core.verdicts import Ruling
from tower.core.view.snapshot import Snapshot
from tower.review import revisions
from tower.review.copy_store import CopyStore
from tower.review.merge import Content, Unmergeable, diff, merge
from tower.review.revisions import IntendedEdit, Revision
from tower.system import copies
from tower.system.copies import FileCopy

Verb = Literal["accept", "revert", "recover"]
OnFileChanged = Callable[[str, str], None]
"""This is called for each file that a repair has changed, with its path and the id of the repair."""

_MAX_LISTED_LINES = 40
_UNMERGEABLE_NOTE = "These do not merge cleanly with the file as it is now, so nothing was changed."


class Rewrite(NamedTuple):
    """A Rewrite is the change that a repair will make to one file."""

    path: str
    before: FileCopy
    after: FileCopy


class Repair(NamedTuple):
    """A Repair is an accept, a revert or a recovery that has been worked out but not yet carried out.

    `subjects` are the threads or the file that it rules on, and `name` is what the operator is told that they are.
    """

    verb: Verb
    name: str
    subjects: list[str]
    rewrites: list[Rewrite]
    notes: list[str]
    folder: str = ""

    @property
    def diff(self) -> str:
        named = ((relative(rewrite.path, self.folder), rewrite) for rewrite in self.rewrites)
        return "".join(diff(name, name, rewrite.before.content, rewrite.after.content) for name, rewrite in named)


def accept(name: str, threads: list[Thread], snapshot: Snapshot) -> Repair:
    ended = [thread.id for thread in threads if not snapshot.is_live(thread)]
    if not ended:
        raise TowerError(f"no thread in {name} has ended")
    if len(threads) > 1:
        name = f"{count(len(ended), 'thread')} in {name}"
    return Repair("accept", name, ended, [], [])


async def revert(thread: Thread, snapshot: Snapshot, copy_store: CopyStore) -> Repair:
    if snapshot.is_live(thread) and snapshot.status(thread.id).state != "paused":
        raise TowerError(f"{thread.name} is still at work: pause or kill it first")
    rewrites, kept = await _rewrites_without(thread.id, thread.name, snapshot, copy_store)
    left = sorted(relative(path, thread.cwd) for path in thread.files.keys() - kept)
    if not rewrites:
        why = "none of its changes is on disk" if kept else "tower kept no copy of any of its changes"
        raise TowerError(f"there is nothing to revert in {thread.name}: {why}")
    notes = [f"Left as they are, since tower kept no copy: {listing(left, 8)}"] if left else []
    return Repair("revert", thread.name, [thread.id], rewrites, notes, thread.cwd)


async def _rewrites_without(
    writer: str, name: str, snapshot: Snapshot, copy_store: CopyStore
) -> tuple[list[Rewrite], set[str]]:
    """Works out how to remove the changes of a thread or of an earlier repair, and lists the files that have copies."""
    if not await copy_store.is_whole(writer):
        raise TowerError(f"some copies of what {name} changed were dropped for room, so nothing was changed")
    rewrites = []
    paths = await copy_store.paths(writer)
    for path in paths:
        history = await copy_store.history(path)
        now = _current(path)
        own = [write for write in history if write.thread == writer]
        if any(write.mixed for write in own):
            raise TowerError(f"{name} wrote {path} at the same time as another thread, so nothing was changed")
        edits = [edit for edit in revisions.edits(history) if edit.thread == writer]
        try:
            content = await asyncio.to_thread(revisions.without, edits, now.content)
        except Unmergeable:
            later = {
                _name(write.thread, snapshot) for write in history if write.at > own[0].at and write.thread != writer
            }
            others = listing(sorted(later)) or "someone else"
            raise TowerError(f"that would damage what {others} did to {path} since, so nothing was changed") from None
        if content != now.content:
            rewrites.append(Rewrite(path, now, FileCopy(content, own[0].mode)))
    return rewrites, set(paths)


async def recover(path: str, snapshot: Snapshot, copy_store: CopyStore) -> Repair:
    """The lost lines are listed in the repair's notes, or in the error if they do not merge cleanly."""
    history = await copy_store.history(path)
    now = _current(path)
    if not history:
        raise TowerError(f"tower kept no copy of {path}: its writes passed no hook, or git ignores it")
    lost = _edits_to_recover(path, revisions.edits(history), now.content, snapshot)
    if not lost:
        raise TowerError(f"no thread's change is missing from {path}")
    notes = [note for edit in lost for note in _describe_loss(edit, now.content, snapshot)]
    threads = snapshot.tree.threads
    folder = next((threads[edit.thread].cwd for edit in lost if edit.thread in threads), "")
    content = now.content
    try:
        for edit in lost:
            content = await asyncio.to_thread(merge, edit.base, content, edit.after)
    except Unmergeable:
        raise TowerError("\n".join([*notes, _UNMERGEABLE_NOTE]), is_report=True) from None
    rewrite = Rewrite(path, now, FileCopy(content, history[-1].mode))
    return Repair("recover", relative(path, folder), [path], [rewrite], notes, folder)


def _edits_to_recover(path: str, edits: list[IntendedEdit], content: Content, snapshot: Snapshot) -> list[IntendedEdit]:
    """The edits of a thread that the operator has reverted are missing on purpose, and are left out."""
    parties = _parties_to_stale_writes(edits)
    if conflict := next((found for found in snapshot.conflicts if found.path == path), None):
        parties.update(conflict.threads)
    rulings = snapshot.tree.rulings
    reverted = {name for name in parties if name in rulings and rulings[name].kind == "revert"}
    return [edit for edit in revisions.lost_edits(edits, parties, content) if edit.thread not in reverted]


def _parties_to_stale_writes(edits: list[IntendedEdit]) -> set[str]:
    """Returns the threads that wrote without having seen the latest version, and those whose writes they missed."""
    stale = [edit for edit in edits if edit.base != edit.before]
    return {other.thread for edit in stale for other in edits if (edit.seen_at or 0) < other.at <= edit.at}


def _describe_loss(edit: IntendedEdit, content: Content, snapshot: Snapshot) -> list[str]:
    missing = revisions.missing_lines(edit, content) or ["(a change that adds no line)"]
    notes = [f"Lost from {_name(edit.thread, snapshot)}:"]
    notes += [f"  {line(text)}" for text in missing[:_MAX_LISTED_LINES]]
    if len(missing) > _MAX_LISTED_LINES:
        notes.append(f"  and {len(missing) - _MAX_LISTED_LINES} more")
    return notes


async def carry_out(repair: Repair, copy_store: CopyStore, changed: OnFileChanged) -> str:
    """Changes the files, and returns the id by which the repair can be undone."""
    repair_id = f"{repair.verb} {secrets.token_hex(6)}"
    rulings = dict.fromkeys(repair.subjects, Ruling(repair.verb, time.time()))
    await _write(repair.rewrites, repair_id, copy_store, changed, rulings)
    return repair_id


async def undo(repair_id: str, snapshot: Snapshot, copy_store: CopyStore, changed: OnFileChanged) -> None:
    verb = repair_id.split()[0]
    rewrites, _ = await _rewrites_without(repair_id, f"the {verb}", snapshot, copy_store)
    await _write(rewrites, f"undo {repair_id}", copy_store, changed, {})
    await copy_store.retract(repair_id)


async def _write(
    rewrites: list[Rewrite], repair_id: str, copy_store: CopyStore, changed: OnFileChanged, rulings: dict[str, Ruling]
) -> None:
    """Changes all the files or none, and keeps the changes as revisions whose thread is the repair."""
    now = time.time()
    done = []
    try:
        for rewrite in rewrites:
            if copies.take(rewrite.path) != rewrite.before:
                raise TowerError(f"{rewrite.path} changed just now, so nothing was changed")
            copies.restore(rewrite.path, rewrite.after)
            done.append(rewrite)
        kept = [
            Revision(repair_id, path, now, before.content, after.content, mode=before.mode)
            for path, before, after in rewrites
        ]
        await copy_store.keep(kept, repair_id, rulings)
    except (OSError, TowerError) as error:
        for rewrite in done:
            copies.restore(rewrite.path, rewrite.before)
        if isinstance(error, OSError):
            failed = rewrites[len(done)].path
            raise TowerError(f"cannot write {failed} ({error.strerror}), so nothing was changed") from None
        raise
    for rewrite in rewrites:
        changed(rewrite.path, repair_id)


def _current(path: str) -> FileCopy:
    now = copies.take(path)
    if now is None:
        raise TowerError(f"{path} is no longer a plain file that tower can read, so nothing was changed")
    return now


def _name(thread: str, snapshot: Snapshot) -> str:
    return snapshot.tree.threads[thread].name if thread in snapshot.tree.threads else line(thread, 40)
