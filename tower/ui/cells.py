"""Small pieces of a line. An agent's text only ever enters a Text as plain characters, never as markup."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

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
from tower.ui.theme.styles import ink, state_ink

# Without the full block, which would run into the line above.
_BARS = "▁▂▃▄▅▆▇"


def fit(text: Text | str, width: int, style: Style | str = "", right: bool = False) -> Text:
    """Exactly `width` cells, wide characters counted as two."""
    if width <= 0:
        return Text()
    if isinstance(text, Text) and not text.spans and (room := width - text.cell_len) >= 0:
        return Text(" " * room + text.plain if right else text.plain + " " * room, text.style)
    fitted = Text(line(text, 1000), style) if isinstance(text, str) else text.copy()
    if (room := width - fitted.cell_len) < 0:
        fitted.truncate(width, overflow="ellipsis", pad=True)
    elif room:
        fitted.pad_left(room) if right else fitted.pad_right(room)
    return fitted


def strip(text: Text, base: Style, width: int) -> Strip:
    """Faster than Rich's own rendering, and in fewer pieces, each of which Textual has to go over several times."""
    plain, own = text.plain, _onto(base, text.style)
    edges = sorted({0, len(plain), *[edge for span in text.spans for edge in span[:2] if edge < len(plain)]})
    places, styles = {edge: place for place, edge in enumerate(edges)}, [own] * (len(edges) - 1)
    for start, end, style in text.spans:
        for place in range(places.get(start, len(styles)), places.get(end, len(styles))):
            styles[place] = _onto(styles[place], style)
    starts = [place for place in range(len(styles)) if not place or styles[place] != styles[place - 1]]
    pieces = (Segment(plain[edges[a] : edges[b]], styles[a]) for a, b in pairwise([*starts, len(styles)]))
    return Strip(pieces).adjust_cell_length(width, base)


@lru_cache(maxsize=1024)
def _onto(under: Style, over: Style | str) -> Style:
    return under + (Style.parse(over) if isinstance(over, str) else over)


def spread(left: Text, right: Text, width: int) -> Text:
    """The right part is kept whole, and the left gives way."""
    return Text.assemble(fit(left, width - right.cell_len - 1), " ", right) if right else fit(left, width)


def rule(title: Text | str, note: str, width: int) -> Text:
    faint = ink("faint")
    right = Text(f" {line(note)} ─" if note else "", faint)
    left = Text.assemble(
        ("─ ", faint), Text(line(title), ink("accent", True)) if isinstance(title, str) else title, " "
    )
    left.truncate(max(0, width - right.cell_len), overflow="ellipsis")
    return Text.assemble(left, ("─" * (width - left.cell_len - right.cell_len), faint), right)


def hints(pairs: Sequence[tuple[str, str]], width: int) -> Text:
    """As many as fit, and always the last."""
    return _hints(tuple(pairs), width, ink("accent", True), ink("faint")).copy()


@lru_cache(maxsize=16)
def _hints(pairs: tuple[tuple[str, str], ...], width: int, strong: Style, faint: Style) -> Text:
    kept = list(pairs)
    while len(kept) > 1 and sum(cell_len(f"{key} {label}  ") for key, label in kept) - 1 > width:
        del kept[-2]
    parts = (Text.assemble((key, strong), (f" {label}", faint)) for key, label in kept)
    return Text(" ") + Text("  ").join(parts)


def sparkline(values: Sequence[int]) -> str:
    top = max(values)
    return "".join(_BARS[-(-value * (len(_BARS) - 1) // top)] for value in values) if top else ""


def gauge(fill: float, width: int) -> str:
    return ("█" * min(width, int(fill * width))).ljust(width, "░")


def bars(values: Sequence[float]) -> str:
    """As a sparkline, but blank where there is nothing."""
    top = max(values)
    return "".join(_BARS[min(int(value / top * len(_BARS)), len(_BARS) - 1)] if value > 0 else " " for value in values)


def state(row: Row) -> Text:
    return Text("?", ink("faint")) if row.unread else Text(row.state, state_ink(row.state))


def context_fill(row: Row) -> str:
    return f"{min(row.context / row.context_window, 9.99):.0%}" if row.context and row.context_window else "?"


def cpu(load: Load) -> str:
    return "?" if load.cpu is None else f"{load.cpu:.0f}%"


def reason(row: Row, now: float) -> tuple[str, str]:
    """Why the thread is in its state, and for how long."""
    is_ruled = "accepted" in row.verdicts or "reverted" in row.verdicts
    words = in_words(row.verdicts) if row.state == "done" or is_ruled else ""
    rest = row.reason.partition(";")[2] if words else ""
    return (f"{words};{rest}" if rest else words) or row.reason, age(now - row.since) + (
        " ago" if row.state in ENDED else ""
    )


def trail(branch: Branch, most: int = 3) -> str:
    """The last few names on the way down to a thread."""
    return "/".join(reversed([above.row.label for above, _ in zip(branch.lineage(), range(most), strict=False)]))
