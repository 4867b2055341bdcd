"""Whatever the mix of orders and faults, nothing deadlocks, no limit is passed, and no slot outlives its owner."""

from collections import Counter

import pytest

from tests.support.seeds import batches
from tests.support.simulation import FaultySimulation, Simulation
from tests.support.simulation.faults import FAULTS
from tower.core.gate.clock import SteadyClock
from tower.core.gate.leases import Leases
from tower.core.gate.queue import WaitQueue


def assert_clean(run, seed):
    assert run.violations == [], f"seed {seed}"
    assert len(run.gate.queue) == 0, f"seed {seed}"
    assert run.gate.spawns.expected == {}, f"seed {seed}"
    assert run.gate.leases.by_thread == {}, f"seed {seed}"
    assert not any(run.gate.leases.locks.values()), f"seed {seed}"


@pytest.mark.slow
@pytest.mark.parametrize("seeds", batches(100), ids=str)
def test_no_deadlock_no_exceeded_limit_and_no_leaked_lease(seeds):
    for seed in seeds:
        assert_clean(Simulation(seed).run(), seed)


@pytest.mark.slow
@pytest.mark.parametrize("seeds", batches(100), ids=str)
def test_the_same_holds_through_deaths_aborts_late_logs_clock_steps_and_restarts(seeds):
    happened = Counter()
    for seed in seeds:
        run = FaultySimulation(seed).run()
        assert_clean(run, seed)
        happened += run.happened
    assert min(happened[fault] for fault in FAULTS) > 20


def unreported(runs, wanted):
    """Returns those of the wanted words that no run has reported. It stops as soon as each has been seen."""
    missing = set(wanted)
    for run in runs:
        missing = {words for words in missing if not any(words in violation for violation in run.violations)}
        if not missing:
            break
    return missing


def test_the_checks_catch_agents_that_ignore_the_gate():
    limits = [f"exceeded {kind}" for kind in ("throttle", "serialize", "rate", "waves", "tools", "budget")]
    runs = (Simulation(seed, obeys=False).run() for seed in range(80))
    assert unreported(runs, [*limits, "unapproved", "overwrote", "cut in", "though stopped"]) == set()


@pytest.mark.parametrize(
    ("part", "method", "fault", "violation"),
    [
        (SteadyClock, "step", "clock step", "deadlock"),
        (Leases, "expire", "blocked prompt", "s after its end"),
        (Leases, "give_back", "lost answer", "never went out"),
        (Leases, "assume_model_step", "restart", "exceeded throttle"),
        (Leases, "assume_call", "restart", "exceeded tools"),
        (Leases, "release", "death", "known to be gone"),
        (WaitQueue, "wake", "log stall", "left waiting"),
    ],
)
def test_the_checks_catch_a_gate_that_lacks_one_defence(monkeypatch, part, method, fault, violation):
    monkeypatch.setattr(part, method, lambda *arguments: None)
    runs = (FaultySimulation(seed, faults=[fault]).run() for seed in range(300))
    assert unreported(runs, [violation]) == set()


def test_without_orders_nothing_is_held_back():
    assert any(Simulation(seed, orders=False).run().referee.peak > 4 for seed in range(20))
