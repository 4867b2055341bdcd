"""This module reads the history of one file: whose change is still in it, and how to remove or restore a change."""

from collections import Counter
from collections.abc import Container, Iterator
from typing import NamedTuple

from tower.core.view.review import Presence
from tower.review.merge import Content, is_binary, lines_of, merge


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
        if found and (found[-1].thread, found[-1].after) == (write.thread, write.before):
            found[-1] = found[-1]._replace(at=write.at, after=write.after)
        else:
            base = next(unseen, write).before
            found.append(IntendedEdit(write.thread, write.at, base, write.before, write.after, write.seen_at))
    return found


def _normalize(text: bytes) -> bytes:
    """Removes what a formatter changes, since a line that was only reformatted has not been lost."""
    return text.translate(None, b" \t\r\n\"',;")


def _count_lines(content: Content) -> Counter[bytes]:
    """Counts the normalized lines. Blank lines and bare punctuation are left out, since they occur everywhere."""
    texts = map(_normalize, lines_of(content))
    return Counter(text for text in texts if any(map(str.isalnum, text.decode(errors="replace"))))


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
        later = [other for other in all_edits[index + 1 :] if other.thread != edit.thread and other.thread in parties]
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
