"""Simulates random swarms and an operator.

The agents are as awkward as real ones. They start tools while a reply streams, log late, skip their end hooks, and
spawn in all the ways that runtimes do. Each is a generator that yields the condition on which it can go on.
"""

import random
from contextlib import suppress
from itertools import count

from tests.support.simulation.referee import Referee
from tests.support.world import World
from tower.core import events as ev
from tower.core.errors import TowerError
from tower.core.orders.types import Budget, Pause, Rate, ToolLimit, Waves, of_kind
from tower.core.tickets import Granted
from tower.host import changes

PROVIDERS = ["north", "south"]
CLASSES = ["read", "shared"]
ORDERS = [
    "throttle {} 1", "throttle {} 2", "throttle {} 3", "throttle {} auto", "throttle {} off", "serialize {}",
    "serialize {}", "serialize {} off", "pause {}", "resume {}", "kill {}", "rate {} 5", "rate {} off", "waves {} 1",
    "waves {} 2", "waves {} 2 --gap 20s", "waves {} 3 --confirm", "waves {} off", "tools {} shared 1",
    "tools {} read 2", "tools {} shared ask", "tools {} shared off", "budget {} --tokens 8", "budget {} --spawns 3",
    "budget {} --depth 1", "budget {} --tool-calls 6", "budget {} off", "guard {} protect",
]  # fmt: skip


def at_once():
    return True


class Simulation(World):
    """A Simulation is a World in which agents and an operator act in a seeded, random order."""

    def __init__(self, seed, orders=True, obeys=True):
        super().__init__()
        self.random = random.Random(seed)
        self.gives_orders = orders
        self.obeys = obeys
        self.referee = Referee()
        self.violations = self.referee.violations
        self.clock_error = 0.0
        self.names = (f"t{number}." for number in count())
        self.threads_left = 25
        self.agents = {}
        self.late_lines = []
        self.tickets = {}
        """This holds the latest ticket of each agent."""

    @property
    def true_time(self):
        return self.now - self.clock_error

    def publish(self, given):
        self.referee.set_orders(given, self.true_time)
        super().publish(given)

    def take(self, effects):
        self.referee.note_kills()
        super().take(effects)
        # To wait for a person, a budget or a wave is to give up the serial lock.
        for holder in list(self.referee.lock_holders.values()):
            for obstacle in self.obstacles_of(holder):
                is_approval = isinstance(obstacle.order, ToolLimit) and obstacle.why
                if is_approval or isinstance(obstacle.order, Budget | Waves):
                    self.referee.step_aside(holder)
        for effect in effects:
            if isinstance(effect, Granted):
                self.take_step(effect.ticket)

    def take_step(self, ticket):
        self.referee.check_step(ticket, self.true_time, self.gate.pacing.limit)

    def obstacles_of(self, *threads):
        return [waiter.obstacle for name in threads for waiter in self.gate.queue.of_thread(name)]

    # The agents

    def ask_for(self, agent, thread, step, **options):
        self.tickets[agent] = ticket = self.ask(thread, step, **options)
        return ticket

    def is_answered(self, agent):
        return self.tickets[agent] in self.answers

    def permitted(self, agent, thread, step, **options):
        ticket = self.ask_for(agent, thread, step, **options)
        if not self.obeys and ticket not in self.answers:
            self.apply(changes.HookGone(ticket))
            self.take_step(ticket)
            return True
        yield lambda: self.is_answered(agent)
        return self.granted(self.tickets[agent])

    def log_late(self, kind, thread, *fields):
        self.now += 0.01
        self.late_lines.append((kind, thread, fields, self.now))

    def read_late_line(self):
        kind, thread, fields, at = self.late_lines.pop(0)
        if kind is ev.TokensSpent:
            self.referee.spent[thread] += 1
        self.tell(kind, thread, *fields, at=at)

    def launch(self, parent, spawn_style):
        """`spawn_style` is "stand_in" or "named", by how a child relates to its spawn call, or None if it has none."""
        name = next(self.names)
        provider = self.referee.providers[parent] if parent and spawn_style else self.random.choice(PROVIDERS)
        self.referee.add_thread(name, parent, provider, self.true_time)
        self.threads_left -= 1
        self.agents[name] = self.live(name, parent, spawn_style), at_once
        return name

    def be_born(self, name, parent, spawn_style):
        provider = self.referee.providers[name]
        if not (parent and spawn_style):
            self.start(name, parent, provider=provider)
            return True
        call = f"call {name}"
        self.referee.add_thread(call, parent, provider, self.true_time)
        self.referee.announced.add(name)
        self.tell(ev.SpawnRequested, call, parent, name, "")
        if not (yield from self.permitted(name, call, "spawn", call=call, replaces_stand_in=spawn_style == "stand_in")):
            self.tell(ev.ToolEnded, parent, call)
            return False
        if spawn_style == "named":
            self.start(name, parent, provider=provider)
            return True
        # With no order standing, spawns are not kept apart, so the runtime's own file has to name the call.
        self.tell(ev.ThreadDescribed, name, "sim", parent, provider=provider)
        self.replace_stand_in(call, name)
        self.tell(ev.TurnStarted, name)
        return True

    def replace_stand_in(self, call, name):
        self.now += 0.01
        replaced = ev.StandInReplaced(name, self.now, call)
        self.apply(changes.Observed([replaced, ev.SpawnStarted(name, self.now, "")]))

    def live(self, name, parent, spawn_style):
        if not (yield from self.be_born(name, parent, spawn_style)):
            self.referee.end(name)
            return
        yield from self.work(name, spawn_style)
        self.referee.end(name)
        # Errors and kills skip the end hook, so only the log or the dead process tells.
        match self.random.randrange(3):
            case 0:
                self.tell(ev.TurnYielded, name)
                self.log_late(ev.TurnEnded, name, "done")
            case 1:
                self.log_late(ev.TurnEnded, name, "failed")
            case 2:
                self.tell(ev.ProcessLost, name)

    def work(self, name, spawn_style):
        for number in range(self.random.randint(1, 4)):
            if not (yield from self.permitted(name, name, "model")):
                return
            yield at_once
            if self.random.random() < 0.05 or not (yield from self.call_a_tool(name, f"{name}{number}", spawn_style)):
                return

    def call_a_tool(self, name, call, spawn_style):
        """The tool is asked for while the reply still streams. Returns False if it was refused."""
        spawns = self.threads_left > 0 and self.random.random() < 0.45
        ticket = None
        if not spawns:
            files = (("/file", self.random.choice(["read", "edit", "replace"])),)
            ticket = self.ask_for(name, name, "tool", call=call, tool_class=self.random.choice(CLASSES), files=files)
        elif not spawn_style:
            ticket = self.ask_for(name, name, "wait", call=call)
        if ticket and not self.obeys and ticket not in self.answers:
            self.take_step(ticket)
        yield at_once
        self.end_reply(name, call, ticket and ticket.tool_class)
        if spawns:
            self.referee.step_aside(name)
        if ticket and self.obeys:
            yield lambda: self.is_answered(name)
            if not self.granted(self.tickets[name]):
                return False
        if spawns:
            children = {self.launch(name, spawn_style) for _ in range(self.random.randint(1, 4))}
            yield lambda: children <= self.referee.ended
        elif self.random.random() < 0.15:
            yield from self.ask_a_person(name)
        yield at_once
        self.end_call(name, call)
        return True

    def end_reply(self, name, call, tool_class):
        self.referee.in_request.discard(name)
        if self.random.random() < 0.1:
            self.tell(ev.RequestRetried, name, "429", "rate_limit")
        self.log_late(ev.TokensSpent, name, ev.Tokens(1))
        self.log_late(ev.RequestEnded, name)

    def ask_a_person(self, name):
        self.referee.step_aside(name)
        self.referee.running.pop(name, None)
        self.tell(ev.QuestionAsked, name, "may I?")
        yield at_once
        self.tell(ev.QuestionAnswered, name)

    def end_call(self, name, call):
        self.referee.running.pop(name, None)
        if self.random.random() < 0.8:
            self.tell(ev.ToolEnded, name, call)

    # The operator, and the scheduler that interleaves everything

    def give_an_order(self):
        threads = [name for name, thread in self.tree.threads.items() if not thread.is_stand_in]
        target = self.random.choice(["all", f"provider:{self.random.choice(PROVIDERS)}", *threads[:6], *threads[-2:]])
        # A thread that is made to wait by a new order may lose its lock, so turns are judged between orders.
        self.referee.lock_holders.clear()
        # Some orders are turned down, such as a resume below a pause.
        with suppress(TowerError):
            self.order(self.random.choice(ORDERS).format(target))

    def unblock(self):
        """Does what the swarm is rightly waiting for. Returns False if it waits for nothing of the kind."""
        self.referee.lock_holders.clear()
        obstacles = self.obstacles_of(*self.gate.queue.threads())
        reasons = {obstacle.order for obstacle in obstacles}
        if pauses := of_kind(self.given, Pause):
            self.order(f"resume {pauses[0].scope}")
        elif questions := self.snapshot().questions:
            self.answer(self.random.choice([*questions.values()]))
        elif budgets := [order for order in of_kind(self.given, Budget) if order in reasons]:
            self.order(f"budget {budgets[0].scope} off")
        elif any(map(waits_for_time, reasons)):
            # In any other case the clock stands still, so a lease that only its expiry would free counts as a deadlock.
            self.wait(62)
            return self.obstacles_of(*self.gate.queue.threads()) != obstacles or bool(self.snapshot().questions)
        else:
            return False
        return True

    def answer(self, question):
        if question.ref.startswith("call"):
            self.referee.approved.add(self.tickets[question.thread])
        self.apply(changes.Answered(question.ref, self.random.random() < 0.8))

    def check_that_no_ticket_was_overlooked(self):
        """The gate decides only the tickets that a change can affect. To decide them all must grant no more."""
        # Time has passed since the last change, and that alone can end a wait.
        self.apply(changes.Logged([]))
        granted = sum(map(self.granted, self.answers))
        self.gate.queue.wake_all()
        self.apply(changes.Logged([]))
        if sum(map(self.granted, self.answers)) > granted:
            self.violations.append(f"a ticket that could go was left waiting under {list(map(str, self.given))}")

    def is_running(self):
        return bool(self.agents or self.late_lines)

    def take_a_turn(self):
        """Returns False if nothing can happen any more."""
        ready = [name for name, (_, can_go) in self.agents.items() if can_go()]
        if self.late_lines and (not ready or self.random.random() < 0.3):
            self.read_late_line()
        elif ready:
            name = self.random.choice(ready)
            agent, _ = self.agents.pop(name)
            if can_go := next(agent, None):
                self.agents[name] = agent, can_go
        else:
            return self.unblock()
        return True

    def run(self):
        for _ in range(self.random.randint(1, 3)):
            self.launch(None, self.random.choice([None, "stand_in", "named"]))
        orders_left = self.random.randint(1, 12) if self.gives_orders else 0
        while self.is_running():
            if orders_left and self.random.random() < 0.08:
                orders_left -= 1
                self.give_an_order()
            elif not self.take_a_turn():
                self.violations.append(f"deadlock of {list(self.agents)} under {list(map(str, self.given))}")
                break
            if self.gate.queue and self.random.random() < 0.2:
                self.check_that_no_ticket_was_overlooked()
        return self


def waits_for_time(order):
    return order is None or isinstance(order, Rate) or (isinstance(order, Waves) and order.gap > 0)
