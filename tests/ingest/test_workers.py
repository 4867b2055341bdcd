"""The workers that read a large swarm for `tower ls` may fail or be orphaned without harm."""

import json
import signal
import subprocess
import sys

import pytest

from tests.benchmarks import runaway
from tests.support.home import until
from tower.ingest import workers

LISTING = """
import os, pathlib, signal, sys, time
from tower.cli.main import main
from tower.ingest import log_indexer, workers

index_logs, workers.PARALLEL_THRESHOLD_BYTES, parent = log_indexer.index_logs, 1, os.getpid()

def faulty(jobs):
    if os.getpid() != parent:
        pathlib.Path(f"worker-{os.getpid()}").touch()
        if any(ROOT in job.log.path.name for job in jobs):
            FAULT
    return index_logs(jobs)

log_indexer.index_logs = faulty
sys.argv[1:] = ["ls", "--all", "--json"]
main()
"""


@pytest.fixture
def swarm(home):
    return runaway.write(home.path, children=8, steps=3)


def listing(swarm, fault):
    return sys.executable, "-c", LISTING.replace("ROOT", repr(swarm.root)).replace("FAULT", fault)


@pytest.mark.parametrize(
    ("fault", "warning"),
    [
        ("pass", None),
        ("os.kill(os.getpid(), signal.SIGKILL)", "a worker process failed"),
        ("os._exit(0)", "a worker process failed"),
        ("raise ZeroDivisionError", "a worker process failed"),
    ],
)
def test_a_worker_that_fails_is_reported_and_costs_no_data(home, swarm, fault, warning):
    done = home.run(*listing(swarm, fault))
    assert list(home.project.glob("worker-*"))
    assert sum(sum(thread["tokens"].values()) for thread in json.loads(done.stdout)["threads"]) == swarm.tokens
    assert [warning in line for line in done.stderr.splitlines()] == ([True] if warning else []), done.stderr
    assert home.processes() == []


@pytest.mark.parametrize("cause", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT], ids=lambda cause: cause.name)
def test_no_worker_outlives_its_parent(home, swarm, cause):
    parent = home.start(*listing(swarm, "pathlib.Path('stuck').touch(); time.sleep(600)"), stderr=subprocess.PIPE)
    until((home.project / "stuck").exists)
    parent.send_signal(cause)
    until(lambda: not home.processes(), home.processes)
    assert parent.stderr.read() == b""


def test_the_largest_jobs_come_first_and_the_others_keep_their_order():
    sizes = [1] * 200 + [50] + [1] * 200 + [90]
    done = [job for job, _ in workers.run(str, range(len(sizes)), sizes)]
    assert done == [401, 200, *range(200), *range(201, 401)]
