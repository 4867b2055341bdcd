"""This widget draws what was spent as one bar for each day, week or month."""

from collections.abc import Callable
from datetime import date, timedelta
from typing import NamedTuple

from rich.text import Text
from textual.geometry import Size

from tower import days
from tower.core.spend import Expense, SpendTotal
from tower.core.text import short
from tower.ui import cells
from tower.ui.panes.scroller import Scroller
from tower.ui.theme.styles import fg

_LABEL_WIDTH = 18
_COST_WIDTH = 9
_TOKENS_WIDTH = 7
_UNPRICED_WIDTH = 8
_MAX_EMPTY_DAYS = 400
"""Periods with no spend get a line only this far back, since a damaged log can hold any date."""


class _Unit(NamedTuple):
    """A _Unit is a length of period. It gives the first day of the period that holds a day, and a format to name it."""

    first_day: Callable[[date], date]
    format: str


UNITS = {
    "day": _Unit(lambda day: day, "%a %Y-%m-%d"),
    "week": _Unit(days.monday_of, "week of %Y-%m-%d"),
    "month": _Unit(lambda day: day.replace(day=1), "%B %Y"),
}


class Period(NamedTuple):
    """A Period is one line of the chart, with the expenses that fall into it."""

    label: str
    expenses: list[Expense]
    total: SpendTotal


class SpendBars(Scroller):
    """A SpendBars is a chart with a cursor. Its first line is the sum of the others, and the newest comes next."""

    def __init__(self) -> None:
        super().__init__()
        self.periods: list[Period] = []
        self._longest_bar = 0.0

    @property
    def length(self) -> int:
        return len(self.periods)

    @property
    def selected(self) -> Period | None:
        return self.periods[self.cursor] if self.periods else None

    @property
    def _has_unpriced(self) -> bool:
        return bool(self.periods) and self.periods[0].total.unpriced > 0

    def show(self, expenses: list[Expense], unit: str, today: date) -> None:
        """Replaces the chart. The cursor stays on its period if that is still there."""
        kept = self.selected
        self.periods = _periods(expenses, UNITS[unit], today) if expenses else []
        self._longest_bar = max((self._measure(period.total) for period in self.periods[1:]), default=0.0)
        self.virtual_size = Size(self.size.width, self.length)
        labels = [period.label for period in self.periods]
        self.place_cursor(labels.index(kept.label) if kept and kept.label in labels else 0)

    def _measure(self, total: SpendTotal) -> float:
        """Bars show dollars, or tokens if nothing has a price."""
        return total.priced_cost if self.periods[0].total.priced_cost else total.tokens.total

    def heading(self, width: int) -> Text:
        titles = ["WHEN", "~$", "TOKENS", "UNPRICED"]
        return self._row(" ", [Text(title, fg("faint", bold=True)) for title in titles], 0.0, width)

    def draw(self, index: int, width: int) -> Text:
        label, expenses, total = self.periods[index]
        marker = ">" if index == self.cursor else " "
        if not expenses:
            return self._row(marker, [Text(label, fg("faint")), Text(), Text(), Text()], 0.0, width)
        columns = [
            Text(label, "bold" if index == 0 else ""),
            Text(total.dollars, "bold"),
            Text(short(total.tokens.total)),
            Text(short(total.unpriced) if total.unpriced else "", fg("warning")),
        ]
        share = self._measure(total) / self._longest_bar if index > 0 and self._longest_bar else 0.0
        return self._row(marker, columns, share, width)

    def _row(self, marker: str, columns: list[Text], share: float, width: int) -> Text:
        label, cost, tokens, unpriced = columns
        parts = [
            Text(marker, fg("accent", bold=True)),
            cells.fit(label, _LABEL_WIDTH),
            cells.fit(cost, _COST_WIDTH, right=True),
            cells.fit(tokens, _TOKENS_WIDTH, right=True),
        ]
        if self._has_unpriced:
            parts.append(cells.fit(unpriced, _UNPRICED_WIDTH, right=True))
        row = Text(" ").join(parts)
        if share > 0:
            row.append("  " + "▇" * max(1, round(share * (width - row.cell_len - 3))), fg("accent"))
        return row


def _periods(expenses: list[Expense], unit: _Unit, today: date) -> list[Period]:
    by_first_day: dict[date, list[Expense]] = {}
    for expense in expenses:
        by_first_day.setdefault(unit.first_day(days.day_of(expense.at)), []).append(expense)
    for age in range(min((today - min(by_first_day)).days, _MAX_EMPTY_DAYS) + 1):
        by_first_day.setdefault(unit.first_day(today - timedelta(age)), [])
    newest_first = sorted(by_first_day.items(), reverse=True)
    groups = [("all time", expenses), *((day.strftime(unit.format), group) for day, group in newest_first)]
    return [Period(label, group, SpendTotal.of(group)) for label, group in groups]
