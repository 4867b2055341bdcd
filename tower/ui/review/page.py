"""This module writes a review as text, for `tower review`, and the parts of it that the screen shows too."""

from collections.abc import Iterator

from rich.style import Style
from rich.text import Text

from tower.core.text import file_name, line, printable, prose, relative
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
_LABEL_WIDTH = 9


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
    yield field("Verdict", verdicts(thread))
    yield field("Check", check(thread))
    yield from (field("", printable(text)) for text in thread.check_output.splitlines())
    yield field("Answer", prose(thread.answer).replace("\n", "\n" + " " * _LABEL_WIDTH) or "none")
    for file in thread.files:
        yield field("File", _file_status(file, thread.cwd))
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


def field(label: str, value: Text | str) -> Text:
    return Text.assemble((label.ljust(_LABEL_WIDTH), fg("faint")), value)


def verdicts(thread: ThreadReview) -> Text:
    found = Text(", ").join(Text(WORDS[verdict], _verdict_style(verdict)) for verdict in thread.verdicts)
    return found or Text("none until it has ended")


def brief_verdict(thread: ThreadReview) -> Text:
    if not thread.verdicts:
        return Text(thread.state, fg("faint"))
    return Text(thread.verdicts[0].replace("_", " "), _verdict_style(thread.verdicts[0]))


def _verdict_style(verdict: Verdict) -> Style:
    if verdict in GRAVE:
        return fg("danger", bold=True)
    return fg("good" if verdict in ("tested", "accepted") else "warning")


def check(thread: ThreadReview) -> Text | str:
    ran = thread.check
    if ran is None:
        return "it ran no test or build"
    status = "exit status not known" if ran.exit_code is None else f"exit {ran.exit_code}"
    return Text.assemble(f"{ran.command}  ", (status, fg("good" if ran.exit_code == 0 else "danger")))


def file_facts(file: FileReview) -> list[tuple[str, Role]]:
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
    return facts


def _file_status(file: FileReview, folder: str) -> Text:
    status = Text(", ").join(Text(line(words, 400), fg(role)) for words, role in file_facts(file))
    return Text(f"{file_name(relative(file.path, folder))}  ") + status
