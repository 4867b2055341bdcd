"""Quantities mean what they say, as people type them."""

import pytest

from tower.core import units
from tower.core.errors import TowerError
from tower.core.orders.parse import parse


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("10 min", 600), ("7 days", 604_800), ("1 Hour and 30 minutes", 5400), ("1h30m", 5400), ("2w", 1_209_600)],
)
def test_durations(text, seconds):
    assert units.duration(text) == seconds


@pytest.mark.parametrize("text", ["10", "5 ms", "3 months", "min"])
def test_what_is_no_duration(text):
    with pytest.raises(TowerError, match="not a duration"):
        units.duration(text)


@pytest.mark.parametrize(
    ("terms", "caps"),
    [
        ("--tokens 5m tokens", (("tokens", 5_000_000),)),
        ("--tokens=5 million --usd 20 dollars", (("tokens", 5_000_000), ("usd", 20))),
        ("5M tokens", (("tokens", 5_000_000),)),
        ("$20", (("usd", 20),)),
    ],
)
def test_budgets(terms, caps):
    assert parse(f"budget all {terms}").caps == caps


def test_a_value_of_two_words_needs_no_quotes():
    intent = parse("throttle --for 10 min all 4")
    assert (intent.seconds, intent.target, intent.limit) == (600, "all", 4)
