"""Random swarms under random, changing orders: no deadlock, no exceeded limit and no leaked lease.

The simulated agents are as awkward as real ones. They start tools while a reply streams, log late, skip their end
hooks, die, and spawn in both the ways that runtimes do. Limits are checked against what the agents are really doing,
which the gate cannot see.
"""

import random
from contextlib import suppress
from itertools import count

import pytest

from tests.support.world import World
from tower.core import events as ev
from tower.core.errors import TowerError

PROVIDERS = ["north", "south"]


class Simulation(World):
    def __init__(self, seed, orders=True, obeys=True):
        super().__init__()
        self.random, self.gives_orders, self.obeys = random.Random(seed), orders, obeys
        self.names, self.budget = (f"t{number}." for number in count()), 25
        self.parents, self.providers, self.agents, self.ended = {}, {}, {}, set()
        self.in_request, self.has_floor, self.late_lines = set(), {}, []
        self.violations, self.peak = [], 0

    # What the operator asked for, worked out without the gate.

    def lineage(self, thread):
        return {thread} | (self.lineage(self.parents[thread]) if self.parents[thread] else set())

    def orders_on(self, thread, kind):
        names = {"thread": self.lineage(thread), "provider": {self.providers[thread]}, "all": {""}}
        return [
            order
            for order in self.gate.orders
            if order.kind == kind
            and (
                self.lineage(thread) & set(order.victims)
                if kind == "kill"
                else order.scope.name in names[order.scope.kind]
            )
        ]

    def take(self, decisions):
        super().take(decisions)
        for decision in decisions:
            if self.granted(decision.ticket):
                self.check(decision.ticket)

    def check(self, ticket):
        thread = ticket.thread
        if self.orders_on(thread, "pause") or self.orders_on(thread, "kill"):
            self.violations.append(f"{thread} was let go though stopped")
        if ticket.step == "model":
            self.in_request.add(thread)
            self.peak = max(self.peak, len(self.in_request))
            for kind in ("throttle", "serialize"):
                for order in self.orders_on(thread, kind):
                    if sum(order in self.orders_on(other, kind) for other in self.in_request) > (order.limit or 1):
                        self.violations.append(f"{order} was exceeded")
        for order in self.orders_on(thread, "serialize") if ticket.step in ("model", "tool") else ():
            if self.has_floor.get(order, thread) != thread:
                self.violations.append(f"{thread} cut in on {self.has_floor[order]}")
            self.has_floor[order] = thread

    def step_aside(self, thread):
        self.has_floor = {order: holder for order, holder in self.has_floor.items() if holder != thread}

    # The agents. Each is a generator that yields the condition on which it can go on.

    def permitted(self, thread, step, **options):
        ticket = self.ask(thread, step, **options)
        if not self.obeys and ticket not in self.answers:
            self.take(self.gate.withdraw(ticket, self.now))
            self.check(ticket)
            return True
        yield lambda: ticket in self.answers
        return self.granted(ticket)

    def log_late(self, kind, thread, *fields):
        self.now += 0.01
        self.late_lines.append((kind, thread, fields, self.now))

    def launch(self, parent, by_stand_in):
        name = next(self.names)
        self.parents[name] = parent
        self.providers[name] = self.providers[parent] if parent and by_stand_in else self.random.choice(PROVIDERS)
        self.budget -= 1
        self.agents[name] = (self.live(name, parent, by_stand_in), lambda: True)
        return name

    def be_born(self, name, parent, by_stand_in):
        if not (parent and by_stand_in):
            self.start(name, parent, provider=self.providers[name])
            return True
        call = f"call {name}"
        self.parents[call], self.providers[call] = parent, self.providers[parent]
        self.tell(ev.SpawnRequested, call, parent, name, "")
        if not (yield from self.permitted(call, "spawn", call=call)):
            self.tell(ev.ToolEnded, parent, call)
            return False
        # With no order standing, spawns are not kept apart, so the runtime's own file has to name the call.
        self.tell(ev.ThreadDescribed, name, "sim", parent, provider=self.providers[name])
        self.tree.embody(self.tree.threads[call], self.tree.threads[name])
        self.tell(ev.SpawnStarted, name, "")
        self.tell(ev.TurnStarted, name)
        return True

    def live(self, name, parent, by_stand_in):
        if (yield from self.be_born(name, parent, by_stand_in)):
            yield from self.work(name, by_stand_in)
            self.in_request.discard(name)
            self.step_aside(name)
            # Errors and kills skip the end hook, so only the log or the dead process tells.
            match self.random.randrange(3):
                case 0:
                    self.tell(ev.TurnYielded, name)
                    self.log_late(ev.TurnEnded, name, "done")
                case 1:
                    self.log_late(ev.TurnEnded, name, "failed")
                case 2:
                    self.tell(ev.ProcessLost, name)
        self.ended.add(name)

    def work(self, name, by_stand_in):
        for number in range(self.random.randint(1, 4)):
            if not (yield from self.permitted(name, "model")):
                return
            yield lambda: True
            if self.random.random() < 0.05:
                return
            call, spawns = f"{name}{number}", self.budget > 0 and self.random.random() < 0.45
            # The tool is asked for while the reply still streams.
            ticket = None if spawns and by_stand_in else self.ask(name, "wait" if spawns else "tool", call=call)
            yield lambda: True
            self.in_request.discard(name)
            self.log_late(ev.TokensSpent, name, ev.Tokens(1))
            self.log_late(ev.RequestEnded, name)
            if spawns:
                self.step_aside(name)
            if ticket and self.obeys:
                yield lambda ticket=ticket: ticket in self.answers
                if not self.granted(ticket):
                    return
            if spawns:
                children = {self.launch(name, by_stand_in) for _ in range(self.random.randint(1, 4))}
                yield lambda children=children: children <= self.ended
            elif self.random.random() < 0.15:
                self.step_aside(name)
                self.tell(ev.QuestionAsked, name, "may I?")
                yield lambda: True
                self.tell(ev.QuestionAnswered, name)
            yield lambda: True
            if self.random.random() < 0.8:
                self.tell(ev.ToolEnded, name, call)

    # The operator, and the scheduler that interleaves everything.

    def give_an_order(self):
        threads = [name for name, thread in self.tree.threads.items() if not thread.unborn]
        target = self.random.choice(["all", f"provider:{self.random.choice(PROVIDERS)}", *threads[:6], *threads[-2:]])
        verbs = ["throttle {} 1", "throttle {} 2", "throttle {} 3", "serialize {}", "serialize {}", "pause {}"]
        verb = self.random.choice([*verbs, "resume {}", "throttle {} off", "serialize {} off", "kill {}"])
        # A thread that is made to wait by a new order may lose the floor, so turns are judged between orders.
        self.has_floor.clear()
        # Such as a resume below a pause, which is turned down.
        with suppress(TowerError):
            self.order(verb.format(target))

    def run(self):
        for _ in range(self.random.randint(1, 3)):
            self.launch(None, self.random.random() < 0.5)
        orders_left = self.random.randint(1, 12) if self.gives_orders else 0
        while self.agents or self.late_lines:
            ready = [name for name, (_, can_go) in self.agents.items() if can_go()]
            if orders_left and self.random.random() < 0.08:
                orders_left -= 1
                self.give_an_order()
            elif self.late_lines and (not ready or self.random.random() < 0.3):
                kind, thread, fields, at = self.late_lines.pop(0)
                self.tell(kind, thread, *fields, at=at)
            elif ready:
                name = self.random.choice(ready)
                agent, _ = self.agents.pop(name)
                if can_go := next(agent, None):
                    self.agents[name] = agent, can_go
            elif pauses := [order for order in self.gate.orders if order.kind == "pause"]:
                self.has_floor.clear()
                self.order(f"resume {pauses[0].scope}")
            else:
                # No clock tick is given: a lease that only its expiry would free counts as a deadlock.
                self.violations.append(f"deadlock of {list(self.agents)} under {list(map(str, self.gate.orders))}")
                break
        return self


@pytest.mark.parametrize("seeds", [range(start, start + 100) for start in range(0, 300, 100)], ids=str)
def test_no_deadlock_no_exceeded_limit_and_no_leaked_lease(seeds):
    for seed in seeds:
        run = Simulation(seed).run()
        assert run.violations == [], f"seed {seed}"
        assert run.gate.waiting == {}, f"seed {seed}"
        assert run.gate.leases.activities == {}, f"seed {seed}"
        assert not any(run.gate.leases.floors.values()), f"seed {seed}"


def test_the_same_checks_catch_agents_that_ignore_the_gate():
    found = " ".join(violation for seed in range(40) for violation in Simulation(seed, obeys=False).run().violations)
    assert "exceeded" in found
    assert "cut in" in found
    assert "though stopped" in found


def test_without_orders_nothing_is_held_back():
    assert max(Simulation(seed, orders=False).run().peak for seed in range(20)) > 4
