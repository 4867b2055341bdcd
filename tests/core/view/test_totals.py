"""A tree on screen that has followed many views is the same as one made from the last."""

import random

import pytest

from tests.support.seeds import batches
from tests.support.simulation import Simulation
from tower.core.alerts.runaway import Thresholds
from tower.core.view.totals import Outline
from tower.core.view.types import Overview
from tower.ui.tree.fold_sort import SORTS, Arrangement


def picture(lines):
    def sums(branch):
        figures = [round(figure, 6) for figure in branch.figures]
        worst = branch.worst_below and branch.worst_below.row.id
        return figures, +branch.states, branch.files, branch.conflicts, branch.conflicts_below, worst

    return [(line.key, line.guide, line.folded, line.title, sums(line.sums)) for line in lines]


class Drawn(Simulation):
    def __init__(self, seed):
        self.operator, self.outline, self.arrangement = random.Random(seed), None, Arrangement()
        self.keys, self.followed = [], 0
        super().__init__(seed)

    def take(self, effects):
        super().take(effects)
        if self.operator.random() < 0.2:
            self.compare(self.builder.quick_view(self.snapshot(), 0, Overview(), Thresholds()))

    def compare(self, view):
        rng, arrangement = self.operator, self.arrangement
        if self.outline and (changes := self.outline.follow(view)) is not None:
            arrangement.changed(changes, self.outline)
            self.followed += 1
        else:
            self.outline = Outline(view)
        if self.keys and rng.random() < 0.2:
            arrangement.folds[rng.choice(self.keys)] = rng.random() < 0.4
        if rng.random() < 0.05:
            arrangement.query, arrangement.sort = rng.choice(["", "", "running"]), rng.choice([*SORTS][::4])
        cursor, fresh = rng.choice([None, *view.rows]), Arrangement()
        fresh.folds, fresh.query, fresh.sort = dict(arrangement.folds), arrangement.query, arrangement.sort
        anew, lines = Outline(view), arrangement.lines(self.outline, 6, cursor)
        assert picture(lines) == picture(fresh.lines(anew, 6, cursor))
        self.keys = [line.key for line in lines]
        assert list(map(lines.find, self.keys)) == list(range(len(lines)))


@pytest.mark.slow
@pytest.mark.parametrize("seeds", batches(20), ids=str)
def test_on_random_swarms_under_random_orders(seeds):
    assert sum(Drawn(seed).run().followed for seed in seeds) > 500
