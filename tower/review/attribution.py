"""This module decides how much of what happened to a file during a call is that call's doing.

The user may save the file at any moment, for instance while a permission prompt is open.
"""

from typing import NamedTuple

from tower.core.effects import CallOutcome
from tower.core.statements import ReplaceLines, ReplaceText, Statement, Unpredictable
from tower.review.merge import Content
from tower.review.revisions import differs_only_in_format, shows_change

BRIEF_CALL_S = 2.0
"""A call that does not say what it writes is believed to have made all changes in a span as short as this."""


class Credit(NamedTuple):
    """A Credit is what the file would hold had nobody but the call changed it."""

    content: Content
    is_sure: bool = True


def credit(before: Content, after: Content, statement: Statement, outcome: CallOutcome, took_s: float) -> Credit | None:
    """Returns None if the call changed nothing."""
    if outcome == "refused" or before == after:
        return None
    try:
        stated = statement.result(before)
    except Unpredictable:
        if _is_never_made(before, after, statement, outcome):
            return None
        return Credit(after, is_sure=outcome == "ended" and took_s <= BRIEF_CALL_S)
    # A runtime may format a file as part of the write.
    if stated == after or (stated != before and differs_only_in_format(stated, after)):
        return Credit(after)
    has_written = stated != before and shows_change(before, stated, after)
    if statement.runs_programs and (has_written or outcome == "ended"):
        return Credit(after, is_sure=False)
    return Credit(stated) if has_written else None


def is_still_to_write(before: Content, now: Content, statement: Statement) -> bool:
    """Says whether a running call is known not to have written yet, so that the file's change is someone else's."""
    try:
        stated = statement.result(before)
    except Unpredictable:
        return False
    return not statement.runs_programs and not shows_change(before, stated, now)


def _is_never_made(before: Content, after: Content, statement: Statement, outcome: CallOutcome) -> bool:
    """Judges a write whose result cannot be worked out.

    Runtimes match an edit loosely, so one that does not fit here may still have been made. Its lines tell.
    """
    edits = [step for step in statement.operations if isinstance(step, ReplaceText | ReplaceLines)]
    if not edits or len(edits) < len(statement.operations):
        return outcome == "asked"
    for edit in edits:
        old_lines, new_lines = _worded_lines(edit.old), _worded_lines(edit.new)
        if old_lines == new_lines:
            return False
        if any((after or b"").count(text) > (before or b"").count(text) for text in new_lines - old_lines):
            return False
        if any((after or b"").count(text) < (before or b"").count(text) for text in old_lines - new_lines):
            return False
    return True


def _worded_lines(text: str) -> set[bytes]:
    return {line.strip().encode(errors="replace") for line in text.splitlines() if line.strip()}
