"""Random swarms under random, changing orders.

The simulated agents are as awkward as real ones. They start tools while a reply streams, log late, skip their end
hooks, die, and spawn in all the ways that runtimes do. Limits are checked against what the agents are really doing,
which the gate cannot see.
"""

import random
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import count

from tests.support.world import World
from tower.core import events as ev
from tower.core.errors import TowerError
from tower.core.tickets import Held

PROVIDERS = ["north", "south"]
CLASSES = ["read", "shared"]
ORDERS = [
    "throttle {} 1", "throttle {} 2", "throttle {} 3", "throttle {} auto", "throttle {} off", "serialize {}",
    "serialize {}", "serialize {} off", "pause {}", "resume {}", "kill {}", "rate {} 5", "rate {} off", "waves {} 1",
    "waves {} 2", "waves {} 2 --gap 20s", "waves {} 3 --confirm", "waves {} off", "tools {} shared 1",
    "tools {} read 2", "tools {} shared ask", "tools {} shared off", "budget {} --tokens 8", "budget {} --spawns 3",
    "budget {} --depth 1", "budget {} --tool-calls 6", "budget {} off", "guard {} protect",
]  # fmt: skip


class Simulation(World):
    def __init__(self, seed, orders=True, obeys=True):
        super().__init__()
        self.random, self.gives_orders, self.obeys = random.Random(seed), orders, obeys
        self.names, self.budget = (f"t{number}." for number in count()), 25
        self.parents, self.providers, self.agents, self.ended = {}, {}, {}, set()
        self.in_request, self.has_floor, self.late_lines = set(), {}, []
        self.violations, self.peak = [], 0
        self.sent, self.running, self.approved, self.first_steps, self.launched_at = [], {}, set(), [], {}
        self.let_in, self.announced, self.spent = set(), set(), Counter()
        self.killed, self.writing, self.unseen = set(), set(), defaultdict(set)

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
        # One that is resumed afterwards does not get its place in a wave back.
        self.killed.update(name for name in self.first_steps if self.orders_on(name, "kill"))
        super().take(decisions)
        for decision in decisions:
            if isinstance(decision, Held) and decision.order and decision.order.kind in ("tools", "budget", "waves"):
                # To wait for a person, a budget or a wave is to give up the floor.
                self.step_aside(decision.thread if decision.why or decision.order.kind != "tools" else None)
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
                    limit = self.gate.pacing.limit(order) if order.auto else order.limit or 1
                    if sum(order in self.orders_on(other, kind) for other in self.in_request) > limit:
                        self.violations.append(f"exceeded {order}")
            self.check_rates(thread)
            self.check_waves(thread)
        self.check_tools(ticket)
        self.check_guard(ticket)
        self.check_budgets(ticket)
        for order in self.orders_on(thread, "serialize") if ticket.step in ("model", "tool") else ():
            if self.has_floor.get(order, thread) != thread:
                self.violations.append(f"{thread} cut in on {self.has_floor[order]}")
            self.has_floor[order] = thread

    def check_rates(self, thread):
        self.sent.append((self.now, thread))
        for order in self.orders_on(thread, "rate"):
            recent = (name for at, name in self.sent if at > max(self.now - 60, order.placed_at))
            if sum(order in self.orders_on(name, "rate") for name in recent) > order.limit:
                self.violations.append(f"exceeded {order}")

    def check_waves(self, child):
        """All but the last few siblings that began before a child must have ended."""
        if child in self.first_steps or not (parent := self.parents[child]):
            return
        self.first_steps.append(child)
        for order in self.orders_on(parent, "waves"):
            siblings = [
                name
                for name in self.first_steps
                if self.parents[name] == parent and self.launched_at[name] > order.placed_at
            ]
            earlier = [name for name in siblings[: -order.limit] if name not in self.killed]
            if child in siblings and not self.ended.issuperset(earlier):
                self.violations.append(f"exceeded {order}")

    def check_tools(self, ticket):
        if ticket.tool_class:
            self.running[ticket.thread] = ticket.tool_class
        for order in self.orders_on(ticket.thread, "tools"):
            if order.tool_class == ticket.tool_class:
                alike = [name for name, tool_class in self.running.items() if tool_class == order.tool_class]
                if order.limit and sum(order in self.orders_on(name, "tools") for name in alike) > order.limit:
                    self.violations.append(f"exceeded {order}")
                if order.confirm and ticket not in self.approved:
                    self.violations.append(f"unapproved under {order}")

    def check_guard(self, ticket):
        """Judged among siblings, between whom nothing is a hand-off."""
        thread = ticket.thread
        for _, touch in ticket.files:
            if touch != "read" and self.orders_on(thread, "guard"):
                if any(name != thread and name in self.running for name in self.writing):
                    self.violations.append(f"{thread} wrote during another's write")
                if touch == "replace" and self.unseen[thread]:
                    self.violations.append(f"{thread} overwrote {self.unseen[thread]}")
            self.writing.discard(thread)
            if touch != "edit":
                self.unseen[thread].clear()
            if touch != "read":
                self.writing.add(thread)
                for sibling in (
                    name for name, parent in self.parents.items() if parent and parent == self.parents[thread]
                ):
                    self.unseen[sibling].update({thread} - {sibling})

    def check_budgets(self, ticket):
        thread = ticket.thread
        newborn = ticket.step == "spawn" or (ticket.step == "model" and thread not in self.let_in | self.announced)
        caller = self.parents[thread] if ticket.step == "spawn" else thread
        self.let_in.update([thread] if newborn else [])
        for order in self.orders_on(caller, "budget"):
            (root,) = (name for name in self.lineage(caller) if self.parents[name] is None)
            top, caps = order.scope.name if order.scope.kind == "thread" else root, dict(order.caps)
            members = [n for n in self.parents if top in self.lineage(n) and order in self.orders_on(n, "budget")]
            used = {"tokens": sum(self.spent[name] for name in members) + 1}
            if newborn and order.scope.kind != "provider" and thread != top:
                used["spawns"] = len(self.let_in.intersection(members) - {top})
                used["depth"] = len(self.lineage(thread)) - len(self.lineage(top))
            if any(value > caps.get(measure, value) for measure, value in used.items()):
                self.violations.append(f"exceeded {order}")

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
        """`by_stand_in` is "embodied" or "named", by how a child relates to its spawn call, or None if it has none."""
        name = next(self.names)
        self.parents[name], self.launched_at[name] = parent, self.now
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
        self.announced.add(name)
        self.tell(ev.SpawnRequested, call, parent, name, "")
        if not (yield from self.permitted(call, "spawn", call=call, embodies=by_stand_in == "embodied")):
            self.tell(ev.ToolEnded, parent, call)
            return False
        if by_stand_in == "named":
            self.start(name, parent, provider=self.providers[name])
            return True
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
            self.running.pop(name, None)
            self.step_aside(name)
            self.ended.add(name)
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
            step, tool_class = ("wait", None) if spawns else ("tool", self.random.choice(CLASSES))
            files = () if spawns else (("/file", self.random.choice(["read", "edit", "replace"])),)
            options = {"call": call, "tool_class": tool_class, "files": files}
            ticket = None if spawns and by_stand_in else self.ask(name, step, **options)
            if ticket and not self.obeys and ticket not in self.answers:
                self.check(ticket)
            yield lambda: True
            self.in_request.discard(name)
            if self.random.random() < 0.1:
                self.tell(ev.RequestRetried, name, "429", "rate_limit")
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
                self.running.pop(name, None)
                self.tell(ev.QuestionAsked, name, "may I?")
                yield lambda: True
                self.tell(ev.QuestionAnswered, name)
            yield lambda: True
            self.running.pop(name, None)
            if self.random.random() < 0.8:
                self.tell(ev.ToolEnded, name, call)

    # The operator, and the scheduler that interleaves everything.

    def give_an_order(self):
        threads = [name for name, thread in self.tree.threads.items() if not thread.is_stand_in]
        target = self.random.choice(["all", f"provider:{self.random.choice(PROVIDERS)}", *threads[:6], *threads[-2:]])
        verb = self.random.choice(ORDERS)
        # A thread that is made to wait by a new order may lose the floor, so turns are judged between orders.
        self.has_floor.clear()
        # Such as a resume below a pause, which is turned down.
        with suppress(TowerError):
            self.order(verb.format(target))

    def unblock(self):
        """Does what the swarm is rightly waiting for. False if it waits for nothing of the kind."""
        self.has_floor.clear()
        reasons = {held.order for held in self.gate.waiting.values() if held}
        if pauses := [order for order in self.gate.orders if order.kind == "pause"]:
            self.order(f"resume {pauses[0].scope}")
        elif questions := self.snapshot().questions:
            calls = dict(self.gate.tools.pending())
            ref = self.random.choice([*questions.values()]).ref
            self.approved.update([calls[ref].ticket] if ref in calls else [])
            self.take(self.gate.answer(ref, self.random.random() < 0.8, self.now))
        elif budgets := [order for order in self.gate.orders if order.kind == "budget" and order in reasons]:
            self.order(f"budget {budgets[0].scope} off")
        elif any(order is None or order.kind == "rate" or order.gap for order in reasons):
            # Otherwise no clock tick is given: a lease that only its expiry would free counts as a deadlock.
            before = dict(self.gate.waiting)
            self.wait(62)
            return self.gate.waiting != before or bool(self.snapshot().questions)
        else:
            return False
        return True

    def run(self):
        for _ in range(self.random.randint(1, 3)):
            self.launch(None, self.random.choice([None, "embodied", "named"]))
        orders_left = self.random.randint(1, 12) if self.gives_orders else 0
        while self.agents or self.late_lines:
            ready = [name for name, (_, can_go) in self.agents.items() if can_go()]
            if orders_left and self.random.random() < 0.08:
                orders_left -= 1
                self.give_an_order()
            elif self.late_lines and (not ready or self.random.random() < 0.3):
                kind, thread, fields, at = self.late_lines.pop(0)
                self.spent[thread] += kind is ev.TokensSpent
                self.tell(kind, thread, *fields, at=at)
            elif ready:
                name = self.random.choice(ready)
                agent, _ = self.agents.pop(name)
                if can_go := next(agent, None):
                    self.agents[name] = agent, can_go
            elif not self.unblock():
                self.violations.append(f"deadlock of {list(self.agents)} under {list(map(str, self.gate.orders))}")
                break
        return self
