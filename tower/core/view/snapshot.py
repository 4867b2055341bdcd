"""Every thread's status at one moment."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from typing import NamedTuple

from tower.core.conflicts import Conflict, overwritten
from tower.core.control import Control, HookStatus
from tower.core.events import QuestionAsked
from tower.core.gate.gate import Gate
from tower.core.orders.types import Order, Scope
from tower.core.startup import Startups
from tower.core.states import ENDED, Restraint, Status
from tower.core.thread import Thread
from tower.core.tree import Tree
from tower.core.verdicts import Verdict, verdicts
from tower.core.view.fanout import Fanout


class ThreadStatus(NamedTuple):
    status: Status
    control: tuple[Control, str]
    restraint: Restraint
    orders: tuple[Order, ...]
    """Those that reach it. None reaches a thread that has ended."""
    parent: str | None
    root: str


@dataclass(slots=True)
class Swarm:
    members: dict[str, Thread] = field(default_factory=dict)
    live: dict[str, Thread] = field(default_factory=dict)
    with_commands: set[str] = field(default_factory=set)
    active_at: float = -inf


@dataclass
class Snapshot:
    gate: Gate
    startups: Startups
    rules: list[Order]
    """Those of the config and the default budget, whether or not an order has taken their place."""
    reaches: dict[str, HookStatus]
    now: float
    statuses: Mapping[str, ThreadStatus]
    reached: Counter[Order]
    fanouts: Mapping[str, Fanout]
    waves: Mapping[str, int]
    questions: dict[str, QuestionAsked]
    by_root: Mapping[str, Swarm]
    """Unlike the rest, these move on with the next snapshot."""

    @property
    def tree(self) -> Tree:
        return self.gate.tree

    @cached_property
    def swarms(self) -> list[list[Thread]]:
        """Parents before their children."""
        swarms = ([t for t in self.tree.subtree(root) if t.id in self.statuses] for root in self.tree.roots())
        return list(filter(None, swarms))

    def status(self, name: str) -> Status:
        return self.statuses[name].status

    def is_live(self, thread: Thread) -> bool:
        return self.statuses[thread.id].status.state not in ENDED

    def obeys(self, thread: Thread, kind: str) -> bool:
        return obeys(thread, self.statuses[thread.id].control[0], kind)

    def live_members(self, scope: Scope) -> list[Thread]:
        return [thread for thread in scope.members(self.tree) if self.is_live(thread)]

    @cached_property
    def conflicts(self) -> list[Conflict]:
        return self.tree.writes.conflicts()

    @cached_property
    def overwritten(self) -> set[str]:
        """The threads that have lost a write, by the logs."""
        return overwritten(self.conflicts, self.tree.rulings)

    def verdicts(self, thread: Thread) -> tuple[Verdict, ...]:
        state, ruling = self.status(thread.id).state, self.tree.rulings.get(thread.id)
        return verdicts(thread, state, thread.id in self.overwritten, ruling) if state in ENDED else ()

    def question(self, thread: Thread) -> QuestionAsked | None:
        """One that tower can answer: the runtime's, or else the gate's own."""
        return thread.question if thread.question and thread.question.ref else self.questions.get(thread.id)


def obeys(thread: Thread, control: Control, kind: str) -> bool:
    return control != "watch" or (kind == "kill" and thread.direct)
