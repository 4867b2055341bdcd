"""A snapshot is the state of a host at one moment, as everything but its model sees it."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from math import inf
from typing import NamedTuple

from msgspec import Struct, field

from tower.core import startup
from tower.core.conflicts import Conflict, overwritten
from tower.core.control import Control, HookStatus, obeys
from tower.core.events import QuestionAsked
from tower.core.gate_status import AccountStatus, GateStatus, Outage, ThreadAtGate, WaveProgress, accounts_of
from tower.core.orders import targets
from tower.core.orders.scope import Scope
from tower.core.orders.types import Key, Order
from tower.core.startup import Project
from tower.core.states import ENDED, Restraint, Status
from tower.core.thread import Startup, Thread
from tower.core.tree import Tree
from tower.core.verdicts import Verdict, verdicts
from tower.core.view.fanout import Fanout, forecast


class Surroundings(NamedTuple):
    """Surroundings are the facts that a snapshot needs and that no event gives."""

    hooks: Sequence[HookStatus] = ()
    rules: Sequence[Order] = ()
    """These are the config's rules and the default budget, even where an order has taken their place."""
    startups: Mapping[Project, Startup] = {}


class ThreadStatus(NamedTuple):
    """A ThreadStatus is all that is derived about one thread."""

    status: Status
    control: tuple[Control, str]
    restraint: Restraint
    at_gate: ThreadAtGate
    orders: tuple[Order, ...]
    """These orders reach the thread. None reaches a thread that has ended."""
    parent: str | None
    root: str
    is_open: bool = False
    """It is a session that has ended its turn, and that a person can give another prompt."""


class Swarm(Struct):
    """A Swarm is a root thread and all its descendants."""

    members: dict[str, Thread] = field(default_factory=dict)
    live: dict[str, Thread] = field(default_factory=dict)
    with_commands: set[str] = field(default_factory=set)
    active_at: float = -inf

    def copy(self) -> "Swarm":
        # `dict()` would insert each member anew once any has been deleted, which takes several times as long.
        return Swarm(self.members.copy(), self.live.copy(), self.with_commands.copy(), self.active_at)


class Snapshot(Struct, frozen=True, dict=True):
    """A Snapshot is the status of every thread, and of the gate, at one moment. Later changes do not alter it.

    The exception is `tree` and the threads in it. To copy thousands of threads for each frame would cost too much,
    so they are the model's own, to be read only. After an `await` they may be newer than the statuses.
    """

    tree: Tree
    now: float
    surroundings: Surroundings
    gate: GateStatus
    statuses: Mapping[str, ThreadStatus]
    by_root: Mapping[str, Swarm]
    reached: Mapping[Order, int]
    """This counts the live threads that each order reaches."""
    held: Mapping[Key, int]
    """This counts the threads that each order holds."""
    fanouts: Mapping[str, Fanout]
    waves: Mapping[str, int]
    """This gives the wave of each child, including the wave that a queued child is likely to get."""
    questions: Mapping[str, QuestionAsked]
    """These are the gate's own questions, by thread."""

    @cached_property
    def orders(self) -> list[Order]:
        return list(self.gate.limits)

    @property
    def rules(self) -> Sequence[Order]:
        return self.surroundings.rules

    @property
    def outages(self) -> Sequence[Outage]:
        return self.gate.outages

    @property
    def wave_progress(self) -> Mapping[str, WaveProgress]:
        return self.gate.waves

    @cached_property
    def swarms(self) -> list[list[Thread]]:
        """Returns the threads of each swarm, parents before their children."""
        subtrees = (self.tree.subtree(root) for root in self.tree.roots())
        swarms = ([thread for thread in subtree if thread.id in self.statuses] for subtree in subtrees)
        return [swarm for swarm in swarms if swarm]

    def scope_of(self, target: str) -> Scope:
        return targets.scope_of(target, self.tree, self.orders)

    def status(self, name: str) -> Status:
        return self.statuses[name].status

    def is_live(self, thread: Thread) -> bool:
        return self.statuses[thread.id].status.state not in ENDED

    def obeys(self, thread: Thread, kind: str) -> bool:
        return obeys(thread, self.statuses[thread.id].control[0], kind)

    def control_reason(self, thread: Thread) -> str:
        return self.statuses[thread.id].control[1]

    def live_members(self, scope: Scope) -> list[Thread]:
        return [thread for thread in scope.members(self.tree) if self.is_live(thread)]

    def current_limit(self, order: Order) -> int:
        return self.gate.limits[order].limit or 1

    def accounts_of(self, thread: Thread) -> list[AccountStatus]:
        return accounts_of(thread, self.tree, self.gate)

    def startup_forecast(self, threads: list[Thread]) -> str:
        """Says what it will cost to start the queued children of the thread that has the most of them."""
        queues = {thread: self._queued_children(thread) for thread in threads if not thread.is_stand_in}
        if not queues:
            return ""
        parent = max(queues, key=queues.__getitem__)
        estimate = startup.estimate(parent, self.tree, self.surroundings.startups)
        return forecast(estimate, queues[parent], self.accounts_of(parent)).words if estimate else ""

    def _queued_children(self, parent: Thread) -> int:
        return sum(self.statuses[child.id].at_gate.awaits_wave for child in self.tree.unsorted_children(parent))

    @cached_property
    def conflicts(self) -> list[Conflict]:
        return self.tree.writes.conflicts()

    @cached_property
    def overwritten(self) -> set[str]:
        """Returns the threads that have lost a write, by the logs."""
        return overwritten(self.conflicts, self.tree.rulings)

    def verdicts(self, thread: Thread) -> tuple[Verdict, ...]:
        state = self.status(thread.id).state
        if state not in ENDED:
            return ()
        return verdicts(thread, state, thread.id in self.overwritten, self.tree.rulings.get(thread.id))

    def question(self, thread: Thread) -> QuestionAsked | None:
        """Returns a question that tower can answer: the runtime's, or else the gate's own."""
        if thread.question and thread.question.ref:
            return thread.question
        return self.questions.get(thread.id)
