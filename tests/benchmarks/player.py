"""`python -m tests.benchmarks.player KIND ROOT` plays live Codex threads below a root, until it is killed.

idle  one thread that writes nothing
hot   the fastest child on record: 1,770 records and 2.3 MiB a second
busy  200 threads that take 100 steps a second between them, of which five end and are replaced each second
"""

import random
import sys
import time
from itertools import count
from pathlib import Path

from tests.benchmarks import runaway

_TICK_S = 0.01


def _begin(name, root):
    lock = Path.home() / f".codex/thread-writer-locks/{name}.lock"
    lock.parent.mkdir(exist_ok=True)
    held, log = lock.open("w"), runaway.path_of(Path.home(), name).open("a")
    log.writelines(runaway.opening(time.time(), name, root, root))
    log.writelines(runaway.step(time.time(), name, 0, random.Random(1))[1])
    log.flush()
    return name, log, held


def main(kind, root):
    rng = random.Random(1)
    steps = count(1)
    names = (f"{kind}{number or ''}" for number in count())
    threads = [_begin(next(names), root) for _ in range(200 if kind == "busy" else 1)]
    rate = {"idle": 0, "hot": 1770 / 5, "busy": 100}[kind]
    began = time.monotonic()
    taken = 0
    while True:
        time.sleep(_TICK_S if rate else 60)
        while taken < rate * (time.monotonic() - began):
            taken += 1
            index = rng.randrange(len(threads))
            name, log, held = threads[index]
            log.writelines(runaway.step(time.time(), name, next(steps), rng, longest=11_500)[1])
            log.flush()
            if kind == "busy" and taken % 20 == 0:
                with log, held:
                    log.write(runaway.ending(time.time()))
                threads[index] = _begin(next(names), root)


if __name__ == "__main__":
    main(*sys.argv[1:])
