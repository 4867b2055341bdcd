"""How much of each budget is used, how long the rest will last, and the alerts that follow."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from msgspec import Struct

from tower.core.alerts.kinds import Alert
from tower.core.burn import MINUTES
from tower.core.export_policy import Public
from tower.core.gate.budgets import PAUSING, Account, Budgets
from tower.core.orders.measures import Measure, amount, share
from tower.core.text import age, count, listing
from tower.core.thread import Thread

WARNING = 0.8


class BudgetUsage(Struct, frozen=True):
    """One measure of one budget, in one subtree."""

    thread: Public
    target: Public
    """What to give a new budget to, to raise this one."""
    measure: Measure
    used: float
    cap: float
    seconds_left: float | None
    """At the current burn. None while nothing is being used."""
    default: bool

    @property
    def fill(self) -> float:
        return self.used / self.cap if self.cap else 1.0

    def __str__(self) -> str:
        left = f", {age(self.seconds_left)} left" if self.seconds_left else ""
        return share(self.measure, self.used, self.cap) + left


def review(
    threads: list[Thread], budgets: Budgets, is_live: Callable[[Thread], bool], now: float
) -> tuple[list[BudgetUsage], list[Alert]]:
    members: dict[Account, list[Thread]] = defaultdict(list)
    for thread in threads:
        for account in budgets.accounts(thread):
            members[account].append(thread)
    allowances: list[BudgetUsage] = []
    alerts: list[Alert] = []
    for account, spenders in members.items():
        alerts += _denials(account)
        if any(map(is_live, spenders)):
            own = [_allowance(account, measure, spenders, now) for measure in account.caps if measure != "depth"]
            allowances += own
            alerts += _warnings(account, own, spenders)
    return allowances, alerts


def _target(account: Account) -> str:
    """A swarm's own budget overrides the default one. Any other has to be raised where it was given."""
    return account.top if account.order.source == "default" else str(account.order.scope)


def _allowance(account: Account, measure: Measure, threads: list[Thread], now: float) -> BudgetUsage:
    used, cap = account.used[measure], account.caps[measure]
    a_minute = sum(_pace(thread, measure, now) for thread in threads)
    left = round(60 * (cap - used) / a_minute) if a_minute and used < cap else None
    return BudgetUsage(account.top, _target(account), measure, used, cap, left, account.order.source == "default")


def _pace(thread: Thread, measure: Measure, now: float) -> float:
    match measure:
        case "spawns":
            return thread.parent is not None and now - thread.born < 60
        case "tool_calls":
            return sum(now - call.started < 60 for call in thread.calls.values())
    minutes = (thread.growth if measure == "log_bytes" else thread.burn).by_minute(now)
    # A step can take longer than a minute.
    pace = minutes[-1] or (sum(minutes) / MINUTES if thread.in_turn else 0)
    return pace * thread.cost / thread.tokens.total if measure == "usd" and pace else pace


def _denials(account: Account) -> Iterator[Alert]:
    for measure, children in account.denied.items():
        words = f"{count(len(children), 'spawn')} stopped at the budget of {amount(measure, account.caps[measure])}"
        yield Alert("budget", account.top, words, min(children.values()), about=f"{measure} refused")


def _warnings(account: Account, allowances: list[BudgetUsage], threads: list[Thread]) -> Iterator[Alert]:
    at = max(max(thread.active_at, thread.born) for thread in threads)
    for allowance in allowances:
        measure = allowance.measure
        if allowance.fill >= 1 and measure in (*PAUSING, "tool_calls"):
            yield Alert(
                "budget", account.top, f"paused at {allowance}: raise the budget to go on", at, about=f"{measure} spent"
            )
        elif allowance.fill >= WARNING and allowance.cap and measure not in account.denied:
            yield Alert(
                "budget", account.top, f"{allowance.fill:.0%} of the budget is used: {allowance}", at, about=measure
            )
    if "usd" in account.caps and (unpriced := sorted({t.model or "?" for t in threads if t.unpriced})):
        words = f"the cost budget leaves out {listing(unpriced)}, for want of a price: add one to the config"
        yield Alert("budget", account.top, words, account.order.placed_at or at, about="prices")
