"""This module is `tower spend`. It works with no daemon, and leaves none behind."""

import os
import time
from collections.abc import Callable
from typing import Any

from tower import days
from tower.cli.common import history
from tower.cli.common.output import print_json
from tower.cli.common.progress import reading
from tower.core.errors import TowerError
from tower.core.spend import Expense, SpendTotal, costliest_first, totals_by, unpriced_models
from tower.core.text import line, listing, short

_PERIODS: dict[str, Callable[[Expense], str]] = {
    "day": lambda expense: days.day_of(expense.at).isoformat(),
    "week": lambda expense: days.monday_of(days.day_of(expense.at)).isoformat(),
    "month": lambda expense: days.day_of(expense.at).isoformat()[:7],
}
GROUPINGS: dict[str, Callable[[Expense], str]] = _PERIODS | {
    "project": lambda expense: expense.folder,
    "model": lambda expense: expense.model,
    "runtime": lambda expense: expense.runtime,
    "host": lambda expense: history.host_name(expense.host),
}
_UNKNOWN_KEY = "?"


def show(by: str, since: str | None, until: str | None, as_json: bool) -> None:
    now = time.time()
    start = None if since is None else days.parse_bound(since, now, is_end=False)
    end = None if until is None else days.parse_bound(until, now, is_end=True)
    if start is not None and end is not None and end < start:
        raise TowerError("--until is before --since")
    expenses, missed = _expenses(start, end)
    totals = totals_by(expenses, lambda expense: GROUPINGS[by](expense) or _UNKNOWN_KEY)
    rows = sorted(totals.items()) if by in _PERIODS else costliest_first(totals)
    total = sum(totals.values(), SpendTotal.of([]))
    if as_json:
        print_json({"by": by, "rows": [{"key": key} | _fields(row) for key, row in rows], "total": _fields(total)})
    elif rows:
        print(*_table(by, rows, total), *_notes(expenses, total), sep="\n")
    else:
        print("Nothing was spent in that time." if since or until else "No log holds a request to a model.")
    history.report_missed(missed)


def _expenses(since: float | None, until: float | None) -> tuple[list[Expense], list[str]]:
    """Returns the expenses of all hosts, and a line for each host that did not answer."""
    if settings := history.settings_if_alone():
        from tower.history.spend import expenses

        with reading() as progress:
            return expenses(os.environ, settings, since, until, progress, history.warn), []
    reply, missed = history.ask(lambda fleet: fleet.expenses(since, until))
    return reply.expenses, missed


def _fields(total: SpendTotal) -> dict[str, Any]:
    """As in `tower ls --json`, a cost that is not wholly known is null, and what is known of it is an estimate."""
    cost = round(float(total.priced_cost), 8)
    fields: dict[str, Any] = {"tokens": total.tokens, "cost_usd": cost, "unpriced_tokens": total.unpriced}
    if total.unpriced or total.doubt:
        fields["cost_usd"] = None
        if total.cost is not None:
            fields["cost_estimate"] = {"usd": cost, "reason": total.doubt or "some tokens have no price"}
    return fields


def _table(by: str, rows: list[tuple[str, SpendTotal]], total: SpendTotal) -> list[str]:
    # A folder's name may have wide characters. JSON needs no widths, so Rich is not loaded for it.
    from rich.cells import cell_len

    def cells(name: str, row: SpendTotal) -> list[str]:
        tokens = row.tokens
        counts = [tokens.input, tokens.cache_read, tokens.cache_write, tokens.output, tokens.total]
        unpriced = [short(row.unpriced) if row.unpriced else ""] if total.unpriced else []
        return [line(name, 400), *map(short, counts), row.dollars, *unpriced]

    heading = [
        "WEEK OF" if by == "week" else by.upper(),
        "INPUT",
        "CACHE READ",
        "CACHE WRITE",
        "OUTPUT",
        "TOKENS",
        "~$",
    ]
    if total.unpriced:
        heading.append("UNPRICED")
    table = [heading, *(cells(name, row) for name, row in rows), cells("total", total)]
    name_width, *widths = (max(map(cell_len, column)) for column in zip(*table, strict=True))
    lines = []
    for name, *figures in table:
        padding = " " * (name_width - cell_len(name))
        lines.append("  ".join([name + padding, *map(str.rjust, figures, widths)]).rstrip())
    return lines


def _notes(expenses: list[Expense], total: SpendTotal) -> list[str]:
    notes = []
    if total.unpriced:
        models = line(listing(unpriced_models(expenses)), 400)
        notes.append(
            f"+ {short(total.unpriced)} tokens have no price: set one for {models} under [prices] in the config."
        )
    doubts = sorted({expense.doubt for expense in expenses if expense.doubt})
    notes += [f"+ The cost may be higher: {line(doubt)}." for doubt in doubts]
    hosts = sorted({expense.host for expense in expenses})
    if len(hosts) > 1:
        notes.append(f"These are the sums of {listing(hosts)}: `--by host` tells them apart.")
    return ["", *notes] if notes else []
