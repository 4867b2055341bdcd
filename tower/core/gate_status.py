"""These types hold what the gate reports about itself. All are frozen, and every time in them is on the wall clock."""

from collections.abc import Mapping
from math import inf
from typing import NamedTuple

from tower.core import events as ev
from tower.core.orders.measures import PAUSING, Measure, amount
from tower.core.orders.types import Budget, Key, Order, QuotaHold, Waves, covering, of_kind
from tower.core.states import Hold
from tower.core.thread import Thread
from tower.core.tree import Tree

SPENT_QUOTA_PREFIX = "the quota of"
"""The reason of a thread that is held for a spent quota starts with this."""
QUOTA_PROBE_INTERVAL_S = 900.0
"""Where the time of a quota's reset is not known, one request is let through this often to find out."""


class ThreadAtGate(NamedTuple):
    """A ThreadAtGate is what the gate is doing with one thread."""

    hold: Hold | None = None
    held_by: frozenset[Key] = frozenset()
    """These are the keys of the orders that hold one of its tickets."""
    is_busy: bool = False
    """A step that the gate granted is still in flight."""
    is_spawning: bool = False
    """The gate holds one of its spawn calls."""
    granted_at: float = -inf
    awaits_wave: bool = False
    """It has not started, so an order for waves would queue it."""


class LimitStatus(NamedTuple):
    """A LimitStatus says how much of one order's limit is in use."""

    in_use: int | None
    limit: int | None
    note: str
    is_active: bool


class Denials(NamedTuple):
    """Denials are the spawns that one cap has turned away."""

    number: int
    first_at: float


class AccountStatus(NamedTuple):
    """An AccountStatus is what one subtree has used of one budget."""

    order: Budget
    top: str
    """This is empty for a daily budget on a broad target, which has one account for all swarms."""
    caps: Mapping[Measure, float]
    used: Mapping[Measure, float]
    denials: Mapping[Measure, Denials]

    @property
    def fill(self) -> float:
        """Returns the used share of the cap that it is nearest to."""
        return max((self.used[measure] / cap if cap else 1.0 for measure, cap in self.caps.items()), default=0.0)

    def is_spent(self, measure: Measure) -> bool:
        return measure in self.caps and self.used[measure] >= self.caps[measure]

    def paused_at(self) -> Measure | None:
        """Returns the measure whose cap has paused the subtree."""
        return next((measure for measure in PAUSING if self.is_spent(measure)), None)

    def describe_cap(self, measure: Measure) -> str:
        if self.order.per_day:
            return f"at the daily budget of {amount(measure, self.caps[measure])}"
        return f"at its budget of {amount(measure, self.caps[measure])}"


class WaveProgress(NamedTuple):
    """A WaveProgress says how far the waves of one parent have come."""

    order: Waves
    number: int
    """This is the current wave. It is 0 while the first one waits."""
    members: int
    ended: int
    queue: tuple[str, ...]
    """These children have no wave yet. They are in the order in which they will get one."""
    asked_at: float | None
    """The next wave has waited for the operator since this time."""
    due_at: float | None
    """The gap before the next wave ends at this time."""
    ref: str


class Outage(NamedTuple):
    """An Outage is a time in which a provider's quota is spent. `thread` was told so, unless another host was."""

    order: QuotaHold
    thread: str
    error: str
    resets_at: float | None

    @property
    def ref(self) -> str:
        return f"quota {self.order.scope.name}"


class Approval(NamedTuple):
    """An Approval is a tool call that waits for the operator, with the reference that an answer must name."""

    ref: str
    thread: str
    question: str
    asked_at: float
    call: str


class GateStatus(NamedTuple):
    """A GateStatus is the state of the gate as a whole at one moment."""

    limits: Mapping[Order, LimitStatus]
    """This has every standing order and rule, in the order in which they were given."""
    accounts: Mapping[tuple[Budget, str], AccountStatus]
    cap_crossings: int
    """This number changes whenever an account reaches a cap or falls below it again."""
    waves: Mapping[str, WaveProgress]
    wave_numbers: Mapping[str, int]
    approvals: tuple[Approval, ...]
    outages: tuple[Outage, ...]
    subscription_usage: Mapping[str, ev.PlanUsed]
    """This is the latest word on each provider's subscription."""
    quota_forecasts: Mapping[str, float]
    """This says when each will run out, if that is before its reset."""


def subscription_resets_at(usage: ev.PlanUsed | None, moment: float) -> float | None:
    """Returns when the last of a subscription's full windows is reset, if that is after the moment."""
    windows = usage.windows if usage else ()
    resets = [window.resets_at for window in windows if window.percent >= 100 and window.resets_at]
    return max((at for at in resets if at > moment), default=None)


def account_top(budget: Budget, tree: Tree, thread: Thread) -> str:
    """Returns the top of the subtree to whose account a budget charges the thread."""
    if top := budget.scope.top(tree):
        return top.id
    return "" if budget.per_day else tree.root(thread).id


def accounts_of(thread: Thread, tree: Tree, gate: GateStatus) -> list[AccountStatus]:
    """Returns the accounts that a thread is charged to."""
    budgets = covering(of_kind(gate.limits, Budget), tree, thread)
    keys = [(budget, account_top(budget, tree, thread)) for budget in budgets]
    return [gate.accounts[key] for key in keys if key in gate.accounts]
