"""A log's requests are summed by quarter of an hour, in whatever order their times come."""

import pytest

from tower.config import Price
from tower.core.recent_spend import PERIOD_S
from tower.ingest.spend import RequestColumns, by_period

TIMES = [10, 20, PERIOD_S, 5, 2 * PERIOD_S + 1]
INPUT = [1, 2, 4, 8, 16]


@pytest.mark.parametrize("pricing", [{"costs": INPUT}, {"price": Price(1e6, 0, 0, 0, 0)}])
def test_a_request_that_is_logged_after_a_step_of_the_clock_counts_in_its_own_period(pricing):
    none = [0] * len(TIMES)

    sums = by_period([RequestColumns("root", "model", TIMES, INPUT, none, none, none, **pricing)])

    assert [(each.first_at, each.last_at, each.tokens.total, each.cost) for each in sums] == [
        (5, 20, 11, 11),
        (PERIOD_S, PERIOD_S, 4, 4),
        (2 * PERIOD_S + 1, 2 * PERIOD_S + 1, 16, 16),
    ]
