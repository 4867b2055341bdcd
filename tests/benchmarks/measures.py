"""The benchmarks share these ways to measure time, memory and CPU."""

import subprocess
import sys
import time
from contextlib import contextmanager
from statistics import quantiles

from tests.support.home import TOWER, Home

# A child counts the memory that it had before its exec, so it is started from a small process.
_TIMER = """
import os, sys, time
began = time.perf_counter()
pid = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ)
_, status, usage = os.wait4(pid, 0)
print(time.perf_counter() - began, usage.ru_maxrss, status, file=sys.stderr)
"""


@contextmanager
def scratch_home(tower=TOWER):
    home = Home(program=tower)
    try:
        yield home
    finally:
        home.close()


def timed(home, *command):
    """Runs a command, and returns its seconds, the MiB of its largest process, and what it printed."""
    with (home.top / "printed").open("w+") as printed:
        words = [sys.executable, "-IS", "-c", _TIMER, *map(str, command)]
        done = subprocess.run(words, env=home.env, stdout=printed, stderr=subprocess.PIPE, text=True)
        seconds, peak, status = map(float, done.stderr.split()[-3:])
        assert status == 0, done.stderr
        printed.seek(0)
        return seconds, peak / (1 << (20 if sys.platform == "darwin" else 10)), printed.read()


def p95(seconds):
    """Returns the 95th percentile, in milliseconds."""
    return 1000 * quantiles(seconds, n=20, method="inclusive")[18]


def share_of_a_core(processes, seconds):
    """Watches the processes for that long, and returns the share of one core that each used."""

    def spent():
        return [sum(process.cpu_times()[:2]) for process in processes]

    before, began = spent(), time.monotonic()
    time.sleep(seconds)
    return [(now - then) / (time.monotonic() - began) for now, then in zip(spent(), before, strict=True)]


def until_quiet(process):
    while share_of_a_core([process], 3)[0] > 0.1:
        pass
