"""No deadlock, no exceeded limit and no leaked lease, whatever the mix of orders."""

import pytest

from tests.support.simulation import Simulation


@pytest.mark.parametrize("seeds", [range(start, start + 100) for start in range(0, 300, 100)], ids=str)
def test_no_deadlock_no_exceeded_limit_and_no_leaked_lease(seeds):
    for seed in seeds:
        run = Simulation(seed).run()
        assert run.violations == [], f"seed {seed}"
        assert run.gate.waiting == {}, f"seed {seed}"
        assert run.gate.spawns.expected == {}, f"seed {seed}"
        assert run.gate.leases.activities == {}, f"seed {seed}"
        assert not any(run.gate.leases.floors.values()), f"seed {seed}"


def test_the_same_checks_catch_agents_that_ignore_the_gate():
    found = " ".join(violation for seed in range(80) for violation in Simulation(seed, obeys=False).run().violations)
    for kind in ("throttle", "serialize", "rate", "waves", "tools", "budget"):
        assert f"exceeded {kind}" in found
    assert "unapproved" in found
    assert "overwrote" in found
    assert "cut in" in found
    assert "though stopped" in found


def test_without_orders_nothing_is_held_back():
    assert max(Simulation(seed, orders=False).run().peak for seed in range(20)) > 4
