"""This benchmark runs the real gate on a simulated clock, while a provider's limit drops from 8 to 3 and returns."""

import heapq
import random
from functools import cache
from itertools import count
from statistics import median
from typing import NamedTuple

from tests.support.world import World
from tower.core import events as ev

CHILDREN = 75
LIMITS = ((0, 8), (300, 3), (1000, 8))
"""Each pair says from which second on the provider serves how many requests at once."""
RETRIES = 5
"""After this many retries the child fails, as it does on Codex, OpenCode and dsh."""
SEEDS = range(10)


class Outcome(NamedTuple):
    """An Outcome is the result of one run: its length, the children that finished, and the share of 429s."""

    seconds: float
    finished: int
    rejected: float


class Provider(World):
    """A Provider is a simulated swarm together with a model server that rejects requests beyond its limit."""

    def __init__(self, seed, policy):
        super().__init__(now=1.0)
        self._queue, self._serial, self._parked = [], count(), {}
        self.capacity = self.serving = self.requests = self.rejections = self.finished = 0
        self.ended_at = 0.0
        self.start("root")
        if policy not in ("none", "informed"):
            self.order(f"throttle all {policy}")
        self._schedule(self.now, self._limits(policy == "informed"))
        for number in range(CHILDREN):
            self.start(name := f"child{number}", "root")
            self._schedule(self.now, self._child(name, random.Random(f"{seed} {number}")))

    def _limits(self, informs):
        for since, limit in LIMITS:
            yield max(0.0, since - self.now)
            self.capacity = limit
            if informs:
                self.order(f"throttle all {limit}")

    def _child(self, name, dice):
        steps = [(dice.uniform(4, 20), dice.expovariate(1 / 3)) for _ in range(dice.randint(6, 14))]
        for reply, tool in steps:
            for attempt in range(RETRIES + 1):
                yield self.ask(name)
                self.requests += 1
                if self.serving < self.capacity:
                    break
                self.rejections += 1
                yield 0.3
                self.tell(ev.RequestRetried, name, "429 Too Many Requests", "rate_limit")
                self.tell(ev.RequestReturned, name)
                yield 2.0**attempt
            else:
                self.tell(ev.TurnEnded, name, "failed")
                return
            self.serving += 1
            yield reply
            self.serving -= 1
            self.reply(name)
            yield tool
        self.tell(ev.TurnEnded, name, "done")
        self.finished, self.ended_at = self.finished + 1, self.now

    def _schedule(self, at, actor):
        heapq.heappush(self._queue, (at, next(self._serial), actor))

    def run(self):
        """Each actor yields a time to let pass, or a ticket to wait for."""
        while self._queue:
            at, _, actor = heapq.heappop(self._queue)
            self.now = max(self.now, at)
            if isinstance(wanted := next(actor, None), float):
                self._schedule(self.now + wanted, actor)
            elif wanted:
                self._parked[wanted] = actor
            for ticket in [ticket for ticket in self._parked if ticket in self.answers]:
                self._schedule(self.now, self._parked.pop(ticket))
        return Outcome(self.ended_at, self.finished, self.rejections / self.requests)


@cache
def _informed(seed):
    return Provider(seed, "informed").run().seconds


def compare(seed, policy="auto"):
    """Returns the outcome, and its time as a ratio to that of a scheduler that is told each limit as it comes."""
    outcome = Provider(seed, policy).run()
    return outcome, outcome.seconds / _informed(seed)


def report():
    print(f"throttle auto: {CHILDREN} children, {len(SEEDS)} seeds; median (worst)")
    for policy in ("auto", "3", "8", "none"):
        outcomes, ratios = zip(*(compare(seed, policy) for seed in SEEDS), strict=True)
        finished, rejected = [each.finished for each in outcomes], [each.rejected for each in outcomes]
        print(
            f"  throttle {policy:<4}  finished {median(finished):.0f} ({min(finished)})"
            f"  time {median(ratios):.2f}x ({max(ratios):.2f}x)  rejected {median(rejected):.1%} ({max(rejected):.1%})"
        )
