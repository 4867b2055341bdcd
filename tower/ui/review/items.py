"""This module lists what a review holds, and writes the document that the screen shows for each item."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from rich.text import Text

from tower.core.text import file_name, line, printable, relative
from tower.core.view.review import ConflictReview, FileReview, Review, ThreadReview
from tower.ui.review import page
from tower.ui.theme.styles import Role, fg

_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")


class ReviewItem(NamedTuple):
    """A ReviewItem is one line of the list on the left: a thread, one of its files, a conflict, or the rest."""

    thread: ThreadReview | None = None
    file: FileReview | None = None
    conflict: ConflictReview | None = None

    @property
    def path(self) -> str:
        if self.conflict:
            return self.conflict.conflict.path
        return self.file.path if self.file else ""

    @property
    def key(self) -> tuple[str, str]:
        """Returns what finds the item again after the review has been fetched anew."""
        return self.thread.thread if self.thread else "", self.path


class ReviewLine(NamedTuple):
    """A ReviewLine is one line on the right. A line of code has a file, a number and a leading sign."""

    text: str
    role: Role = "text"
    is_title: bool = False
    path: str = ""
    number: int = 0
    """For a line that was removed, this is its number before the change."""


def items_of(review: Review, query: str) -> list[ReviewItem]:
    """With a query, only the files whose path or diff holds it are listed, and the threads whose name does."""
    query = query.casefold()
    found = [ReviewItem(conflict=each) for each in review.conflicts if query in each.conflict.path.casefold()]
    below = []
    for thread in review.threads:
        is_named = query in thread.label.casefold()
        files = [file for file in thread.files if is_named or query in f"{file.path}\n{file.diff}".casefold()]
        if is_named or files:
            below += [ReviewItem(thread), *(ReviewItem(thread, file) for file in files)]
    rest = [ReviewItem()] if review.unattributed and not query else []
    return [*below, *found, *rest]


def folder_of(item: ReviewItem, review: Review) -> str:
    thread = item.thread or next(iter(review.threads), None)
    return thread.cwd if thread else ""


def label(item: ReviewItem, review: Review) -> tuple[Text, Text]:
    """Returns the left and the right end of an item's line."""
    name = file_name(relative(item.path, folder_of(item, review)))
    if item.conflict:
        return Text(f"! {name}", fg("danger", bold=True)), Text(item.conflict.conflict.kind, fg("danger"))
    if item.file:
        return Text(f"  {name}"), _file_badge(item.file)
    if item.thread:
        return Text(line(item.thread.label), "bold"), page.brief_verdict(item.thread)
    return Text("unattributed", fg("warning")), Text(str(len(review.unattributed or ())), fg("faint"))


def _file_badge(file: FileReview) -> Text:
    if file.ruling:
        return Text(f"{file.ruling}ed", fg("good"))
    if file.on_disk == "gone":
        return Text("gone", fg("danger"))
    signs = [text.text[:1] for text in _diff_lines(file.diff, file.path) if text.number]
    doubt = "? " if file.is_unsure or file.is_inferred else ""
    counts = (f"+{signs.count('+')}", fg("good")), (f" -{signs.count('-')}", fg("danger"))
    return Text.assemble((doubt, fg("warning")), *(counts if signs else ()))


def document(item: ReviewItem, review: Review, check_output: str) -> list[ReviewLine]:
    if item.conflict:
        return list(_conflict_lines(item.conflict))
    if item.file:
        return list(_file_lines(item.file, folder_of(item, review)))
    if item.thread is None:
        folder = folder_of(item, review)
        names = (ReviewLine(file_name(relative(path, folder))) for path in review.unattributed or ())
        return [ReviewLine("These have changed, and no thread accounts for it.", "faint"), *names]
    lines: list[ReviewLine] = []
    for file in item.thread.files:
        lines += [*_file_lines(file, item.thread.cwd), ReviewLine("")]
    if not lines:
        lines = [ReviewLine("It changed no file.", "faint"), ReviewLine("")]
    for title, text in (("Answer", item.thread.answer), ("Output of the check", check_output)):
        if text:
            lines += [ReviewLine(title, "accent", is_title=True), *_plain_lines(text), ReviewLine("")]
    return lines[:-1]


def _plain_lines(text: str, role: Role = "text") -> Iterator[ReviewLine]:
    return (ReviewLine(printable(each), role) for each in text.split("\n"))


def _file_lines(file: FileReview, folder: str) -> Iterator[ReviewLine]:
    yield ReviewLine(file_name(relative(file.path, folder)), "accent", is_title=True, path=file.path)
    if facts := page.file_facts(file):
        is_doubtful = any(role in ("danger", "warning") for words, role in facts if words != "uncommitted")
        yield ReviewLine(
            printable(", ".join(words for words, _ in facts)), "warning" if is_doubtful else "faint", path=file.path
        )
    yield from _diff_lines(file.diff, file.path)


def _conflict_lines(review: ConflictReview) -> Iterator[ReviewLine]:
    path = review.conflict.path
    for name, changes in review.edits:
        yield ReviewLine(f"Edit by {line(name)}", "accent", is_title=True)
        yield from _diff_lines(changes, path)
        yield ReviewLine("")
    if not review.edits:
        yield ReviewLine("Tower kept no copy of these edits.", "faint")
        yield ReviewLine("")
    if review.merge:
        yield ReviewLine("Proposed merge", "accent", is_title=True)
        yield from _diff_lines(review.merge, path)
    elif review.note:
        yield ReviewLine("No merge is proposed", "accent", is_title=True)
        yield from _plain_lines(review.note, "warning")


def _diff_lines(diff: str, path: str) -> Iterator[ReviewLine]:
    """Numbers the lines of a diff. The counts in each hunk's head tell its lines from the head of a file."""
    old = new = old_left = new_left = 0
    names: list[str] = []
    for text in diff.removesuffix("\n").split("\n") if diff else ():
        if old_left > 0 or new_left > 0:
            sign = text[:1]
            yield ReviewLine(printable(text), path=path, number=old if sign == "-" else new)
            if sign != "+":
                old, old_left = old + 1, old_left - 1
            if sign != "-":
                new, new_left = new + 1, new_left - 1
        elif hunk := _HUNK.match(text):
            old, old_left, new, new_left = map(int, hunk.groups("1"))
            yield ReviewLine(text, "faint", path=path)
        elif text.startswith(("--- ", "+++ ")):
            names = [*names[-1:], text[len("--- ") :]]
        else:
            words = f"renamed from {names[0]}" if text == "renamed" and names else text
            yield ReviewLine(printable(words), "faint", path=path)
