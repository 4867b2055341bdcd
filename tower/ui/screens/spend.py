"""This is the screen that shows what was spent."""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType

from tower import days, keymap
from tower.core.errors import TowerError
from tower.core.spend import Expense, SpendTotal, unpriced_models
from tower.core.text import line, listing, short
from tower.link.client import Past
from tower.ui import cells
from tower.ui.dialogs.page import Page
from tower.ui.keys import bind
from tower.ui.panes import spend_tables
from tower.ui.panes.pane import Pane
from tower.ui.panes.spend_bars import UNITS, Period, SpendBars
from tower.ui.screens import key_guides
from tower.ui.screens.base import BaseScreen
from tower.ui.theme.styles import fg
from tower.ui.tree.fold_sort import matches_query

_REFRESH_INTERVAL_S = 60.0
_TABLES_SHARE = 1 / 3
_MIN_TABLE_LINES = 3
_PAGE_MARGIN = 12
"""A page's border and padding take about this many cells."""


class SpendScreen(BaseScreen):
    """A SpendScreen has a bar for each day, and below them the projects and the models of the chosen one."""

    ACTIONS = keymap.SPEND_ACTIONS
    KEY_GUIDE = key_guides.SPEND
    FILTER_PLACEHOLDER = "project, model, runtime or host"

    def __init__(self, past: Past, clock: Callable[[], float] = time.time) -> None:
        super().__init__(clock)
        self._past = past
        self._bars = SpendBars()
        self._expenses: list[Expense] = []
        self._progress: float | None = 0.0
        self._query = ""
        self._unit = "day"
        self._recent_totals: dict[str, SpendTotal] = {}
        self._most_rows = 0
        """The tables of all time have this many rows. Those of each period get the same room, so nothing jumps."""
        self._tabled: tuple[Period, list[spend_tables.Table]] | None = None
        """The tables of the chosen period are kept, since the screen is redrawn each second."""

    # Drawing

    def compose(self) -> ComposeResult:
        yield Pane(self._heading_lines)
        yield self._bars
        yield Pane(self._table_lines)
        yield Pane(self._footer_lines)
        yield self._prompt

    def _heading_lines(self, width: int) -> list[Text]:
        totals = Text.assemble((" tower ", fg("accent", bold=True)))
        for name, total in self._recent_totals.items():
            totals += Text.assemble(f" {name} ", (f"${total.dollars} ", "bold"))
        progress = Text() if self._progress is None else cells.progress("reading logs", self._progress)
        notes = f"filter: {self._query} · by {self._unit}" if self._query else f"by {self._unit}"
        lines = [cells.spread(totals, progress, width), cells.divider("SPEND", notes, width)]
        if self._bars.periods:
            lines.append(self._bars.heading(width))
        elif self._progress is None:
            words = "Nothing matches." if self._expenses else "No log holds a request to a model."
            lines.append(Text(f"  {words}", fg("faint")))
        return lines

    def _table_lines(self, width: int) -> list[Text]:
        period = self._bars.selected
        if period is None:
            return []
        height = max(_MIN_TABLE_LINES, min(1 + self._most_rows, int(self.size.height * _TABLES_SHARE)))
        tables = spend_tables.side_by_side(self._tables(period), width, height)
        return [cells.divider(period.label, _caveat(period), width), *tables]

    def _tables(self, period: Period) -> list[spend_tables.Table]:
        if self._tabled is None or self._tabled[0] is not period:
            self._tabled = period, spend_tables.tables(period.expenses)
        return self._tabled[1]

    # The figures

    def on_mount(self) -> None:
        self.run_worker(self._keep_up_to_date())

    async def _keep_up_to_date(self) -> None:
        while True:
            try:
                await self._receive_expenses()
            except TowerError as error:
                self._progress = None
                self.show_message(str(error), "danger")
            await asyncio.sleep(_REFRESH_INTERVAL_S)

    async def _receive_expenses(self) -> None:
        async with aclosing(self._past.expenses(None, None)) as replies:
            async for reply in replies:
                self._progress = reply.progress
                if reply.expenses or reply.progress is None:
                    self._expenses = reply.expenses
                self._update_bars()

    def _update_bars(self) -> None:
        matching = [expense for expense in self._expenses if self._matches(expense)] if self._query else self._expenses
        today = days.day_of(self._clock())
        self._recent_totals = {}
        if matching:
            for name, unit in zip(("today", "this week", "this month"), UNITS.values(), strict=True):
                start = days.start_of(unit.first_day(today))
                self._recent_totals[name] = SpendTotal.of([expense for expense in matching if expense.at >= start])
        self._most_rows = max(len(rows) for _, rows in spend_tables.tables(matching))
        self._bars.show(matching, self._unit, today)

    def _matches(self, expense: Expense) -> bool:
        text = " ".join((expense.folder, expense.model, expense.runtime, expense.host))
        return matches_query(self._query, text.casefold(), "")

    @property
    def _filter_query(self) -> str:
        return self._query

    def _set_filter(self, query: str) -> None:
        self._query = query
        self._update_bars()

    # Keys

    @property
    def _is_loading(self) -> bool:
        return not self._expenses and self._progress is not None

    def action_sort(self) -> None:
        names = list(UNITS)
        self._unit = names[(names.index(self._unit) + 1) % len(names)]
        self._update_bars()

    def action_tables(self) -> None:
        if period := self._bars.selected:
            text = spend_tables.in_full(self._tables(period), self.size.width - _PAGE_MARGIN)
            self.app.push_screen(Page(f"Spend, {period.label}", lambda: text))

    def on_scroller_double_clicked(self) -> None:
        self.action_tables()

    BINDINGS: ClassVar[list[BindingType]] = [bind(keymap.TABLES, action_tables)]


def _caveat(period: Period) -> str:
    """Says why the period may have cost more than is shown."""
    if period.total.unpriced:
        return line(
            f"+ {short(period.total.unpriced)} tokens unpriced: {listing(unpriced_models(period.expenses), 1)}", 56
        )
    return line(f"+ {period.total.doubt}", 56) if period.total.doubt else ""
