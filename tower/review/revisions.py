"""What the kept copies of one file say: whose change is still in it, and how to take one out or bring one back."""

from collections import Counter
from collections.abc import Container, Iterator
from typing import NamedTuple

from tower.core.view.review import Fate
from tower.review.merge import Content, is_binary, lines_of, merge


class Revision(NamedTuple):
    """One thread's write to one file."""

    thread: str
    path: str
    at: float
    before: Content
    after: Content
    seen_at: float | None = None
    """If it replaced the whole file: the time of the version that the thread had in mind."""
    mode: int | None = None
    """The permissions before it."""
    mixed: bool = False
    """Another thread wrote at the same time, so some of the change may be that one's."""


class Edit(NamedTuple):
    """What a thread set out to change in one or more writes. It differs from what it did if its view was stale."""

    thread: str
    at: float
    base: Content
    before: Content
    after: Content
    seen_at: float | None


def edits(history: list[Revision]) -> list[Edit]:
    """Oldest first. A thread's writes that follow each other are one edit."""
    found: list[Edit] = []
    for index, write in enumerate(history):
        since = write.at if write.seen_at is None else write.seen_at
        unseen = (other for other in history[:index] if other.at > since and other.thread != write.thread)
        if found and (found[-1].thread, found[-1].after) == (write.thread, write.before):
            found[-1] = found[-1]._replace(at=write.at, after=write.after)
        else:
            base = next(unseen, write).before
            found.append(Edit(write.thread, write.at, base, write.before, write.after, write.seen_at))
    return found


def _essence(text: bytes) -> bytes:
    """Without what a formatter changes, since a line that was only reformatted has not been lost."""
    return text.translate(None, b" \t\r\n\"',;")


def _lines(content: Content) -> Counter[bytes]:
    """Blank lines and bare punctuation occur everywhere, so they prove nothing."""
    texts = map(_essence, lines_of(content))
    return Counter(text for text in texts if any(map(str.isalnum, text.decode(errors="replace"))))


def fate(own: list[Edit], content: Content) -> Fate:
    """Whether one thread's edits are to be found in some version of the file."""
    last = own[-1].after
    if content == last or content is None or last is None or is_binary(content) or is_binary(last):
        return "there" if content == last else "gone"
    change: Counter[bytes] = Counter()
    for edit in own:
        change.update(_lines(edit.after))
        change.subtract(_lines(edit.base))
    now, then = _lines(content), _lines(last)
    kept = {now[text] >= max(1, then[text]) if n > 0 else now[text] <= then[text] for text, n in change.items() if n}
    if not kept:
        return "gone" if content == own[0].base else "there"
    return "partly" if len(kept) > 1 else "there" if True in kept else "gone"


def without(own: list[Edit], content: Content) -> Content:
    """The file with one thread's edits taken out, and what those overwrote unawares put back. Raises Unmergeable."""
    for edit in reversed(own):
        if fate([edit], content) != "gone":
            content = merge(edit.after, content, edit.base)
            if fate([edit._replace(after=edit.before)], content) == "gone":
                content = merge(edit.base, content, edit.before)
    return content


def victims(all_edits: list[Edit], parties: Container[str], content: Content) -> Iterator[Edit]:
    """The edits that another party to a conflict has undone, unawares or not, and that are still missing."""
    for index, edit in enumerate(all_edits):
        later = [other for other in all_edits[index + 1 :] if other.thread != edit.thread and other.thread in parties]
        undone = any(fate([edit], other.before) != "gone" and fate([edit], other.after) != "there" for other in later)
        if edit.thread in parties and undone and fate([edit], content) != "there":
            yield edit


def missing_lines(edit: Edit, content: Content) -> list[str]:
    lost = _lines(edit.after) - _lines(edit.base) & (_lines(edit.after) - _lines(content))
    texts = () if is_binary(edit.after) else lines_of(edit.after)
    return [text.decode(errors="replace").rstrip() for text in texts if _essence(text) in lost]
