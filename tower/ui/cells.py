"""Small pieces of a line. An agent's text only ever enters a Text as plain characters, never as markup."""

from collections.abc import Sequence

from rich.cells import cell_len
from rich.style import Style
from rich.text import Text

from tower.core.events import Load
from tower.core.outline import Branch
from tower.core.states import ENDED
from tower.core.text import age, line
from tower.core.verdicts import in_words
from tower.core.views import Row
from tower.ui.theme import ink, state_ink

# Without the full block, which would run into the line above.
_BARS = "▁▂▃▄▅▆▇"


def fit(text: Text | str, width: int, style: Style | str = "", right: bool = False) -> Text:
    """Exactly `width` cells, wide characters counted as two."""
    if width <= 0:
        return Text()
    fitted = Text(line(text, 1000), style) if isinstance(text, str) else text.copy()
    if (room := width - fitted.cell_len) < 0:
        fitted.truncate(width, overflow="ellipsis", pad=True)
    elif room:
        fitted.pad_left(room) if right else fitted.pad_right(room)
    return fitted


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
    kept = list(pairs)
    while len(kept) > 1 and sum(cell_len(f"{key} {label}  ") for key, label in kept) - 1 > width:
        del kept[-2]
    parts = (Text.assemble((key, ink("accent", True)), (f" {label}", ink("faint"))) for key, label in kept)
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
