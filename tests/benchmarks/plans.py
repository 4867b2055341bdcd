"""This benchmark compares an eager plan of tasks of uneven length with an ideal list scheduler."""

import heapq
import random

from tests.benchmarks.measures import scratch_home, timed
from tests.support.plans import tables

TASKS = 40
SLOTS = 4
SEED = 1


def _tasks():
    """Returns the seconds of each task, and the earlier tasks that it needs."""
    dice = random.Random(SEED)
    needs = (dice.sample(range(number), 1) if number > SLOTS and dice.random() < 0.3 else [] for number in range(TASKS))
    return [(round(min(1 + dice.expovariate(1 / 4), 20), 1), needed) for needed in needs]


def _ideal_seconds(tasks):
    """Starts the first task that is ready whenever a slot is free, and takes no time for anything else."""
    now, done, running, waiting = 0.0, set(), [], list(range(len(tasks)))
    while waiting or running:
        ready = [number for number in waiting if done.issuperset(tasks[number][1])]
        for number in ready[: SLOTS - len(running)]:
            waiting.remove(number)
            heapq.heappush(running, (now + tasks[number][0], number))
        now, number = heapq.heappop(running)
        done.add(number)
    return now


def _run(tower, tasks, slots):
    with scratch_home(tower) as home:
        home.git("init", "-q")
        home.git("commit", "-qm", "start", "--allow-empty")
        home.tower("daemon", "start")
        listed = (
            {"name": f"t{number}", "command": f"sleep {seconds}; touch t{number}", "needs": [f"t{n}" for n in needs]}
            for number, (seconds, needs) in enumerate(tasks)
        )
        path = home.write("plan.toml", f'schedule = "eager"\nwave_size = {slots}\n{tables(listed)}')
        return timed(home, home.program, "run", path, "--in", home.project)[0]


def report(tower):
    tasks = _tasks()
    ideal, taken = _ideal_seconds(tasks), _run(tower, tasks, SLOTS)
    print(f"plans: {TASKS} tasks in {SLOTS} slots take {taken:.1f} s, {taken / ideal:.2f}x an ideal {ideal:.1f} s")
    chain = [(0, [number - 1] if number else []) for number in range(TASKS)]
    print(f"  tower's own time for each task of a chain: {_run(tower, chain, 1) / TASKS:.2f} s")
