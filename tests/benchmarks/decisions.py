"""This benchmark measures the CPU time of one change of the model while thousands of tickets wait under a throttle."""

import gc
import time
from statistics import median

from tests.support.world import World
from tower.core import events as ev
from tower.core.orders import parse
from tower.core.orders.types import DEFAULT_BUDGET
from tower.core.tickets import Ticket
from tower.host.changes import Logged, Observed, OrdersSet, Tick

SIZES = (240, 2400, 24_000)
ROUNDS = 100
LIMIT = 8


class Crowd(World):
    """A Crowd is a World in which many threads wait for a few slots."""

    def __init__(self, waiting, in_one_swarm):
        super().__init__()
        self.start("root")
        self.start("unrelated")
        self.rule(DEFAULT_BUDGET)
        self.order("budget all --spawns 100k")
        self.order(f"throttle provider:p {LIMIT}")
        for number in range(waiting + LIMIT):
            self.start(f"t{number}", "root" if in_one_swarm else None, provider="p")
            self.ask(f"t{number}", deadline=self.now + 86_400)

    def timed(self, change):
        """Returns the milliseconds of CPU time that the change took."""
        self.now += 0.01
        began = time.process_time()
        effects = self.model.apply(change, self.now)
        taken = time.process_time() - began
        self.take(effects)
        return 1000 * taken

    def ask_for_the_model(self, name):
        ticket = Ticket(name, "model", self.now, deadline=self.now + 86_400)
        return self.timed(Observed([ev.HookCalled(name, self.now)], ticket))

    def one_round(self):
        name = next(name for name in self.model.threads_in_model_step() if name != "unrelated")
        answered = len(self.answers)
        reply = [ev.TokensSpent(name, self.now + 0.01, ev.Tokens(10)), ev.RequestEnded(name, self.now + 0.01)]
        freed = self.timed(Logged(reply))
        assert len(self.answers) == answered + 1
        return {
            "a freed slot is granted": freed,
            "a ticket joins the queue": self.ask_for_the_model(name),
            "an unrelated ticket": self.ask_for_the_model("unrelated"),
            "a tick": self.timed(Tick()),
        }


def report():
    print(f"decisions: CPU time of one change under a throttle of {LIMIT}; median (worst) of {ROUNDS}")
    for in_one_swarm in (True, False):
        for waiting in SIZES:
            crowd = Crowd(waiting, in_one_swarm)
            # The daemon also keeps its long-lived objects from the cycle collector.
            gc.collect()
            gc.freeze()
            rounds = [crowd.one_round() for _ in range(ROUNDS)]
            print(f"  {waiting} tickets wait, in {'one swarm' if in_one_swarm else 'a swarm each'}")
            for change in rounds[0]:
                taken = [each[change] for each in rounds]
                print(f"    {change}: {median(taken):.3f} ms ({max(taken):.3f} ms)")
            orders = [*crowd.model.orders, parse.rule("rate all 100000")]
            print(f"    a new order, which has every ticket decided again: {crowd.timed(OrdersSet(orders)):.0f} ms")
            gc.unfreeze()
