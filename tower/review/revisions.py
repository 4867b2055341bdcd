"""This module reads the history of one file: whose change is still in it, and how to remove or restore a change."""

from collections import Counter
from collections.abc import Container, Iterator
from typing import NamedTuple

from tower.core.text import line
from tower.core.tree import Tree
from tower.core.view.review import Presence
from tower.review.merge import Content, is_binary, lines_of, merge

OUTSIDE = ""
"""This is the writer of a change that no call made: the user, or a program."""


class Revision(NamedTuple):
    """A Revision is one file before and after one thread's write."""

    thread: str
    path: str
    at: float
    before: Content
    after: Content
    seen_at: float | None = None
    """If the write replaced the whole file, this is when the thread had last seen the file."""
    mode: int | None = None
    """These are the file's permissions before the write."""
    mixed: bool = False
    """Another thread wrote at the same time, so some of the change may be that one's."""
    mode_after: int | None = None
    is_unsure: bool = False
    """The call did not say what it would write, and someone else had the time to save the file too."""
    moved_with: frozenset[str] = frozenset()
    """These files are the other ends of the moves that this write was part of."""
    copied_from: frozenset[str] = frozenset()


def writer_name(tree: Tree, writer: str) -> str:
    if writer == OUTSIDE:
        return "you, or a program"
    return tree.threads[writer].name if writer in tree.threads else line(writer, 40)


class IntendedEdit(NamedTuple):
    """An IntendedEdit is what a thread set out to change, in one write or in several that follow each other.

    `base` is the version that the thread had seen. It differs from `before` if another thread had written since.
    """

    thread: str
    at: float
    base: Content
    before: Content
    after: Content
    seen_at: float | None


def edits(history: list[Revision]) -> list[IntendedEdit]:
    """Groups the revisions of a file into edits, oldest first."""
    found: list[IntendedEdit] = []
    for index, write in enumerate(history):
        since = write.at if write.seen_at is None else write.seen_at
        unseen = (other for other in history[:index] if other.at > since and other.thread != write.thread)
        base = next(unseen, write).before
        continues = found and (found[-1].thread, found[-1].after) == (write.thread, write.before)
        # A stale write stays apart, since what it dropped unawares is no part of what the thread meant to change.
        if continues and write.thread != OUTSIDE and base == write.before:
            found[-1] = found[-1]._replace(at=write.at, after=write.after)
        else:
            found.append(IntendedEdit(write.thread, write.at, base, write.before, write.after, write.seen_at))
    return found


def _normalize(text: bytes) -> bytes:
    """Removes what a formatter changes, since a line that was only reformatted has not been lost."""
    return text.translate(None, b" \t\r\n\"',;")


def _count_lines(content: Content) -> Counter[bytes]:
    """Counts the normalized lines. Blank lines and bare punctuation are left out, since they occur everywhere."""
    texts = map(_normalize, lines_of(content))
    return Counter(text for text in texts if any(map(str.isalnum, text.decode(errors="replace"))))


def differs_only_in_format(first: Content, second: Content) -> bool:
    """A formatter may also wrap lines, and put brackets around what it has wrapped."""
    if first is None or second is None or is_binary(first) or is_binary(second):
        return False
    return _normalize(first).translate(None, b"()") == _normalize(second).translate(None, b"()")


def holds_added_lines(content: Content, write: Revision) -> bool:
    """Says whether the content has each line that the write added."""
    if is_binary(write.after):
        return content == write.after
    return (_count_lines(write.after) - _count_lines(write.before)).keys() <= _count_lines(content).keys()


def shows_change(before: Content, after: Content, content: Content) -> bool:
    """Says whether the content has at least a part of the change from `before` to `after`."""
    if _count_lines(before) == _count_lines(after) and content != after:
        # A change of blank lines or punctuation leaves no trace to go by.
        return False
    return presence([IntendedEdit(OUTSIDE, 0, before, before, after, None)], content) != "gone"


def undoes(write: Revision, earlier: Revision) -> bool:
    """Says whether the write took away a part of an earlier change that had lasted until then."""
    edit = [IntendedEdit(earlier.thread, earlier.at, earlier.before, earlier.before, earlier.after, None)]
    return shows_change(earlier.before, earlier.after, write.before) and presence(edit, write.after) != "there"


def presence(own: list[IntendedEdit], content: Content) -> Presence:
    """Tells whether one thread's edits are to be found in some version of the file."""
    last = own[-1].after
    if content == last or content is None or last is None or is_binary(content) or is_binary(last):
        return "there" if content == last else "gone"
    change: Counter[bytes] = Counter()
    for edit in own:
        change.update(_count_lines(edit.after))
        change.subtract(_count_lines(edit.base))
    now, then = _count_lines(content), _count_lines(last)
    # A change survives if a line that it added is still there, or a line that it removed has not come back.
    survivals: set[bool] = set()
    for text, added in change.items():
        if added > 0:
            survivals.add(now[text] >= max(1, then[text]))
        elif added < 0:
            survivals.add(now[text] <= then[text])
    if not survivals:
        return "gone" if content == own[0].base else "there"
    if len(survivals) > 1:
        return "partly"
    return "there" if True in survivals else "gone"


def without(own: list[IntendedEdit], content: Content) -> Content:
    """Takes one thread's edits out of the content, and puts back what they overwrote unseen. May raise Unmergeable."""
    for edit in reversed(own):
        if presence([edit], content) != "gone":
            content = merge(edit.after, content, edit.base)
            if presence([edit._replace(after=edit.before)], content) == "gone":
                content = merge(edit.base, content, edit.before)
    return content


def lost_edits(all_edits: list[IntendedEdit], parties: Container[str], content: Content) -> Iterator[IntendedEdit]:
    """Yields the edits that another party to a conflict has undone, knowingly or not, and that are still missing."""
    for index, edit in enumerate(all_edits):
        # What the user takes out by hand is meant to go.
        others = (other for other in all_edits[index + 1 :] if other.thread not in (edit.thread, OUTSIDE))
        later = [other for other in others if other.thread in parties]
        undone = any(
            presence([edit], other.before) != "gone" and presence([edit], other.after) != "there" for other in later
        )
        if edit.thread in parties and undone and presence([edit], content) != "there":
            yield edit


def missing_lines(edit: IntendedEdit, content: Content) -> list[str]:
    """Returns the lines that the edit added and the content lacks."""
    if is_binary(edit.after):
        return []
    written = _count_lines(edit.after)
    lost = (written - _count_lines(edit.base)) & (written - _count_lines(content))
    return [text.decode(errors="replace").rstrip() for text in lines_of(edit.after) if _normalize(text) in lost]
