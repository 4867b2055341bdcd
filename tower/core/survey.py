"""Derives every thread's status at one moment."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from tower.core import fanout, questions
from tower.core.conflicts import Conflict, overwritten
from tower.core.control import Control, Reach, control
from tower.core.events import QuestionAsked
from tower.core.gate import Gate
from tower.core.orders import Order, Scope, first
from tower.core.startup import Startups
from tower.core.states import ENDED, Hold, Restraint, Status, status
from tower.core.thread import Thread
from tower.core.verdicts import Verdict, verdicts


class Survey:
    def __init__(
        self, gate: Gate, reaches: Iterable[Reach], startups: Startups, rules: Iterable[Order], now: float
    ) -> None:
        """`rules` are those of the config and the default budget, whether or not an order has taken their place."""
        self.gate, self.tree, self.startups, self.rules, self.now = gate, gate.tree, startups, list(rules), now
        self.reaches = {reach.runtime: reach for reach in reaches}
        self.swarms = [self.tree.subtree(root) for root in self.tree.roots()]
        self.statuses: dict[str, Status] = {}
        self.restraints: dict[str, Restraint] = {}
        self.controls: dict[str, tuple[Control, str]] = {}
        self.reached: Counter[Order] = Counter()
        self.fanouts: dict[str, fanout.Fanout] = {}
        self.waves = dict(gate.waves.numbers)
        for name in gate.waves.batches.keys() & self.tree.threads.keys():
            self.fanouts[name], foreseen = fanout.of_parent(self.tree.threads[name], gate, startups, now)
            self.waves |= foreseen
        for swarm in self.swarms:
            if swarm[0].is_planned and swarm[0].id not in self.fanouts and (tasks := self.tree.children(swarm[0])):
                self.fanouts[swarm[0].id] = fanout.of_plan(tasks)
                self.waves |= {task.id: task.planned_wave or 0 for task in tasks}
        self.questions = {asked.thread: asked for asked in reversed([*questions.pending(gate, self.fanouts, now)])}
        self._derive()

    def _derive(self) -> None:
        gate = self.gate
        held = [held for held in gate.waiting.values() if held]
        holds = {
            hold.thread: Hold.of(hold) for hold in (*held, *(hold for _, hold in reversed([*gate.tools.pending()])))
        }
        spawning = {self.tree.threads[hold.thread].parent for hold in held if hold.ticket.step == "spawn"}
        at_work: Counter[str | None] = Counter()
        for swarm in self.swarms:
            # Children first: a parent's state depends on whether they have ended.
            for thread in reversed(swarm):
                name = thread.id
                self.controls[name] = control(thread, self.reaches.get(thread.runtime))
                orders = [order for order in gate.rules.on(name) if self.obeys(thread, order.kind)]
                stop = gate.budgets.stop(thread) if self.obeys(thread, "budget") else None
                self.restraints[name] = around = Restraint(
                    first(orders, "kill"), first(orders, "pause"), holds.get(name), gate.leases.busy(name),
                    stop.why if stop else "", name in spawning,
                )  # fmt: skip
                own, above = self.fanouts.get(name), self.fanouts.get(thread.parent or "")
                self.statuses[name] = fanout.explain(
                    status(thread, around, at_work[name]), own, above, self.waves.get(name)
                )
                if self.is_live(thread):
                    self.reached.update(orders)
                    at_work[thread.parent] += 1

    def is_live(self, thread: Thread) -> bool:
        return self.statuses[thread.id].state not in ENDED

    def obeys(self, thread: Thread, kind: str) -> bool:
        return self.controls[thread.id][0] != "watch" or (kind == "kill" and thread.direct)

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
        state, ruling = self.statuses[thread.id].state, self.tree.rulings.get(thread.id)
        return verdicts(thread, state, thread.id in self.overwritten, ruling) if state in ENDED else ()

    def question(self, thread: Thread) -> QuestionAsked | None:
        """One that tower can answer: the runtime's, or else the gate's own."""
        return thread.question if thread.question and thread.question.ref else self.questions.get(thread.id)
