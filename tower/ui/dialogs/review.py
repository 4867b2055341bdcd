"""This module writes a review as text, for the review dialog and for `tower review`."""

from collections.abc import Iterator

from rich.style import Style
from rich.text import Text

from tower.core.text import file_name, line, prose, relative
from tower.core.verdicts import GRAVE, WORDS, Verdict
from tower.core.view.review import FileReview, Review, ThreadReview
from tower.ui.dialogs.diffs import coloured
from tower.ui.theme.styles import Role, fg

_ON_DISK_LABELS: dict[str, tuple[str, Role]] = {
    "there": ("on disk", "good"),
    "partly": ("partly on disk", "warning"),
    "gone": ("not on disk", "danger"),
}
_MAX_UNATTRIBUTED_FILES = 50
_LABEL_WIDTH = 8


def page(review: Review) -> Text:
    lines: list[Text] = []
    for thread in review.threads:
        lines += [*_thread_lines(thread), Text()]
    lines += _unattributed_lines(review)
    text = Text("\n", overflow="fold").join(lines)
    text.rstrip()
    return text


def _thread_lines(thread: ThreadReview) -> Iterator[Text]:
    yield Text.assemble((thread.label, "bold"), (f"  {line(thread.thread)[-8:]}  {thread.state}", fg("faint")))
    verdicts = Text(", ").join(Text(WORDS[verdict], _verdict_style(verdict)) for verdict in thread.verdicts)
    yield _field("Verdict", verdicts or "none until it has ended")
    yield _field("Check", _check_result(thread))
    yield _field("Answer", prose(thread.answer).replace("\n", "\n" + " " * _LABEL_WIDTH) or "none")
    for file in thread.files:
        yield _field("File", _file_status(file, thread.cwd))
    for file in thread.files:
        if file.diff:
            yield coloured(file.diff)


def _unattributed_lines(review: Review) -> Iterator[Text]:
    if review.unattributed is None:
        yield Text("Not in a git repository, so changes by others cannot be listed.", fg("faint"))
    elif review.unattributed:
        yield Text("Unattributed: changed, and no thread accounts for it", fg("warning", bold=True))
        folder = review.threads[0].cwd if review.threads else ""
        for path in review.unattributed[:_MAX_UNATTRIBUTED_FILES]:
            yield Text(f"  {file_name(relative(path, folder))}")
        if len(review.unattributed) > _MAX_UNATTRIBUTED_FILES:
            yield Text(f"  and {len(review.unattributed) - _MAX_UNATTRIBUTED_FILES} more")


def _field(label: str, value: Text | str) -> Text:
    return Text.assemble((label.ljust(_LABEL_WIDTH), fg("faint")), value)


def _verdict_style(verdict: Verdict) -> Style:
    if verdict in GRAVE:
        return fg("danger", bold=True)
    return fg("good" if verdict in ("tested", "accepted") else "warning")


def _check_result(thread: ThreadReview) -> Text | str:
    check = thread.check
    if check is None:
        return "it ran no test or build"
    status = "exit status not known" if check.exit_code is None else f"exit {check.exit_code}"
    return Text.assemble(f"{check.command}  ", (status, fg("good" if check.exit_code == 0 else "danger")))


def _file_status(file: FileReview, folder: str) -> Text:
    facts: list[tuple[str, Role]] = []
    if file.on_disk:
        facts.append(_ON_DISK_LABELS[file.on_disk])
    if file.committed is not None:
        facts.append(("committed", "good") if file.committed else ("uncommitted", "warning"))
    if file.ruling:
        facts.append((f"{file.ruling}ed", "good"))
    if file.is_inferred:
        facts.append(("inferred", "warning"))
    if file.note:
        facts.append((file.note, "warning" if file.is_unsure else "faint"))
    status = Text(", ").join(Text(words, fg(role)) for words, role in facts)
    return Text(f"{file_name(relative(file.path, folder))}  ") + status
