"""Some orders need a number or a class. Their keys open the prompt on a draft, which the operator completes."""

from typing import Literal, NamedTuple

from tower.core.alerts.budget_usage import WARNING_FILL
from tower.core.orders.measures import UNITS
from tower.core.text import money, sentence, short
from tower.core.view.totals import Branch
from tower.core.view.types import Detail, OrderStatus, Overview

SELECTION_TARGET = "."
"""In a typed order, this target means the marked threads, or else the line under the cursor."""

DraftKind = Literal["waves", "budget", "tools"]


class Draft(NamedTuple):
    """A Draft is the beginning of an order, with a line of advice that is shown above the prompt."""

    text: str
    advice: str


class Selection(NamedTuple):
    """A Selection is what the screen knows about the line under the cursor."""

    branch: Branch | None
    orders: list[OrderStatus]
    detail: Detail | None
    overview: Overview


def draft(kind: DraftKind, selection: Selection) -> Draft:
    match kind:
        case "waves":
            return _waves_draft(selection)
        case "budget":
            return _budget_draft(selection)
        case "tools":
            advice = "Type read, write, shared or external, then N, ask or off, as in: external ask"
            return Draft(f"tools {SELECTION_TARGET} ", advice)


def _waves_draft(selection: Selection) -> Draft:
    advice = [f"Now {status.limit}." for status in selection.orders if status.order.kind == "waves"]
    if selection.detail and selection.detail.startup:
        advice.append(f"{sentence(selection.detail.startup)}.")
    advice.append("Type N, next or off; --gap 30s, --confirm")
    return Draft(f"waves {SELECTION_TARGET} ", " ".join(advice))


def _budget_draft(selection: Selection) -> Draft:
    """Drafts a new budget. If one already covers the thread, the draft changes the one that is nearest its limit."""
    options = " ".join(_option(measure) for measure in UNITS)
    new_budget = f"budget {SELECTION_TARGET} --tokens "
    branch = selection.branch
    if branch is None:
        return Draft(new_budget, f"Limits: {options}; or off")
    lineage = {ancestor.row.id for ancestor in branch.lineage()}
    budgets = [
        usage
        for usage in selection.overview.budgets
        if usage.thread in lineage and (usage.fill >= WARNING_FILL or not usage.default)
    ]
    if not budgets:
        spent = f"{short(branch.tokens)} tokens, ${money(branch.cost, branch.partly_priced)}"
        return Draft(new_budget, f"Spent so far: {spent}. Limits: {options}; or off")
    fullest = max(budgets, key=lambda usage: usage.fill)
    target = SELECTION_TARGET if fullest.target == branch.row.id else fullest.target
    return Draft(f"budget {target} {_option(fullest.measure)} ", f"Used: {fullest}. Limits: {options}")


def _option(measure: str) -> str:
    return "--" + measure.replace("_", "-")
