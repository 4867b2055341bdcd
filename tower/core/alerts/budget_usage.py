"""This module works out how much of each budget is used, how long the rest will last, and the alerts that follow."""

from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct

from tower.core.alerts.kinds import Alert
from tower.core.export_policy import Public
from tower.core.gate_status import AccountStatus
from tower.core.orders.measures import PAUSING, Measure, amount, share
from tower.core.text import age, count, line, listing
from tower.core.thread import Thread

WARNING_FILL = 0.8


class BudgetUsage(Struct, frozen=True):
    """A BudgetUsage is how much one subtree has used of one cap of one budget."""

    thread: Public
    """This is empty for a daily budget that spans swarms."""
    target: Public
    """A new budget on this target raises the cap."""
    measure: Measure
    used: float
    cap: float
    seconds_left: float | None
    """The rest lasts this long at the current pace. It is None while nothing is being used."""
    default: bool
    is_daily: bool = False
    is_shared: bool = False

    @property
    def fill(self) -> float:
        return self.used / self.cap if self.cap else 1.0

    def __str__(self) -> str:
        left = f", {age(self.seconds_left)} left" if self.seconds_left else ""
        return share(self.measure, self.used, self.cap) + (" today" if self.is_daily else "") + left


def review(
    threads: list[Thread],
    accounts_of: Callable[[Thread], list[AccountStatus]],
    is_live: Callable[[Thread], bool],
    now: float,
    daily: Iterable[AccountStatus] = (),
) -> tuple[list[BudgetUsage], list[Alert]]:
    """Goes over the accounts of these threads. Only one with a live thread has a usage to show, or one in `daily`."""
    members: dict[int, tuple[AccountStatus, list[Thread]]] = {id(account): (account, []) for account in daily}
    for thread in threads:
        for account in accounts_of(thread):
            members.setdefault(id(account), (account, []))[1].append(thread)
    usages: list[BudgetUsage] = []
    alerts: list[Alert] = []
    for account, spenders in members.values():
        alerts += _denials(account)
        is_in_use = any(map(is_live, spenders))
        if not is_in_use and account.top:
            continue
        own = [_usage(account, measure, spenders, now) for measure in account.caps if measure != "depth"]
        usages += own
        if is_in_use:
            alerts += _warnings(account, own, spenders)
    return usages, alerts


def _usage(account: AccountStatus, measure: Measure, threads: list[Thread], now: float) -> BudgetUsage:
    used = account.used[measure]
    cap = account.caps[measure]
    per_minute = sum(_pace(thread, measure, now) for thread in threads)
    seconds_left = round(60 * (cap - used) / per_minute) if per_minute and used < cap else None
    is_default = account.order.source == "default"
    # A swarm's own budget overrides the default one. Any other has to be raised where it was given.
    target = account.top if is_default else str(account.order.scope)
    order = account.order
    return BudgetUsage(account.top, target, measure, used, cap, seconds_left, is_default, order.per_day, order.shared)


def _pace(thread: Thread, measure: Measure, now: float) -> float:
    """Returns how much of the measure the thread uses in a minute."""
    if measure == "spawns":
        return 1 if thread.parent is not None and now - thread.born < 60 else 0
    if measure == "tool_calls":
        return sum(now - call.started < 60 for call in thread.calls.values())
    minutes = (thread.growth if measure == "log_bytes" else thread.burn).by_minute(now)
    pace: float = minutes[-1]
    # A step can take longer than a minute.
    if not pace and thread.in_turn:
        pace = sum(minutes) / len(minutes)
    return pace * thread.cost / thread.tokens.total if measure == "usd" and pace else pace


def _denials(account: AccountStatus) -> Iterator[Alert]:
    for measure, denials in account.denials.items():
        words = f"{count(denials.number, 'spawn')} stopped at the budget of {amount(measure, account.caps[measure])}"
        yield Alert("budget", account.top, words, denials.first_at, about=f"{measure} refused")


def _warnings(account: AccountStatus, usages: list[BudgetUsage], threads: list[Thread]) -> Iterator[Alert]:
    at = max(max(thread.active_at, thread.born) for thread in threads)

    def alert(words: str, since: float, about: str) -> Alert:
        if account.order.per_day:
            about += f" {account.order.scope} {account.order.options}"
        return Alert("budget", account.top or None, words, since, about=about)

    for usage in usages:
        if usage.fill >= 1 and usage.measure in (*PAUSING, "tool_calls"):
            remedy = "raise the budget, or wait for midnight" if account.order.per_day else "raise the budget to go on"
            words = f"paused at {usage}: {remedy}"
            yield alert(words, at, f"{usage.measure} spent")
        elif usage.fill >= WARNING_FILL and usage.cap and usage.measure not in account.denials:
            words = f"{usage.fill:.0%} of the budget is used: {usage}"
            yield alert(words, at, usage.measure)
    unpriced = sorted({thread.model or "?" for thread in threads if thread.unpriced})
    if "usd" in account.caps and unpriced:
        words = f"the cost budget leaves out {listing(unpriced)}, for want of a price: add one to the config"
        yield alert(words, account.order.placed_at or at, "prices")
    doubts = sorted({thread.cost_doubt for thread in threads if thread.cost_doubt})
    if "usd" in account.caps and doubts:
        words = f"{line(listing(doubts, 2), 300)}, so the cost budget counts an estimate, which may be too low"
        yield alert(words, account.order.placed_at or at, "estimates")
