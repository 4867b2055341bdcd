"""This module accepts a thread's work, reverts it, or brings back what was overwritten, and can undo each of these.

A repair is worked out in full, then stored with all that it will replace, and only then carried out. So one that is cut
off at any point can be finished or undone.
"""

import asyncio
import secrets
import time
from functools import partial
from typing import Literal, NamedTuple

from tower.core.errors import TowerError
from tower.core.text import count, file_name, listing, relative
from tower.core.thread import Thread
from tower.core.verdicts import Ruling, file_subject
from tower.core.view.snapshot import Snapshot
from tower.review import recover as recovery
from tower.review import rewrites
from tower.review.copy_store import CopyStore
from tower.review.diff import diff
from tower.review.revert import reverse
from tower.review.revisions import writer_name
from tower.review.rewrites import PartlyWritten, Rewrite
from tower.system import copies

Verb = Literal["accept", "revert", "recover"]

_MAX_LISTED_FILES = 8


class Repair(NamedTuple):
    """A Repair is an accept, a revert or a recovery that has been worked out but not yet carried out.

    `subjects` are the threads or the files that it rules on, and `name` is what the operator is told that they are.
    """

    verb: Verb
    name: str
    subjects: list[str]
    rewrites: list[Rewrite]
    notes: list[str]
    folder: str = ""
    doubt: str = ""
    """This says why the operator must see the diff before the repair is carried out."""
    stored_as: str = ""
    """This is the id of the repair, if it was begun before and cut off."""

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


async def accept_file(thread: Thread, path: str, snapshot: Snapshot, copy_store: CopyStore) -> Repair:
    """The thread as a whole counts as accepted once each of its files has been ruled on, and it has ended."""
    files = {*thread.files, *await copy_store.paths(thread.id)}
    if path not in files:
        raise TowerError(f"{thread.name} did not change {file_name(path)}")
    subjects = [file_subject(thread.id, path)]
    is_last = all(file_subject(thread.id, other) in snapshot.tree.rulings for other in files - {path})
    if is_last and not snapshot.is_live(thread):
        subjects.append(thread.id)
    return Repair("accept", _name_of_file(thread, path), subjects, [], [])


async def revert(thread: Thread, only: str, snapshot: Snapshot, copy_store: CopyStore) -> Repair:
    """With `only`, the revert is of that one file, and of the other ends of its moves."""
    if snapshot.is_live(thread) and snapshot.status(thread.id).state != "paused":
        raise TowerError(f"{thread.name} is still at work: pause or kill it first")
    name = _name_of_file(thread, only) if only else thread.name
    subject = file_subject(thread.id, only) if only else thread.id
    if resumed := await _resumed("revert", name, subject, thread.cwd, copy_store):
        return resumed
    reversal = await reverse(thread.id, thread.name, copy_store, partial(writer_name, snapshot.tree), only)

    def listed(paths: set[str]) -> str:
        return listing(sorted(file_name(relative(path, thread.cwd)) for path in paths), _MAX_LISTED_FILES)

    notes = []
    if uncopied := ({only} if only else set(thread.files)) - reversal.copied:
        notes.append(f"Left as they are, since tower kept no copy: {listed(uncopied)}")
    if reversal.stranded:
        why = "the other end of their move or copy cannot be put back"
        notes.append(f"Left as they are, since {why}: {listed(reversal.stranded)}")
    if not reversal.rewrites:
        if reversal.stranded:
            raise TowerError(f"nothing in {name} can be reverted. {notes[-1]}")
        why = "tower kept no copy of any of its changes" if uncopied else "it changed no file"
        if only and only not in thread.files:
            why = "it did not change that file"
        if only in reversal.copied or (reversal.copied and not only):
            why = "none of its changes is on disk"
        raise TowerError(f"there is nothing to revert in {name}: {why}")
    doubt = ""
    if reversal.unsure:
        doubt = (
            f"tower cannot tell whether someone else changed {listed(reversal.unsure)} while the thread's command ran"
        )
    subjects = [file_subject(thread.id, rewrite.path) for rewrite in reversal.rewrites] if only else []
    return Repair("revert", name, list({subject, *subjects}), reversal.rewrites, notes, thread.cwd, doubt)


async def recover(path: str, snapshot: Snapshot, copy_store: CopyStore) -> Repair:
    history = await copy_store.history(path)
    threads = snapshot.tree.threads
    folder = next((threads[write.thread].cwd for write in reversed(history) if write.thread in threads), "")
    name = file_name(relative(path, folder))
    if resumed := await _resumed("recover", name, path, folder, copy_store):
        return resumed
    parties = recovery.Parties.of(path, history, snapshot)
    found = await asyncio.to_thread(recovery.work_out, path, history, parties, partial(writer_name, snapshot.tree))
    return Repair("recover", name, [path], [found.rewrite], found.notes, folder)


def _name_of_file(thread: Thread, path: str) -> str:
    return f"{file_name(relative(path, thread.cwd))} of {thread.name}"


async def _resumed(verb: Verb, name: str, subject: str, folder: str, copy_store: CopyStore) -> Repair | None:
    """Returns what is left to do of the same repair, if that was cut off."""
    repair_id = await copy_store.unfinished_repair_of(subject)
    if not repair_id.startswith(verb):
        return None
    stored = [Rewrite.of(revision) for revision in await copy_store.revisions_by(repair_id)]
    now = await asyncio.to_thread(lambda: {rewrite.path: copies.take(rewrite.path) for rewrite in stored})
    left = []
    for rewrite in stored:
        found = now[rewrite.path]
        if found is None or found.content not in (rewrite.before.content, rewrite.after.content):
            path = file_name(rewrite.path)
            raise TowerError(
                f"an earlier {verb} was cut off, and {path} has changed since: `tower undo` that one first"
            )
        if found != rewrite.after:
            left.append(rewrite._replace(before=found))
    return Repair(verb, name, [subject], left, [f"This finishes a {verb} that was cut off."], folder, "", repair_id)


async def store(repair: Repair, copy_store: CopyStore) -> str:
    """Stores all that the repair will replace, and returns its id. No file has been touched if this raises."""
    if repair.stored_as:
        return repair.stored_as
    repair_id = f"{repair.verb} {secrets.token_hex(6)}"
    now = time.time()
    rulings = dict.fromkeys(repair.subjects, Ruling(repair.verb, now))
    await copy_store.begin_repair(
        repair_id, repair.name, rewrites.as_revisions(repair.rewrites, repair_id, now), rulings
    )
    return repair_id


async def write(repair: Repair) -> None:
    await asyncio.to_thread(rewrites.write_all, repair.rewrites)


async def undo(repair_id: str, snapshot: Snapshot, copy_store: CopyStore) -> list[str]:
    """Returns the files that it changed. If it is cut off, it can simply be done again."""
    verb = repair_id.split()[0]
    reversal = await reverse(repair_id, f"the {verb}", copy_store, partial(writer_name, snapshot.tree))
    undo_id = f"undo {secrets.token_hex(6)}"
    await copy_store.begin_repair(undo_id, "", rewrites.as_revisions(reversal.rewrites, undo_id, time.time()), {})
    try:
        await asyncio.to_thread(rewrites.write_all, reversal.rewrites)
    except PartlyWritten:
        raise
    except TowerError:
        await copy_store.discard_repair(undo_id)
        raise
    await copy_store.retract(repair_id, undo_id)
    return [rewrite.path for rewrite in reversal.rewrites]
