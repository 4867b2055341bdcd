"""These tests drive the spend screen by keys, and watch today's total in the header."""

import pytest

from tests.support.scene import NOON, busy, expenses
from tests.support.screen import SIZES, shows
from tower.core import events as ev
from tower.core.spend import Expense
from tower.ui import today

pytestmark = pytest.mark.usefixtures("in_utc")


def spending():
    scene = busy()
    scene.expenses = expenses()
    return scene


async def open_spend(pilot):
    await shows(pilot, "all swarms")
    await pilot.press("$")
    await shows(pilot, "> all time")


@SIZES
def test_picture(snap_compare, size):
    assert snap_compare(spending().app(), terminal_size=size, run_before=open_spend)


async def test_the_tables_follow_the_chosen_period_and_the_filter():
    async with spending().app(read_only=True).run_test() as pilot:
        await open_spend(pilot)
        await shows(pilot, "in-house-7b", "unpriced", "90k")
        await pilot.press("j", "j")
        await shows(pilot, "─ Thu 2026-12-24")
        await shows(pilot, "/home/dev/shop", "17.60", "gpt-5.5")
        await pilot.press("S", "/", *"engine", "enter")
        await shows(pilot, "week of 2026-12-21", "?", "90k")
        await shows(pilot, "this week $?")
        await pilot.press("enter")
        await shows(pilot, "Spend, all time")
        await pilot.press("escape", "escape", "escape")
        await shows(pilot, "LIVE")


async def test_todays_total_follows_the_tokens_in_view_and_starts_again_at_midnight(monkeypatch):
    for name in ("_CHECK_INTERVAL_S", "_MAX_REST_S"):
        monkeypatch.setattr(today, name, 0.01)
    scene = spending()
    async with scene.app().run_test() as pilot:
        await shows(pilot, "today $8.53+")
        scene.expenses.append(Expense(NOON, "codex", "/shop", "gpt-5.5", ev.Tokens(1000), 1.0))
        scene.tell(ev.TokensSpent, "cart", ev.Tokens(1000), "gpt-5.5", cost=1.0)
        await shows(pilot, "today $9.53+")
        scene.now += 86_400
        await shows(pilot, "today $0.00")


async def test_todays_total_grows_between_two_counts(monkeypatch):
    monkeypatch.setattr(today, "_CHECK_INTERVAL_S", 0.01)
    scene = spending()
    async with scene.app().run_test() as pilot:
        await shows(pilot, "today $8.53+")
        scene.tell(ev.TokensSpent, "cart", ev.Tokens(1000), "gpt-5.5", cost=1.0)
        await shows(pilot, "today $9.53+")
