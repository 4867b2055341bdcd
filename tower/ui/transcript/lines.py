"""This module draws one item of a transcript as lines of a given width."""

import time
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.style import Style
from rich.text import Text

from tower.core.text import count
from tower.core.transcript import Entry, Kind
from tower.ui import cells
from tower.ui.dialogs.diffs import coloured_lines
from tower.ui.theme.styles import Role, fg
from tower.ui.transcript.items import Item

_LABELS: dict[Kind, tuple[str, Role]] = {
    "prompt": ("prompt", "accent"), "said": ("said", "good"), "thought": ("thought", "faint"),
    "call": ("call", "waiting"), "result": ("result", "faint"), "note": ("note", "warning"),
}  # fmt: skip
_OUTCOME_ROLES: dict[str, Role] = {"delivered": "good", "waiting": "held"}
_FOLDED_LINES: dict[Kind, int] = {"prompt": 12, "said": 2, "thought": 2, "call": 3, "result": 4, "note": 4}
_FOLDED_DIFF_LINES = 10
_LABEL_WIDTH = 8
_TIME_MIN_WIDTH = 60
_CONSOLE = Console()
"""Rich needs a console to wrap a text, and prints nothing to it."""


class Appearance(NamedTuple):
    """An Appearance is all that decides how an item is drawn, apart from the item itself and the theme."""

    width: int
    is_folded: bool
    folder: str
    """Paths below this folder are shown without it."""


def is_folded_at_first(item: Item) -> bool:
    return item.entry.kind != "said"


def draw(item: Item, appearance: Appearance) -> list[Text]:
    """Returns at least one line. The first has the time and the kind, and at its right end how the item ended."""
    entry = item.entry
    clock = time.strftime("%H:%M ", time.localtime(entry.at)) if appearance.width >= _TIME_MIN_WIDTH else ""
    label, role = _label(entry)
    gutter = Text.assemble(" ", (clock, fg("faint")), (label.ljust(_LABEL_WIDTH), fg(role, bold=role != "faint")))
    room = max(8, appearance.width - len(gutter) - 1)
    summary = _summary(item)
    first_room = max(8, room - len(summary) - 1) if summary else room
    if entry.kind == "call":
        first, *rest = _call_lines(item, appearance, first_room, room)
    else:
        first, *rest = _words_lines(entry, appearance, first_room) or [Text()]
    indent = " " * len(gutter)
    head = Text.assemble(gutter, cells.spread(first, summary, room) if summary else first)
    return [head, *(Text.assemble(indent, line) for line in rest)]


def _label(entry: Entry) -> tuple[str, Role]:
    if entry.form == "message":
        return "you", "attention"
    if entry.form == "command":
        return "$", "waiting"
    return _LABELS[entry.kind]


def _summary(item: Item) -> Text:
    outcome = (item.result or item.entry).outcome
    if outcome:
        return Text(outcome, fg(_OUTCOME_ROLES.get(outcome, "danger")))
    if item.entry.form != "diff":
        return Text()
    lines = item.entry.detail.split("\n")
    added = sum(line.startswith("+") and not line.startswith("+++ ") for line in lines)
    removed = sum(line.startswith("-") and not line.startswith("--- ") for line in lines)
    return Text.assemble((f"+{added}", fg("good")), " ", (f"-{removed}", fg("danger")))


def _words_lines(entry: Entry, appearance: Appearance, width: int) -> list[Text]:
    most = _FOLDED_LINES[entry.kind] if appearance.is_folded else None
    if entry.kind == "result":
        return _output_lines(entry, width, most)
    # The Markdown parser takes long to import, and the first screen does not need it.
    from tower.ui.transcript import markdown

    if entry.kind == "said" and markdown.is_worth_rendering(entry.text):
        rendered = markdown.lines(entry.text, width)
        return _cut(iter(rendered), len(rendered), most)
    style = fg("faint") if entry.kind == "thought" else Style()
    reason = _plain_lines(entry.detail, width, most, fg("faint"), by_words=True)
    return _plain_lines(entry.text, width, most, style, by_words=True) + reason


def _call_lines(item: Item, appearance: Appearance, first_width: int, width: int) -> list[Text]:
    call = item.entry
    most = _FOLDED_LINES["call"] if appearance.is_folded else None
    text = (
        call.text
        if call.form == "command" or not appearance.folder
        else call.text.replace(f" {appearance.folder}/", " ")
    )
    lines = _plain_lines(text, first_width, most, Style()) or [Text()]
    if call.form == "diff":
        lines += _diff_lines(call.detail, width, _FOLDED_DIFF_LINES if appearance.is_folded else None)
    else:
        lines += _plain_lines(call.detail, width, most, fg("faint"), by_words=True)
    # The output of an edit that worked says no more than its diff.
    if item.result and not (appearance.is_folded and call.form == "diff" and not item.result.outcome):
        lines += _output_lines(item.result, width, _FOLDED_LINES["result"] if appearance.is_folded else None)
    return lines


def _output_lines(result: Entry, width: int, most: int | None) -> list[Text]:
    """Folded output shows its first line and its last ones, since that is where a command says how it went."""
    lines = result.text.expandtabs(4).split("\n") if result.text else []
    faint = fg("faint")
    if most is None:
        return [Text(piece, faint) for line in lines for piece in _chopped(line, width)]
    if len(lines) > most + 1:
        cut = next((line for line in lines if line.startswith("[… ")), "")
        lines = [lines[0], cut or f"… {count(len(lines) - most, 'more line')}", *lines[1 - most :]]
    return [cells.fit(Text(line[: 2 * width], faint), width) for line in lines]


def _diff_lines(diff: str, width: int, most: int | None) -> list[Text]:
    lines = diff.expandtabs(4).split("\n")
    # The call's own line names the file, unless there are several.
    headers = sum(line.startswith("+++ ") for line in lines)
    skipped = 0 if headers != 1 else 3 if lines[2:3] == ["@@"] else 2
    coloured = islice(coloured_lines(lines), skipped, None)
    pieces = (piece for line in coloured for piece in _chopped_text(line, width))
    return _cut(pieces, len(lines) - skipped, most)


def _plain_lines(text: str, width: int, most: int | None, style: Style, by_words: bool = False) -> list[Text]:
    lines = text.expandtabs(4).split("\n") if text else []

    def pieces() -> Iterator[Text]:
        for line in lines:
            shown = line if most is None else line[: (most + 2) * width]
            if by_words and cell_len(shown) > width:
                yield from Text(shown, style).wrap(_CONSOLE, width)
            else:
                yield from (Text(piece, style) for piece in _chopped(shown, width))

    return _cut(pieces(), len(lines), most)


def _cut(lines: Iterator[Text], total: int, most: int | None) -> list[Text]:
    """Takes the first lines, and says how many of about `total` are left. The rest are never drawn."""
    if most is None:
        return list(lines)
    kept = list(islice(lines, most + 2))
    if len(kept) > most + 1:
        kept[most:] = [Text(f"… {count(total - most, 'more line')}" if total > most + 1 else "… more", fg("faint"))]
    return kept


def _chopped(line: str, width: int) -> list[str]:
    return [line] if cell_len(line) <= width else chop_cells(line, width)


def _chopped_text(line: Text, width: int) -> Iterator[Text]:
    start = 0
    for piece in _chopped(line.plain, width):
        part = line if len(piece) == len(line) else line[start : start + len(piece)]
        part.style = line.style
        yield part
        start += len(piece)
