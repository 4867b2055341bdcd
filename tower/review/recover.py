"""This module works out how to bring back the lines that an overwrite lost."""

from collections.abc import Callable
from typing import NamedTuple

from tower.core.errors import TowerError
from tower.core.text import file_name, line
from tower.core.verdicts import file_subject
from tower.core.view.snapshot import Snapshot
from tower.review import revisions
from tower.review.merge import Content, Unmergeable, merge
from tower.review.revisions import IntendedEdit, Revision
from tower.review.rewrites import Rewrite, current
from tower.system.copies import FileCopy

_MAX_LISTED_LINES = 40
_UNMERGEABLE_NOTE = "These do not merge cleanly with the file as it is now, so nothing was changed."


class Parties(NamedTuple):
    """Parties are the threads that the model knows to be in conflict over one file."""

    threads: frozenset[str]
    reverted: frozenset[str]
    """The operator has reverted these writers of the file, so their edits are missing on purpose."""

    @classmethod
    def of(cls, path: str, history: list[Revision], snapshot: Snapshot) -> "Parties":
        threads = (name for conflict in snapshot.conflicts if conflict.path == path for name in conflict.threads)
        rulings = snapshot.tree.rulings
        reverted = set()
        for writer in {write.thread for write in history}:
            found = (rulings.get(writer), rulings.get(file_subject(writer, path)))
            if any(ruling and ruling.kind == "revert" for ruling in found):
                reverted.add(writer)
        return cls(frozenset(threads), frozenset(reverted))


class Recovery(NamedTuple):
    """A Recovery is the merge that brings lost lines back, with notes that list them."""

    rewrite: Rewrite
    notes: list[str]


def work_out(path: str, history: list[Revision], parties: Parties, name_of: Callable[[str], str]) -> Recovery:
    """If the lost lines do not merge cleanly, the error lists them. This belongs in a worker thread."""
    now = current(path)
    if not history:
        raise TowerError(f"tower kept no copy of {file_name(path)}: its writes passed no hook, or git ignores it")
    edits = revisions.edits(history)
    candidates = revisions.lost_edits(edits, parties.threads | _parties_to_stale_writes(edits), now.content)
    lost = [edit for edit in candidates if edit.thread not in parties.reverted]
    if not lost:
        raise TowerError(f"no thread's change is missing from {file_name(path)}")
    notes = [note for edit in lost for note in _describe_loss(edit, now.content, name_of(edit.thread))]
    content = now.content
    try:
        for edit in lost:
            content = merge(edit.base, content, edit.after)
        # Whoever removed a line may have been undone in turn, but a recovery must never be what loses one.
        if now.content is not None and content is None:
            raise Unmergeable
    except Unmergeable:
        raise TowerError("\n".join([*notes, _UNMERGEABLE_NOTE]), is_report=True) from None
    mode = history[-1].mode if now.content is None else now.mode
    return Recovery(Rewrite(path, now, FileCopy(content, mode)), notes)


def _parties_to_stale_writes(edits: list[IntendedEdit]) -> set[str]:
    """Returns the threads that wrote without having seen the latest version, and those whose writes they missed."""
    stale = [edit for edit in edits if edit.base != edit.before]
    return {other.thread for edit in stale for other in edits if (edit.seen_at or 0) < other.at <= edit.at}


def _describe_loss(edit: IntendedEdit, content: Content, name: str) -> list[str]:
    missing = revisions.missing_lines(edit, content) or ["(a change that adds no line)"]
    notes = [f"Lost from {name}:"]
    notes += [f"  {line(text)}" for text in missing[:_MAX_LISTED_LINES]]
    if len(missing) > _MAX_LISTED_LINES:
        notes.append(f"  and {len(missing) - _MAX_LISTED_LINES} more")
    return notes
