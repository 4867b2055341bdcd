"""These tables split what was spent in one period by project, by model and by host."""

from collections.abc import Callable
from itertools import zip_longest

from rich.text import Text

from tower.core.spend import Expense, SpendTotal, costliest_first, totals_by
from tower.core.text import line, short
from tower.ui import cells
from tower.ui.theme.styles import fg

Table = tuple[str, list[tuple[str, SpendTotal]]]
"""A table has a title, and rows in the order in which they are shown."""

_KEYS: dict[str, Callable[[Expense], str]] = {
    "PROJECT": lambda expense: expense.folder,
    "MODEL": lambda expense: expense.model,
    "HOST": lambda expense: expense.host,
}
_COST_WIDTH = 9
_TOKENS_WIDTH = 7
_MIN_TABLE_WIDTH = 38
_MAX_TABLE_WIDTH = 64


def tables(expenses: list[Expense]) -> list[Table]:
    """The table of hosts is left out if this machine is the only one."""
    found = {title: costliest_first(totals_by(expenses, key)) for title, key in _KEYS.items()}
    if not any(host for host, _ in found["HOST"]):
        del found["HOST"]
    return list(found.items())


def side_by_side(shown: list[Table], width: int, height: int) -> list[Text]:
    """Returns exactly `height` lines, with as many of the tables as fit."""
    shown = shown[: max(1, width // _MIN_TABLE_WIDTH)]
    table_width = min(width // len(shown), _MAX_TABLE_WIDTH)
    columns = [_lines(table, table_width, height) for table in shown]
    rows = zip_longest(*columns, fillvalue=Text())
    lines = [Text().join(cells.fit(part, table_width) for part in row) for row in rows]
    return lines + [Text()] * (height - len(lines))


def in_full(shown: list[Table], width: int) -> Text:
    parts = [Text("\n").join(_lines(table, min(width, _MAX_TABLE_WIDTH), len(table[1]) + 1)) for table in shown]
    return Text("\n\n").join(parts)


def _lines(table: Table, width: int, height: int) -> list[Text]:
    title, rows = table
    if len(rows) >= height:
        rest = [total for _, total in rows[height - 2 :]]
        rows = [*rows[: height - 2], (f"{len(rest)} more", sum(rest[1:], rest[0]))]
    lines = [_row(title, "~$", "TOKENS", width)]
    lines[0].stylize(fg("faint", bold=True))
    for name, total in rows:
        cost = "unpriced" if total.cost is None else total.dollars
        lines.append(_row(line(name, 400) or "?", cost, short(total.tokens.total), width))
    return lines


def _row(name: str, cost: str, tokens: str, width: int) -> Text:
    room = width - _COST_WIDTH - _TOKENS_WIDTH - 3
    # The end of a folder tells more than its start.
    if name.startswith("/") and len(name) > room > 0:
        name = "…" + name[len(name) - room + 1 :]
    return Text.assemble("  ", cells.fit(name, room), f"{cost:>{_COST_WIDTH}}{tokens:>{_TOKENS_WIDTH}}")
