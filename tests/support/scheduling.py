"""This pytest plugin decides how many worker processes run the tests, and in which order they take them."""

import gc
import os
import sys
from pathlib import Path

import psutil
import pytest

# Each worker imports and collects everything, so beyond this number another costs more than it saves.
MAX_WORKERS = 12
GC_THRESHOLD_OBJECTS = 50_000


@pytest.hookimpl(tryfirst=True)
def pytest_xdist_auto_num_workers(config):
    """Returns the number that `-n auto` stands for. An explicit `-n` never comes here."""
    if "PYTEST_XDIST_AUTO_NUM_WORKERS" in os.environ:
        return None
    if _needs_one_process(config):
        return 0
    # An ordinary test waits for about half of its time. A live one keeps a core busy, and its agent has deadlines.
    cores = _usable_cores()
    workers = cores + 1 if _selects_live_tests(config) else 2 * cores + 1
    return min(workers, MAX_WORKERS)


def _needs_one_process(config):
    """A few named tests end before workers would have started, and some options do not work in a worker."""
    option = config.option
    names_tests = any(Path(argument.partition("::")[0]).suffix == ".py" for argument in config.args)
    reruns_failures = config.getoption("lf", False) or config.getoption("stepwise", False)
    return names_tests or reruns_failures or option.keyword or option.capture == "no" or option.update_snapshots


def _selects_live_tests(config):
    return "live" in config.option.markexpr.replace("not live", "")


def _usable_cores():
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return psutil.cpu_count() or 1


def pytest_configure(config):
    # Without cached bytecode every worker would compile Textual and the tests again, on every run.
    sys.dont_write_bytecode = False
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if hasattr(config, "workerinput"):
        # Nobody sees a worker's summary, and the snapshot plugin takes seconds to write its part.
        config.option.no_summary = True


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "homes" not in item.fixturenames:
            item.add_marker("in_process")
    # Short tests come last, so that no core stands idle while one long test finishes.
    if hasattr(config, "workerinput"):
        items.sort(key=_duration_rank)


def pytest_collection_finish():
    # The modules and the collected tests live to the end, so the cycle collector need not search them again.
    gc.freeze()
    gc.set_threshold(GC_THRESHOLD_OBJECTS)
    # Tower thaws all that is frozen before each reading in bulk, which would have them searched hundreds of times.
    gc.unfreeze = lambda: None


def _duration_rank(item):
    if item.get_closest_marker("slow"):
        return 0
    return 2 if item.get_closest_marker("in_process") else 1
