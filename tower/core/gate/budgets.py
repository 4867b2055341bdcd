"""This module keeps the accounts of the budgets, and finds the steps that they stop.

Sums are updated thread by thread, so that a hook in a swarm of thousands does not have to walk the swarm.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from msgspec import Struct, field

from tower.core import events as ev
from tower.core.gate.active_orders import ActiveOrders
from tower.core.gate.clock import SteadyClock
from tower.core.gate.spawns import Spawns
from tower.core.gate.waits import BRIEF_WAIT, Candidate, Obstacle, Wait
from tower.core.gate_status import AccountStatus, Denials, account_top
from tower.core.orders.measures import DAILY, PAUSING, UNITS, Measure
from tower.core.orders.scope import EVERYTHING
from tower.core.orders.types import Budget, Key, covering, of_kind
from tower.core.sharing import Amounts
from tower.core.text import SECONDS
from tower.core.thread import Thread
from tower.core.tree import Tree

_BILL_TIMEOUT_S = 2.0
"""A request waits this long for the log to show what the request before it cost."""


class _Account(Struct, eq=False):
    """An _Account is one budget in one subtree. A budget on a broad target has one for each swarm, unless daily."""

    order: Budget
    top: str
    caps: dict[Measure, float]
    used: dict[Measure, float] = field(default_factory=lambda: dict.fromkeys(UNITS, 0.0))
    elsewhere: Amounts = field(default_factory=dict)
    """Other hosts have used this much of a shared budget."""
    expected_children: int = 0
    denied: dict[Measure, dict[str, float]] = field(default_factory=dict)
    """This says, for each cap, which spawns it turned away and when."""
    reached: tuple[Measure, ...] = ()
    """These caps were reached when the account was last brought up to date."""

    def is_reached(self, measure: Measure) -> bool:
        committed = self._total(measure) + (self.expected_children if measure == "spawns" else 0)
        return committed >= self.caps[measure]

    def _total(self, measure: Measure) -> float:
        return self.used[measure] + self.elsewhere.get(measure, 0)

    def status(self) -> AccountStatus:
        denials = {measure: Denials(len(times), min(times.values())) for measure, times in self.denied.items()}
        used = {measure: self._total(measure) for measure in self.used} if self.elsewhere else dict(self.used)
        return AccountStatus(self.order, self.top, self.caps, used, denials)

    def obstacle(self, measure: Measure) -> Obstacle:
        return Obstacle(self.order, self.status().describe_cap(measure))


class _Charge(NamedTuple):
    """A _Charge is what one thread has been charged, and to which accounts."""

    accounts: list[_Account]
    usage: dict[Measure, float]
    usage_today: dict[Measure, float]
    expected_children: int


class Budgets:
    """Budgets is the part of the gate that enforces the `budget` orders."""

    def __init__(self, tree: Tree, orders: ActiveOrders, spawns: Spawns, clock: SteadyClock) -> None:
        self._tree = tree
        self._orders = orders
        self._spawns = spawns
        self._clock = clock
        self._budgets: list[Budget] = []
        self._accounts: dict[tuple[Budget, str], _Account] = {}
        self._charges: dict[str, _Charge] = {}
        self._uncharged: set[str] = set()
        self._calls_granted: dict[str, int] = {}
        self._unbilled_since: dict[str, float] = {}
        self._statuses: dict[tuple[Budget, str], AccountStatus] = {}
        self._unreported: set[_Account] = set()
        self._crossings = 0
        self._has_daily = False
        self.day = 0
        """This is the local date, in days since 1970."""
        self._midnight = 0.0
        self._spent_elsewhere: Mapping[Key, Amounts] = {}

    def orders_changed(self) -> None:
        budgets = of_kind(self._orders.standing, Budget)
        if budgets != self._budgets:
            self._budgets = budgets
            self._has_daily = any(budget.per_day for budget in budgets)
            self._open_anew()

    def follow_calendar(self, utc_offset: float) -> None:
        day = int((self._clock.wall_now + utc_offset) // SECONDS["d"])
        if day != self.day:
            self.day = day
            self._midnight = day * SECONDS["d"] - utc_offset
            self._spent_elsewhere = {}
            if self._has_daily:
                self._open_anew()
                self._crossings += 1

    def _open_anew(self) -> None:
        self._accounts = {}
        self._charges = {}
        self._statuses = {}
        self._unreported = set()
        self._uncharged = set(self._tree.threads) if self._budgets else set()
        for order in self._budgets:
            if order.per_day and order.scope.kind != "thread":
                self._accounts[order, ""] = _Account(order, "", dict(order.caps))
        self._add_other_hosts()

    def set_spent_elsewhere(self, day: int, spent: Mapping[Key, Amounts]) -> None:
        if day == self.day and spent != self._spent_elsewhere:
            self._spent_elsewhere = spent
            self._add_other_hosts()

    def _add_other_hosts(self) -> None:
        for order in self._budgets:
            if account := self._accounts.get((order, "")):
                account.elsewhere = self._spent_elsewhere.get(order.key, {})
                self._update(account)

    def spent_here(self, order: Budget) -> Amounts:
        self._catch_up()
        return {measure: self._accounts[order, ""].used[measure] for measure in DAILY}

    def thread_changed(self, name: str) -> None:
        if self._budgets:
            self._uncharged.add(name)

    def observe(self, event: ev.RequestEnded | ev.RequestRetried | ev.TurnEnded) -> None:
        granted_at = self._unbilled_since.get(event.thread)
        if granted_at is not None and self._clock.from_wall(event.at) >= granted_at:
            del self._unbilled_since[event.thread]

    def note_grant(self, candidate: Candidate) -> None:
        caller = candidate.caller
        if candidate.ticket.step == "model":
            self._unbilled_since[caller.id] = self._clock.now
        elif not (candidate.ticket.step == "spawn" and candidate.thread.is_program):
            # Logs lag, and the last call that a budget allows must be the last one granted.
            self._calls_granted[caller.id] = max(self._calls_granted.get(caller.id, 0), caller.calls_ended) + 1
        self.thread_changed(caller.id)

    # Limits

    def wait_while_spent(self, candidate: Candidate) -> Wait | None:
        if obstacle := self.pause_of(candidate.caller):
            return Wait(obstacle)
        # A thread may still give its final answer after the last call that it was allowed.
        if candidate.ticket.step != "model":
            for account in self._accounts_of(candidate.caller):
                if "tool_calls" in account.reached:
                    return Wait(account.obstacle("tool_calls"))
        return None

    def pause_of(self, thread: Thread) -> Obstacle | None:
        """Returns the budget at which the thread's subtree has paused."""
        for account in self._accounts_of(thread):
            for measure in account.reached:
                if measure in PAUSING:
                    return account.obstacle(measure)
        return None

    def wait_for_bill(self, candidate: Candidate) -> Wait | None:
        """Without this wait, a quick thread would take several steps before the log of the first was read."""
        gives_up_at = candidate.asked_at + _BILL_TIMEOUT_S
        caller = candidate.caller
        if candidate.ticket.step != "model" or caller.id not in self._unbilled_since or self._clock.now >= gives_up_at:
            return None
        if any("tokens" in account.caps or "usd" in account.caps for account in self._accounts_of(caller)):
            return Wait(BRIEF_WAIT, retry_at=gives_up_at)
        return None

    def deny_child(self, candidate: Candidate) -> Obstacle | None:
        """Returns the budget that has no room for a stand-in, or for a child that began with no spawn call."""
        child = candidate.thread
        parent = self._tree.parent(child)
        if candidate.ticket.step not in ("spawn", "model") or parent is None:
            return None
        if self._spawns.has_started(child) or self._tree.is_launched(child):
            return None
        for account in self._accounts_of(parent):
            if "depth" in account.caps and self._depth_below(parent, account.top) + 1 > account.caps["depth"]:
                return self._deny(account, "depth", child)
            if "spawns" in account.reached:
                return self._deny(account, "spawns", child)
        return None

    def _depth_below(self, thread: Thread, top: str) -> int:
        depth = 0
        for member in self._tree.lineage(thread):
            if member.id == top:
                return depth
            if not self._tree.is_launched(member):
                depth += 1
        return 0

    def _deny(self, account: _Account, measure: Measure, child: Thread) -> Obstacle:
        account.denied.setdefault(measure, {}).setdefault(child.id, self._clock.wall_now)
        self._unreported.add(account)
        return account.obstacle(measure)

    # Accounts

    def crossings(self) -> int:
        """Returns a number that changes whenever an account reaches a cap or falls below it again."""
        self._catch_up()
        return self._crossings

    def statuses(self) -> Mapping[tuple[Budget, str], AccountStatus]:
        self._catch_up()
        if self._unreported:
            changed = {(account.order, account.top): account.status() for account in self._unreported}
            self._statuses = self._statuses | changed
            self._unreported.clear()
        return self._statuses

    def _accounts_of(self, thread: Thread) -> list[_Account]:
        if not self._budgets:
            return []
        self._catch_up()
        charge = self._charges.get(thread.id)
        return charge.accounts if charge else self._open_accounts(thread)

    def _catch_up(self) -> None:
        if not self._uncharged:
            return
        changed: set[_Account] = set()
        while self._uncharged:
            changed.update(self._recharge(self._uncharged.pop()))
        for account in changed:
            self._update(account)

    def _update(self, account: _Account) -> None:
        reached = tuple(measure for measure in account.caps if account.is_reached(measure))
        if reached != account.reached:
            account.reached = reached
            self._crossings += 1
        self._unreported.add(account)

    def _recharge(self, name: str) -> list[_Account]:
        """Replaces a thread's charge by the current one. Returns the accounts that this may have changed."""
        changed = []
        if before := self._charges.pop(name, None):
            _book(name, before, -1)
            changed += before.accounts
        thread = self._tree.threads.get(name)
        if thread and not thread.is_stand_in:
            usage: dict[Measure, float] = {
                "tokens": thread.tokens.total,
                "usd": thread.cost,
                "spawns": self._spawns.has_started(thread) and not self._tree.is_launched(thread),
                "tool_calls": max(self._calls_granted.get(name, 0), thread.calls_ended),
                "log_bytes": thread.log_bytes,
            }
            today = dict(zip(DAILY, thread.recent_spend.since(self._midnight), strict=True)) if self._has_daily else {}
            charge = _Charge(self._open_accounts(thread), usage, today, self._spawns.expected_of(name))
            self._charges[name] = charge
            _book(name, charge, 1)
            changed += charge.accounts
        return changed

    def _open_accounts(self, thread: Thread) -> list[_Account]:
        root = self._tree.root(thread)
        accounts = []
        for order in covering(self._budgets, self._tree, thread):
            top = account_top(order, self._tree, thread)
            if (order, top) not in self._accounts:
                self._accounts[order, top] = _Account(order, top, self._caps(order, root))
            accounts.append(self._accounts[order, top])
        return accounts

    def _caps(self, order: Budget, root: Thread) -> dict[Measure, float]:
        """The default gives way, measure by measure, to a budget that the user has set for the whole swarm."""
        caps = dict(order.caps)
        if order.source != "default":
            return caps
        for other in self._budgets:
            covers_swarm = other.scope == EVERYTHING or other.scope.top(self._tree) is root
            if other is not order and covers_swarm and not other.per_day:
                if not other.caps:
                    return {}
                for measure, _ in other.caps:
                    caps.pop(measure, None)
        return caps

    def forget(self, names: Collection[str]) -> None:
        self._catch_up()
        for name in names:
            self._calls_granted.pop(name, None)
            self._unbilled_since.pop(name, None)
        self._accounts = {key: account for key, account in self._accounts.items() if account.top not in names}
        self._statuses = {key: status for key, status in self.statuses().items() if key in self._accounts}


def _book(name: str, charge: _Charge, sign: int) -> None:
    for account in charge.accounts:
        account.expected_children += sign * charge.expected_children
        for measure, value in (charge.usage_today if account.order.per_day else charge.usage).items():
            # The top of a subtree is not one of its own spawns.
            if measure != "spawns" or name != account.top:
                account.used[measure] += sign * value
