"""What each budget has been charged, and which steps it stops.

Sums are kept up to date thread by thread, so that a hook in a swarm of thousands does not walk the swarm.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf

from tower.core import events as ev
from tower.core.gate.active_orders import MOMENT, Obstacle, Rules
from tower.core.gate.spawns import Spawns
from tower.core.orders.measures import Measure, amount
from tower.core.orders.types import Order
from tower.core.thread import Thread
from tower.core.tickets import Ticket
from tower.core.tree import Tree

PAUSING: tuple[Measure, ...] = ("tokens", "usd", "log_bytes")
_BILL_PATIENCE = 2.0
"""How long a request waits for the log to show what the one before it cost."""


@dataclass(slots=True, eq=False)
class Account:
    """One budget in one subtree. A budget on a broad target has an account for each swarm."""

    order: Order
    top: str
    caps: dict[Measure, float]
    used: defaultdict[Measure, float] = field(default_factory=lambda: defaultdict(float))
    denied: dict[Measure, dict[str, float]] = field(default_factory=dict)
    """The spawns that it has turned away, and when."""

    @property
    def fill(self) -> float:
        """Of the cap that it is nearest to."""
        return max((self.used[measure] / cap if cap else 1.0 for measure, cap in self.caps.items()), default=0.0)

    def is_spent(self, measure: Measure) -> bool:
        return measure in self.caps and self.used[measure] >= self.caps[measure]

    def obstacle(self, measure: Measure) -> Obstacle:
        return Obstacle(self.order, f"at its budget of {amount(measure, self.caps[measure])}")


class Budgets:
    def __init__(self, tree: Tree, rules: Rules, spawns: Spawns) -> None:
        self._tree, self._rules, self._spawns = tree, rules, spawns
        self._orders: list[Order] = []
        self._accounts: dict[tuple[Order, str], Account] = {}
        self._charged: dict[str, tuple[list[Account], dict[Measure, float]]] = {}
        self._stale: set[str] = set()
        self._calls: dict[str, int] = {}
        self._unbilled: dict[str, float] = {}

    def orders_changed(self) -> None:
        if (orders := [order for order in self._rules.orders if order.kind == "budget"]) != self._orders:
            self._orders, self._accounts, self._charged, self._stale = orders, {}, {}, set(self._tree.threads)

    def observe(self, events: Sequence[ev.Event]) -> None:
        self._stale.update([event.agent if type(event) is ev.AgentLaunched else event.thread for event in events])
        for event in events if self._unbilled else ():
            granted_at = self._unbilled.get(event.thread, inf)
            if event.at >= granted_at and isinstance(event, ev.RequestEnded | ev.RequestRetried | ev.TurnEnded):
                del self._unbilled[event.thread]

    def granted(self, ticket: Ticket, caller: Thread, now: float) -> None:
        self._stale.add(caller.id)
        if ticket.step == "model":
            self._unbilled[caller.id] = now
        else:
            # Logs lag, and the last call that a budget allows must be the last one granted.
            self._calls[caller.id] = max(self._calls.get(caller.id, 0), caller.calls_ended) + 1

    def accounts(self, thread: Thread) -> list[Account]:
        if not self._orders:
            return []
        self._catch_up()
        return self._charged[thread.id][0] if thread.id in self._charged else self._open(thread)

    def all(self) -> list[Account]:
        self._catch_up()
        return list(self._accounts.values())

    def spent(self) -> list[tuple[Account, Measure]]:
        """Each budget at which a scope has paused."""
        return [(account, measure) for account in self.all() for measure in PAUSING if account.is_spent(measure)]

    def _catch_up(self) -> None:
        while self._orders and self._stale:
            self._charge(self._stale.pop())

    def _open(self, thread: Thread) -> list[Account]:
        root, accounts = self._tree.root(thread), []
        for order in self._rules.on(thread.id, "budget"):
            top = order.scope.top(self._tree) or root
            if (order, top.id) not in self._accounts:
                self._accounts[order, top.id] = Account(order, top.id, self._caps(order, root))
            accounts.append(self._accounts[order, top.id])
        return accounts

    def _caps(self, order: Order, root: Thread) -> dict[Measure, float]:
        """The default gives way, measure by measure, to a budget that the user has set for the whole swarm."""
        caps = dict(order.caps)
        for other in self._orders if order.source == "default" else ():
            if other is not order and (other.scope.kind == "all" or other.scope.top(self._tree) is root):
                caps = {measure: cap for measure, cap in caps.items() if other.caps and measure not in dict(other.caps)}
        return caps

    def _charge(self, name: str) -> None:
        before, charged = self._charged.pop(name, ([], {}))
        for account in before:
            self._book(account, name, charged, -1)
        if (thread := self._tree.threads.get(name)) is None or thread.is_stand_in:
            return
        usage: dict[Measure, float] = {
            "tokens": thread.tokens.total,
            "usd": thread.cost,
            "spawns": self._spawns.has_started(thread) and not self._tree.is_launched(thread),
            "tool_calls": max(self._calls.get(name, 0), thread.calls_ended),
            "log_bytes": thread.log_bytes,
        }
        self._charged[name] = (accounts := self._open(thread)), usage
        for account in accounts:
            self._book(account, name, usage, 1)
        if accounts != before:
            # It has found its parent or its model, and takes its children along.
            self._stale.update(child.id for child in self._tree.children(thread))

    def _book(self, account: Account, name: str, usage: dict[Measure, float], sign: int) -> None:
        for measure, value in usage.items():
            account.used[measure] += 0 if measure == "spawns" and name == account.top else sign * value

    def stop(self, thread: Thread) -> Obstacle | None:
        """The budget at which the thread's scope has paused."""
        spent = ((account, m) for account in self.accounts(thread) for m in PAUSING if account.is_spent(m))
        return next((account.obstacle(measure) for account, measure in spent), None)

    def obstacle(self, ticket: Ticket, caller: Thread) -> Obstacle | None:
        if stop := self.stop(caller):
            return stop
        # A thread may still give its final answer after the last call that it was allowed.
        spent = (account for account in self.accounts(caller) if account.is_spent("tool_calls"))
        return None if ticket.step == "model" else next((account.obstacle("tool_calls") for account in spent), None)

    def bill_awaited(self, ticket: Ticket, caller: Thread, now: float) -> Obstacle | None:
        """Without this a quick thread would take several steps before the log of the first was read."""
        if ticket.step != "model" or caller.id not in self._unbilled or now - ticket.at >= _BILL_PATIENCE:
            return None
        return MOMENT if any({"tokens", "usd"} & account.caps.keys() for account in self.accounts(caller)) else None

    def bar(self, child: Thread, now: float) -> Obstacle | None:
        """The budget that has no room for a child: a stand-in, or one that began with no spawn call to refuse."""
        parent = self._tree.parent(child)
        if parent is None or self._spawns.has_started(child) or self._tree.is_launched(child):
            return None
        lineage = list(self._tree.lineage(parent))
        for account in self.accounts(parent):
            between = lineage[: next((n for n, thread in enumerate(lineage) if thread.id == account.top), 0)]
            wanted: dict[Measure, float] = {
                "depth": 1 + sum(not self._tree.is_launched(thread) for thread in between),
                "spawns": account.used["spawns"] + self._under_way(account) + 1,
            }
            for measure, value in wanted.items():
                if value > account.caps.get(measure, value):
                    account.denied.setdefault(measure, {}).setdefault(child.id, now)
                    return account.obstacle(measure)
        return None

    def _under_way(self, account: Account) -> int:
        parents = (self._tree.threads.get(spawn.parent) for spawn in self._spawns.expected.values())
        return sum(parent is not None and account in self.accounts(parent) for parent in parents)
