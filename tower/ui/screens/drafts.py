"""The orders that take terms. Their keys open the prompt on a draft, with a line that says what is at stake."""

from typing import NamedTuple

from tower.core.alerts.budget_usage import WARNING
from tower.core.orders.measures import UNITS
from tower.core.text import money, sentence, short
from tower.core.view.totals import Branch
from tower.core.view.types import Detail, OrderStatus, Overview

SELECTED = "."
"""As a target: whatever is marked, or else under the cursor."""


class Draft(NamedTuple):
    text: str
    advice: str


class Subject(NamedTuple):
    branch: Branch | None
    orders: list[OrderStatus]
    detail: Detail | None
    overview: Overview


def waves(subject: Subject) -> Draft:
    standing = "".join(f"Now {standing.limit}. " for standing in subject.orders if standing.order.kind == "waves")
    price = f"{sentence(subject.detail.startup)}. " if subject.detail and subject.detail.startup else ""
    return Draft(f"waves {SELECTED} ", f"{standing}{price}Type N, next or off; --gap 30s, --confirm")


def budget(subject: Subject) -> Draft:
    """On a thread whose budget is running out, the draft raises that one, wherever it was given."""
    options = " ".join(f"--{measure.replace('_', '-')}" for measure in UNITS)
    above = {branch.row.id for branch in subject.branch.lineage()} if subject.branch else set()
    own = [a for a in subject.overview.allowances if a.thread in above and (a.fill >= WARNING or not a.default)]
    if tightest := max(own, key=lambda allowance: allowance.fill, default=None):
        target = SELECTED if subject.branch and tightest.target == subject.branch.row.id else tightest.target
        return Draft(f"budget {target} --{tightest.measure.replace('_', '-')} ", f"Used: {tightest}. Limits: {options}")
    branch = subject.branch
    spent = (
        f"Spent so far: {short(branch.tokens)} tokens, ${money(branch.cost, branch.partly_priced)}. " if branch else ""
    )
    return Draft(f"budget {SELECTED} --tokens ", f"{spent}Limits: {options}; or off")


def tools(subject: Subject) -> Draft:
    return Draft(f"tools {SELECTED} ", "Type read, write, shared or external, then N, ask or off, as in: external ask")


DRAFTS = {"waves": waves, "budget": budget, "tools": tools}
