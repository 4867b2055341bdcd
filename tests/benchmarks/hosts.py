"""This benchmark measures what twenty hosts, each behind its own OpenSSH server, cost the screen that shows them."""

import random
import time
from contextlib import ExitStack

from tests.benchmarks import runaway
from tests.support.home import Home, until
from tests.support.sshd import Sshd
from tests.support.tmux import Pane

HOSTS = 20
THREADS = 10
DURATION_S = 30


def _watch(laptop, boxes, work):
    (screen,) = (process for process in laptop.processes() if "--host" in process.cmdline()[2:3])
    spent = sum(screen.cpu_times()[:2])
    sent = [box.forwarder.bytes for box in boxes]
    began = time.monotonic()
    for second in range(DURATION_S):
        work(second)
        time.sleep(1)
    taken = time.monotonic() - began
    most = max(box.forwarder.bytes - before for box, before in zip(boxes, sent, strict=True)) / taken
    share = (sum(screen.cpu_times()[:2]) - spent) / taken
    return f"{share:.1%} of a core, {screen.memory_info().rss >> 20} MiB, at most {most:.0f} B/s for a host"


def report(tower):
    with ExitStack() as stack:
        homes = [Home(program=tower) for _ in range(HOSTS + 1)]
        for home in homes:
            stack.callback(home.close)
        laptop = homes.pop()
        rng = random.Random(1)
        boxes = [Sshd(f"box{number}", laptop, home).trusted() for number, home in enumerate(homes)]
        roots = [runaway.write(home.path, THREADS - 1, 5, ago=600).root for home in homes]
        for home in homes:
            home.daemon()
        pane = Pane(laptop, "tower", ["tower", *(word for box in boxes for word in ("--host", box.name))])
        until(lambda: f"{HOSTS * THREADS} done" in pane.screen() and "stale" not in pane.screen(), pane.screen, 300)

        def spend(second):
            for home, root in zip(homes, roots, strict=True):
                with runaway.path_of(home.path, root).open("a") as log:
                    log.writelines(runaway.step(time.time(), root, 100 + second, rng)[1])

        print(f"hosts: {HOSTS} with {THREADS} threads each; the screen's process, and SSH traffic both ways")
        print(f"  idle: {_watch(laptop, boxes, lambda second: None)}")
        print(f"  a model request a second on each: {_watch(laptop, boxes, spend)}")
