"""These functions build the small pieces of a line.

An agent's text only ever enters a Text as plain characters, never as markup.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import islice, pairwise
from typing import NamedTuple

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.strip import Strip

from tower.core.events import Load
from tower.core.states import ENDED
from tower.core.text import age, line
from tower.core.verdicts import in_words
from tower.core.view.totals import Branch
from tower.core.view.types import Row
from tower.ui.theme.styles import fg, state_style

# The full block is left out, because it would run into the line above.
_BAR_GLYPHS = "▁▂▃▄▅▆▇"

KeyHint = tuple[str, str]
"""A hint is a key and what it does."""


class Activity(NamedTuple):
    """An Activity says why a thread is in its state, and for how long it has been."""

    reason: str
    duration: str


def fit(text: Text | str, width: int, style: Style | str = "", right: bool = False) -> Text:
    """Pads or cuts the text to exactly `width` cells. A wide character takes two."""
    if width <= 0:
        return Text()
    if isinstance(text, Text) and not text.spans:
        # Most cells of the tree have one style and fit, and this is much faster for them than Rich's padding.
        room = width - text.cell_len
        if room >= 0:
            return Text(" " * room + text.plain if right else text.plain + " " * room, text.style)
    fitted = Text(line(text, 1000), style) if isinstance(text, str) else text.copy()
    room = width - fitted.cell_len
    if room < 0:
        fitted.truncate(width, overflow="ellipsis", pad=True)
    elif right:
        fitted.pad_left(room)
    else:
        fitted.pad_right(room)
    return fitted


def strip(text: Text, base: Style, width: int) -> Strip:
    """Renders a line faster than Rich does, and into fewer segments, each of which Textual visits several times."""
    plain = text.plain
    # The ends of the spans cut the line into pieces, each of which has one style.
    edges = sorted({0, len(plain), *[edge for span in text.spans for edge in span[:2] if edge < len(plain)]})
    piece_at = {edge: piece for piece, edge in enumerate(edges)}
    styles = [_combine(base, text.style)] * (len(edges) - 1)
    for start, end, style in text.spans:
        for piece in range(piece_at.get(start, len(styles)), piece_at.get(end, len(styles))):
            styles[piece] = _combine(styles[piece], style)
    # Neighbouring pieces of the same style become one segment.
    starts = [piece for piece in range(len(styles)) if piece == 0 or styles[piece] != styles[piece - 1]]
    runs = pairwise([*starts, len(styles)])
    segments = (Segment(plain[edges[first] : edges[after]], styles[first]) for first, after in runs)
    return Strip(segments).adjust_cell_length(width, base)


@lru_cache(maxsize=1024)
def _combine(under: Style, over: Style | str) -> Style:
    return under + (Style.parse(over) if isinstance(over, str) else over)


def spread(left: Text, right: Text, width: int) -> Text:
    """Puts two texts at the two ends of a line. If they do not fit, the left one is cut."""
    if not right:
        return fit(left, width)
    return Text.assemble(fit(left, width - right.cell_len - 1), " ", right)


def divider(title: Text | str, note: str, width: int) -> Text:
    """Draws a horizontal line with a title at its left end and a note at its right."""
    faint = fg("faint")
    if isinstance(title, str):
        title = Text(line(title), fg("accent", bold=True))
    right = Text(f" {line(note)} ─" if note else "", faint)
    left = Text.assemble(("─ ", faint), title, " ")
    left.truncate(max(0, width - right.cell_len), overflow="ellipsis")
    return Text.assemble(left, ("─" * (width - left.cell_len - right.cell_len), faint), right)


def hints(key_hints: Sequence[KeyHint], width: int) -> Text:
    """Shows as many hints as fit in the width. The last one is always kept."""
    return _cached_hints(tuple(key_hints), width, fg("accent", bold=True), fg("faint")).copy()


@lru_cache(maxsize=16)
def _cached_hints(key_hints: tuple[KeyHint, ...], width: int, key_style: Style, label_style: Style) -> Text:
    """The styles are arguments so that another theme misses the cache."""
    kept = list(key_hints)
    while len(kept) > 1 and sum(cell_len(f"{key} {label}  ") for key, label in kept) - 1 > width:
        del kept[-2]
    parts = (Text.assemble((key, key_style), (f" {label}", label_style)) for key, label in kept)
    return Text(" ") + Text("  ").join(parts)


def sparkline(values: Sequence[int], peak: int = 0) -> str:
    """Draws a bar for each value, on a scale up to the peak. Heights are rounded up, so only zero gets the lowest."""
    if not any(values):
        return ""
    peak = max(peak, *values)
    steps = len(_BAR_GLYPHS) - 1
    return "".join(_BAR_GLYPHS[(value * steps + peak - 1) // peak] for value in values)


def bars(values: Sequence[float]) -> str:
    """Draws a bar for each value, and a blank for zero."""
    peak = max(values)
    levels = len(_BAR_GLYPHS)
    return "".join(_BAR_GLYPHS[min(int(value / peak * levels), levels - 1)] if value > 0 else " " for value in values)


def gauge(fill: float, width: int) -> str:
    return ("█" * min(width, int(fill * width))).ljust(width, "░")


def progress(doing: str, share: float) -> Text:
    """Says what is under way, and how far it has come once that is known."""
    return Text(f"{doing} {gauge(share, 8)} {share:.0%} " if share else f"{doing}… ", fg("warning"))


def state(row: Row) -> Text:
    if row.unread:
        return Text("?", fg("faint"))
    if row.state == "done" and row.is_open:
        return Text(row.state_word, fg("attention", bold=True) if row.is_your_turn else fg("text"))
    return Text(row.state, state_style(row.state))


def context_fill(row: Row) -> str:
    if not (row.context and row.context_window):
        return "?"
    # The column has room for three digits.
    return f"{min(row.context / row.context_window, 9.99):.0%}"


def cpu(load: Load) -> str:
    return "?" if load.cpu is None else f"{load.cpu:.0f}%"


def activity(row: Row, now: float) -> Activity:
    """Returns the row's reason and age. Once the work is over or reviewed, its verdicts replace the reason."""
    duration = age(now - row.since)
    if row.state in ENDED:
        duration += " ago"
    has_outcome = row.state == "done" or "accepted" in row.verdicts or "reverted" in row.verdicts
    verdicts = in_words(row.verdicts) if has_outcome and not row.is_open else ""
    if not verdicts:
        return Activity(row.reason, duration)
    # What follows a semicolon in a reason is a further fact, which stays.
    further = row.reason.partition(";")[2]
    return Activity(f"{verdicts};{further}" if further else verdicts, duration)


def breadcrumb(branch: Branch, depth: int = 3) -> str:
    """Returns the thread's label after those of its nearest ancestors, as in `shop/search/reindex`."""
    if branch.parent is None:
        return branch.row.caption
    rows = [ancestor.row for ancestor in islice(branch.lineage(), depth)]
    # The title of a session would push the thread's own name out of sight.
    labels = [row.label if row.parent else row.label.partition(": ")[0] for row in rows]
    return "/".join(reversed(labels))
