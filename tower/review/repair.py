"""What the operator can do about threads' work: accept it, revert it, bring back what was overwritten, and undo that.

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
from tower.review.merge import Unmergeable, diff, merge
from tower.review.revisions import Revision
from tower.system import copies
from tower.system.copies import FileCopy

Verb = Literal["accept", "revert", "recover"]
_LISTED = 40
_UNCLEAN = "These do not merge cleanly with the file as it is now, so nothing was changed."


class Rewrite(NamedTuple):
    path: str
    before: FileCopy
    after: FileCopy


class Repair(NamedTuple):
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
    if not (ended := [thread.id for thread in threads if not snapshot.is_live(thread)]):
        raise TowerError(f"no thread in {name} has ended")
    return Repair("accept", f"{count(len(ended), 'thread')} in {name}" if len(threads) > 1 else name, ended, [], [])


async def revert(thread: Thread, snapshot: Snapshot, copy_store: CopyStore) -> Repair:
    if snapshot.is_live(thread) and snapshot.status(thread.id).state != "paused":
        raise TowerError(f"{thread.name} is still at work: pause or kill it first")
    rewrites, kept = await _taken_out(thread.id, thread.name, snapshot, copy_store)
    left = sorted(relative(path, thread.cwd) for path in thread.files.keys() - kept)
    if not rewrites:
        why = "none of its changes is on disk" if kept else "tower kept no copy of any change of its"
        raise TowerError(f"there is nothing to revert in {thread.name}: {why}")
    notes = [f"Left as they are, since tower kept no copy: {listing(left, 8)}"] if left else []
    return Repair("revert", thread.name, [thread.id], rewrites, notes, thread.cwd)


async def _taken_out(
    writer: str, name: str, snapshot: Snapshot, copy_store: CopyStore
) -> tuple[list[Rewrite], set[str]]:
    if not await copy_store.is_whole(writer):
        raise TowerError(f"some copies of what {name} changed were dropped for room, so nothing was changed")
    rewrites, paths = [], await copy_store.paths(writer)
    for path in paths:
        history, now = await copy_store.history(path), _current(path)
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
        rewrites += [Rewrite(path, now, FileCopy(content, own[0].mode))] if content != now.content else []
    return rewrites, set(paths)


async def recover(path: str, snapshot: Snapshot, copy_store: CopyStore) -> Repair:
    """The lost lines are listed in its notes, or in the error if they do not merge cleanly."""
    history, now = await copy_store.history(path), _current(path)
    conflict = next((found for found in snapshot.conflicts if found.path == path), None)
    if not history:
        raise TowerError(f"tower kept no copy of {path}: its writes passed no hook, or git ignores it")
    edits = revisions.edits(history)
    stale = (edit for edit in edits if edit.base != edit.before)
    parties = {*(conflict.threads if conflict else ()), *_around(list(stale), edits)}
    spared = {name for name in parties if (ruling := snapshot.tree.rulings.get(name)) and ruling.kind == "revert"}
    if not (lost := [edit for edit in revisions.victims(edits, parties, now.content) if edit.thread not in spared]):
        raise TowerError(f"no thread's change is missing from {path}")
    notes = []
    for edit in lost:
        texts = revisions.missing_lines(edit, now.content) or ["(a change that adds no line)"]
        notes += [f"Lost from {_name(edit.thread, snapshot)}:", *(f"  {line(text)}" for text in texts[:_LISTED])]
        notes += [f"  and {len(texts) - _LISTED} more"] if len(texts) > _LISTED else []
    folder = next((snapshot.tree.threads[e.thread].cwd for e in lost if e.thread in snapshot.tree.threads), "")
    content = now.content
    try:
        for edit in lost:
            content = await asyncio.to_thread(merge, edit.base, content, edit.after)
    except Unmergeable:
        raise TowerError("\n".join([*notes, _UNCLEAN]), is_report=True) from None
    rewrite = Rewrite(path, now, FileCopy(content, history[-1].mode))
    return Repair("recover", relative(path, folder), [path], [rewrite], notes, folder)


def _around(stale: list[revisions.Edit], edits: list[revisions.Edit]) -> set[str]:
    """The threads that wrote from a stale view, and those whose writes they had not seen."""
    return {other.thread for edit in stale for other in edits if (edit.seen_at or 0) < other.at <= edit.at}


async def carry_out(repair: Repair, copy_store: CopyStore, changed: Callable[[str, str, float], None]) -> str:
    """Returns the name under which it can be undone."""
    act, now = f"{repair.verb} {secrets.token_hex(6)}", time.time()
    await _write(repair.rewrites, act, copy_store, changed, dict.fromkeys(repair.subjects, Ruling(repair.verb, now)))
    return act


async def undo(act: str, snapshot: Snapshot, copy_store: CopyStore, changed: Callable[[str, str, float], None]) -> None:
    rewrites, _ = await _taken_out(act, f"the {act.split()[0]}", snapshot, copy_store)
    await _write(rewrites, f"undo {act}", copy_store, changed, {})
    await copy_store.retract(act)


async def _write(
    rewrites: list[Rewrite],
    act: str,
    copy_store: CopyStore,
    changed: Callable[[str, str, float], None],
    rulings: dict[str, Ruling],
) -> None:
    now, done = time.time(), []
    try:
        for rewrite in rewrites:
            if copies.take(rewrite.path) != rewrite.before:
                raise TowerError(f"{rewrite.path} changed just now, so nothing was changed")
            copies.put(rewrite.path, rewrite.after)
            done.append(rewrite)
        kept = [Revision(act, r.path, now, r.before.content, r.after.content, mode=r.before.mode) for r in rewrites]
        await copy_store.keep(kept, act, rulings)
    except (OSError, TowerError) as error:
        for rewrite in done:
            copies.put(rewrite.path, rewrite.before)
        if isinstance(error, OSError):
            raise TowerError(
                f"cannot write {rewrites[len(done)].path} ({error.strerror}), so nothing was changed"
            ) from None
        raise
    for rewrite in rewrites:
        changed(rewrite.path, act, now)


def _current(path: str) -> FileCopy:
    if (now := copies.take(path)) is None:
        raise TowerError(f"{path} is no longer a plain file that tower can read, so nothing was changed")
    return now


def _name(thread: str, snapshot: Snapshot) -> str:
    return snapshot.tree.threads[thread].name if thread in snapshot.tree.threads else line(thread, 40)
