"""A review as text, for the screen's page and for `tower review`."""

from collections.abc import Iterator

from rich.style import Style
from rich.text import Text

from tower.core.text import line, prose, relative
from tower.core.verdicts import GRAVE, WORDS, Verdict
from tower.core.view.review import FileReview, Review, ThreadReview
from tower.ui.dialogs.diffs import coloured
from tower.ui.theme.styles import ink

_ON_DISK = {"there": ("on disk", "good"), "partly": ("partly on disk", "warning"), "gone": ("not on disk", "danger")}
_COMMITTED = {True: ("committed", "good"), False: ("uncommitted", "warning")}
_LISTED = 50


def page(review: Review) -> Text:
    parts = [part for thread in review.threads for part in (*_thread(thread), Text())]
    folder = review.threads[0].cwd if review.threads else ""
    if review.unattributed is None:
        parts.append(Text("Not in a git repository, so changes by others cannot be listed.", ink("faint")))
    elif review.unattributed:
        parts.append(Text("Unattributed: changed, and no thread accounts for it", ink("warning", True)))
        parts += [Text(f"  {line(relative(path, folder))}") for path in review.unattributed[:_LISTED]]
        parts += [Text(f"  and {len(review.unattributed) - _LISTED} more")] * (len(review.unattributed) > _LISTED)
    text = Text("\n", overflow="fold").join(parts)
    text.rstrip()
    return text


def _style(verdict: Verdict) -> Style:
    return (
        ink("danger", True)
        if verdict in GRAVE
        else ink("good")
        if verdict in ("tested", "accepted")
        else ink("warning")
    )


def _field(name: str, value: Text | str) -> Text:
    return Text.assemble((f"{name:<8}", ink("faint")), value)


def _thread(thread: ThreadReview) -> Iterator[Text]:
    yield Text.assemble((thread.label, "bold"), (f"  {line(thread.thread)[-8:]}  {thread.state}", ink("faint")))
    found = Text(", ").join(Text(WORDS[verdict], _style(verdict)) for verdict in thread.verdicts)
    yield _field("Verdict", found or "none until it has ended")
    if (check := thread.check) is None:
        yield _field("Check", "it ran no test or build")
    else:
        status = "exit status not known" if check.exit_code is None else f"exit {check.exit_code}"
        yield _field(
            "Check",
            Text.assemble(f"{check.command}  ", (status, ink("good") if check.exit_code == 0 else ink("danger"))),
        )
    yield _field("Answer", prose(thread.answer).replace("\n", "\n" + " " * 8) or "none")
    for file in thread.files:
        yield _field("File", _standing(file, thread.cwd))
    yield from (coloured(file.diff) for file in thread.files if file.diff)


def _standing(file: FileReview, folder: str) -> Text:
    facts = [_ON_DISK[file.on_disk]] if file.on_disk else []
    facts += [] if file.committed is None else [_COMMITTED[file.committed]]
    facts += [(file.note, "faint")] if file.note else []
    return Text(f"{line(relative(file.path, folder))}  ") + Text(", ").join(
        Text(words, ink(meaning)) for words, meaning in facts
    )
