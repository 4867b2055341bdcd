"""This module gathers, for each conflict in a review, the edits of its parties and the merge that would mend it."""

import asyncio
from collections.abc import Collection
from functools import partial
from math import inf
from typing import TYPE_CHECKING

from tower.core.alerts.threads import party_names
from tower.core.conflicts import Conflict
from tower.core.errors import TowerError
from tower.core.text import relative
from tower.core.view.review import ConflictReview
from tower.core.view.snapshot import Snapshot
from tower.review import recover, revisions
from tower.review.diff import MAX_DIFF_CHARS, diff
from tower.review.revisions import OUTSIDE, Revision, writer_name

if TYPE_CHECKING:
    from tower.review.copy_store import CopyStore

_MAX_CONFLICTS = 50
_MAX_EDITS = 10


async def conflict_reviews(
    threads: Collection[str], snapshot: Snapshot, copy_store: "CopyStore", until: float | None
) -> tuple[ConflictReview, ...]:
    """With `until`, later conflicts are left out, and no merge is proposed."""
    latest = inf if until is None else until
    conflicts = [
        found for found in snapshot.conflicts if found.at <= latest and not set(found.threads).isdisjoint(threads)
    ]
    return tuple([await _review(found, snapshot, copy_store, until) for found in conflicts[:_MAX_CONFLICTS]])


async def _review(
    conflict: Conflict, snapshot: Snapshot, copy_store: "CopyStore", until: float | None
) -> ConflictReview:
    tree = snapshot.tree
    names = dict(zip(conflict.threads, party_names(conflict, tree), strict=True))
    if conflict.lost_own_edit:
        names[OUTSIDE] = writer_name(tree, OUTSIDE)
    name = relative(conflict.path, next(tree.threads[each].cwd for each in conflict.threads if each in tree.threads))
    history = [write for write in await copy_store.history(conflict.path) if until is None or write.at <= until]
    edits = await asyncio.to_thread(_edits, name, history, names)
    if until is not None:
        return ConflictReview(conflict, edits, "", "")
    parties = recover.Parties.of(conflict.path, history, snapshot)
    try:
        recovery = await asyncio.to_thread(
            recover.work_out, conflict.path, history, parties, partial(writer_name, tree)
        )
    except TowerError as error:
        return ConflictReview(conflict, edits, "", str(error))
    merge = await asyncio.to_thread(diff, name, name, recovery.rewrite.before.content, recovery.rewrite.after.content)
    return ConflictReview(conflict, edits, merge[:MAX_DIFF_CHARS], "")


def _edits(name: str, history: list[Revision], names: dict[str, str]) -> tuple[tuple[str, str], ...]:
    """Each edit is shown against the version that its writer had seen, which is what the writer meant to change."""
    edits = [edit for edit in revisions.edits(history) if edit.thread in names][-_MAX_EDITS:]
    return tuple((names[edit.thread], diff(name, name, edit.base, edit.after)[:MAX_DIFF_CHARS]) for edit in edits)
