"""This benchmark measures what `tower.sdk` costs a program: its import, one request, and thousands under a throttle."""

import json
import os
import subprocess
from contextlib import contextmanager
from statistics import median

from tests.benchmarks.measures import p95, scratch_home
from tests.support.home import until

TASKS = int(os.environ.get("BENCHMARK_TASKS", 5000))
SLOTS = 50
REQUEST_S = 0.2
REQUESTS = 1000
ROUNDS = 9

_IMPORT = "import time; began = time.perf_counter(); import tower.sdk; print(time.perf_counter() - began)"

_LATENCY = """
import asyncio, json, sys, time
from tower import sdk

def in_a_thread():
    with sdk.thread("thread"):
        for _ in range(int(sys.argv[1])):
            began = time.perf_counter()
            with sdk.request(model="glm-5", provider="zai") as request:
                granted = time.perf_counter()
                request.usage(input=100, output=10)
            yield granted - began, time.perf_counter() - began

async def in_a_task():
    async with sdk.thread("task"):
        for _ in range(int(sys.argv[1])):
            began = time.perf_counter()
            async with sdk.request(model="glm-5", provider="zai") as request:
                granted = time.perf_counter()
                request.usage(input=100, output=10)
            yield granted - began, time.perf_counter() - began

async def main():
    return [seconds async for seconds in in_a_task()]

print(json.dumps({"with": list(in_a_thread()), "async with": asyncio.run(main())}))
"""

_SWARM = f"""
import asyncio, sys, time
from tower import sdk

semaphore = asyncio.Semaphore({SLOTS})
in_flight = peak = 0

async def call_the_model():
    global in_flight, peak
    in_flight += 1
    peak = max(peak, in_flight)
    await asyncio.sleep({REQUEST_S})
    in_flight -= 1

async def bare(number):
    async with semaphore:
        await call_the_model()

async def shared(number):
    async with sdk.request(model="glm-5", provider="zai") as request:
        await call_the_model()
        request.usage(input=100, output=10)

async def own(number):
    async with sdk.thread(f"task {{number}}"):
        await shared(number)

async def main(task):
    async with sdk.thread("root"):
        began = time.perf_counter()
        await asyncio.gather(*map(task, range({TASKS})))
        print(time.perf_counter() - began, peak)

asyncio.run(main(globals()[sys.argv[1]]))
"""


def _python(home, *arguments):
    return home.run(home.program.with_name("python"), "-c", *arguments, timeout=600).stdout


@contextmanager
def throttled_home(tower):
    """The daemon runs in this session, so that it has the same share of the cores as the program."""
    with scratch_home(tower) as home:
        daemon = subprocess.Popen([tower, "daemon", "run"], env=home.env, stderr=subprocess.DEVNULL)
        try:
            until((home.state / "daemon.sock").exists, "the daemon")
            home.tower("throttle", "all", SLOTS)
            yield home
        finally:
            daemon.terminate()
            daemon.wait()


def _swarm(tower, task):
    """Returns the seconds that the tasks took, and the most requests that were in flight."""
    with throttled_home(tower) as home:
        seconds, peak = _python(home, _SWARM, task).split()
        return float(seconds), int(peak)


def _times(rounds):
    """The machine's speed varies from second to second, so the rounds are shown as their median and their range."""
    tails = sorted(map(p95, rounds))
    typical = 1000 * median(map(median, rounds))
    return f"{typical:.2f} ms, and {median(tails):.2f} ms at p95 ({tails[0]:.2f} to {tails[-1]:.2f})"


def _report_latency(home):
    # The daemon loads the price list when it reads its first request, and that is done only once.
    _python(home, _LATENCY, 1)
    until(lambda: all(thread["cost_usd"] for thread in home.ls()["threads"]), "the price list")
    rounds = [json.loads(_python(home, _LATENCY, REQUESTS)) for _ in range(ROUNDS)]
    for style in rounds[0]:
        print(f"  `{style} sdk.request()`:")
        for place, part in enumerate(("the grant", "the whole block")):
            print(f"    {part} takes {_times([[sample[place] for sample in each[style]] for each in rounds])}")


def report(tower):
    with throttled_home(tower) as home:
        print(f"sdk: the import takes {1000 * median(float(_python(home, _IMPORT)) for _ in range(9)):.0f} ms")
        _report_latency(home)
    bare, _ = _swarm(tower, "bare")
    print(f"  {TASKS} tasks under a semaphore of {SLOTS}: {bare:.2f} s")
    for task, words in (("own", "a thread each"), ("shared", "all in one thread")):
        seconds, peak = _swarm(tower, task)
        print(f"  under a throttle, {words}: {seconds:.2f} s, {seconds / bare:.3f}x, at most {peak} in flight")
