"""Some orders need a number or a class. This module makes the form that each of their keys opens."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from tower.core.alerts.budget_usage import WARNING_FILL, BudgetUsage
from tower.core.errors import TowerError
from tower.core.orders.measures import UNITS, Measure
from tower.core.text import money, sentence, short
from tower.core.view.totals import Branch
from tower.core.view.types import Detail, OrderStatus, Overview
from tower.ui.dialogs.form import Field, Form

SELECTION_TARGET = "."
"""In a typed order, this target means the marked threads, or else the line under the cursor."""

_BUDGET_FIELDS: dict[Measure, Field] = {
    "tokens": Field("Tokens", "such as 5M"),
    "usd": Field("Dollars", "such as 20"),
    "spawns": Field("Spawns", "children, at any depth"),
    "depth": Field("Depth", "levels of children"),
    "tool_calls": Field("Tool calls", "such as 500"),
    "log_bytes": Field("Logs", "such as 2GiB"),
}


class Selection(NamedTuple):
    """A Selection is what the screen knows about the threads that a form's order will go to."""

    name: str
    branch: Branch | None
    orders: list[OrderStatus]
    detail: Detail | None
    overview: Overview

    def standing(self, kind: str) -> str:
        orders = [str(status.order) for status in self.orders if status.order.kind == kind]
        return f"Now: {'; '.join(orders)}. " if orders else ""


def waves(selection: Selection) -> Form:
    startup = selection.detail.startup if selection.detail else ""
    about = selection.standing("waves") + (f"{sentence(startup)}." if startup else "Children start a few at a time.")
    fields = [
        Field("Size", "children in a wave; next starts one; off"),
        Field("Gap", "between two starts, such as 30s"),
        Field("Ask first", "before each wave: yes or no"),
    ]
    return Form(f"Waves on {selection.name}", about, fields, _waves_order)


def _waves_order(values: Sequence[str]) -> str:
    size, gap, asks = values
    if not size:
        raise TowerError("give the size of a wave")
    words = [f"waves {SELECTION_TARGET} {size}"]
    if gap:
        words.append(f"--gap {gap}")
    if asks.lower() in ("y", "yes"):
        words.append("--confirm")
    elif asks.lower() in ("n", "no"):
        words.append("--no-confirm")
    elif asks:
        raise TowerError("Ask first takes yes or no")
    return " ".join(words)


def tools(selection: Selection) -> Form:
    about = selection.standing("tools") + "Calls of one class wait for a slot, or for your approval."
    fields = [Field("Class", "read, write, shared or external"), Field("Limit", "calls at once, ask, or off")]
    return Form(f"Tool calls of {selection.name}", about, fields, _tools_order)


def _tools_order(values: Sequence[str]) -> str:
    words = " ".join(values).split()
    if len(words) < 2:
        raise TowerError("give a class and a limit, such as external and ask")
    return " ".join(["tools", SELECTION_TARGET, *words])


def budget(selection: Selection) -> Form:
    """If a budget already covers the thread, the form changes the one that is nearest its limit."""
    branch = selection.branch
    lineage = {ancestor.row.id: ancestor.row for ancestor in branch.lineage()} if branch else {}
    covering = [usage for usage in selection.overview.budgets if usage.thread in lineage or not usage.thread]
    # A default or a daily budget always stands, and must not keep a thread from getting one of its own.
    notable = [usage for usage in covering if usage.fill >= WARNING_FILL or not (usage.default or usage.is_daily)]
    if branch is None or not notable:
        about = "The threads pause when a limit is reached. An empty field changes nothing, and off lifts its limit."
        if branch:
            about = f"Spent so far: {short(branch.tokens)} tokens, ${money(branch.cost, branch.partly_priced)}. {about}"
        return Form(f"Budget on {selection.name}", about, _budget_fields([]), partial(_budget_order, SELECTION_TARGET))

    fullest = max(notable, key=lambda usage: usage.fill)
    is_own = fullest.target == branch.row.id
    name = lineage[fullest.target].label if fullest.target in lineage else fullest.target
    about = "An empty field changes nothing, and off lifts its limit."
    if not is_own:
        about = f"This is the budget on {name}, which covers {selection.name}. {about}"
    same_budget = [usage for usage in covering if _budget_of(usage) == _budget_of(fullest)]
    target = SELECTION_TARGET if is_own else fullest.target
    if fullest.is_daily:
        target += " --per day --shared" if fullest.is_shared else " --per day"
    to_order = partial(_budget_order, target)
    return Form(f"Budget on {name}", about, _budget_fields(same_budget), to_order, list(UNITS).index(fullest.measure))


def _budget_of(usage: BudgetUsage) -> tuple[str, str, bool, bool]:
    return usage.thread, usage.target, usage.is_daily, usage.is_shared


def _budget_fields(usages: list[BudgetUsage]) -> list[Field]:
    used = {usage.measure: f"used {usage}" for usage in usages}
    return [Field(_BUDGET_FIELDS[measure].label, used.get(measure, _BUDGET_FIELDS[measure].note)) for measure in UNITS]


def _budget_order(target: str, values: Sequence[str]) -> str:
    options = [f"--{measure.replace('_', '-')} {value}" for measure, value in zip(UNITS, values, strict=True) if value]
    if not options:
        raise TowerError("give at least one limit")
    return " ".join(["budget", target, *options])
