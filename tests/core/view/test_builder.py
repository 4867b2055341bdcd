"""A view that is derived from the one before is the same as one made from nothing."""

import pytest
from msgspec.structs import replace

from tests.support.seeds import batches
from tests.support.simulation import FaultySimulation
from tower.core.alerts.runaway import Thresholds
from tower.core.view.builder import ViewBuilder
from tower.core.view.types import Overview
from tower.host.status import StatusTracker


class Compared(FaultySimulation):
    """A Compared simulation checks now and then that its derived view equals one made from nothing."""

    looks = 0

    def take(self, effects):
        super().take(effects)
        self.looks += 1
        if self.looks % 7 in (0, 3):
            self.compare()
        elif self.looks % 7 == 4:
            self.builder.advance(self.snapshot(), Thresholds(), most=1)
        elif self.looks % 7 != 1:
            self.model.prepare_snapshot(self.surroundings(), self.now, most=2)

    def compare(self):
        tracker = StatusTracker(self.tree, self.gate)
        snapshot = tracker.snapshot(self.surroundings(), self.now)
        fresh = ViewBuilder(tracker.changes.cursor()).view(snapshot, 0, Overview(), Thresholds())
        derived = self.builder.quick_view(self.snapshot(), 0, Overview(), Thresholds())
        assert without_rates(derived) == without_rates(fresh)
        assert in_any_order(derived.overview) == in_any_order(fresh.overview)
        assert self.view().rows == fresh.rows


def without_rates(view):
    return {name: replace(row, burn=()) for name, row in view.rows.items()}


def in_any_order(overview):
    alerts = sorted((alert.kind, alert.thread, alert.message) for alert in overview.alerts if alert.kind != "loop")
    return alerts, set(overview.budgets), overview.orders, overview.conflicts


@pytest.mark.slow
@pytest.mark.parametrize("seeds", batches(15), ids=str)
def test_on_random_swarms_under_random_orders(seeds):
    for seed in seeds:
        assert Compared(seed).run().looks > 0
