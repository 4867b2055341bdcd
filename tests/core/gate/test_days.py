"""Daily budgets and the user's limit on a subscription, on a clock that the test moves."""

import pytest

from tests.support.world import World
from tower.core import events as ev
from tower.core.errors import TowerError
from tower.core.orders import parse
from tower.core.orders.intent import Intent
from tower.core.orders.types import DEFAULT_BUDGET

DAY = 86400
HOUR = 3600


@pytest.fixture
def world():
    """It is ten in the evening in a zone two hours east of UTC."""
    world = World(now=100 * DAY + 20 * HOUR)
    world.utc_offset = 2 * HOUR
    for name in ("ann", "bob"):
        world.start(name, provider="zai")
    world.start("other", provider="openai")
    return world


def spend(world, thread, tokens, at=None):
    world.tell(ev.TokensSpent, thread, ev.Tokens(tokens, 0, 0, 0), cost=tokens / 100, at=at)


def test_a_daily_budget_sums_todays_spend_of_all_swarms_and_ends_at_local_midnight(world):
    spend(world, "ann", 900, at=world.now - 22.5 * HOUR)
    spend(world, "ann", 60, at=world.now - 21.5 * HOUR)
    spend(world, "other", 900)
    world.order("budget provider:zai --usd 1 --per day")
    assert [str(usage) for usage in world.view().overview.budgets] == ["$0.60 of $1.00 today"]
    assert world.granted(world.ask("bob"))
    spend(world, "bob", 40)
    held = world.ask("ann")
    assert (world.granted(held), world.granted(world.ask("other")), world.state("ann")) == (False, True, "paused")
    assert "wait for midnight" in world.alerts("budget")[0]

    world.wait(2 * HOUR - 5)
    assert not world.granted(held)
    world.wait(10)
    assert (world.granted(held), world.state("ann"), world.alerts("budget")) == (True, "running", [])


def test_a_skimmed_run_across_midnight_is_divided_by_time(world):
    midnight = world.now // DAY * DAY - 2 * HOUR
    first = ev.TokensSpent("ann", midnight - HOUR, ev.Tokens(7, 0, 0, 0))
    rest = ev.TokensSpent("ann", midnight + 3 * HOUR - 1, ev.Tokens(400, 0, 0, 0), side=True)
    world.tell(ev.StepsFolded, "ann", (first, rest))
    world.order("budget all --tokens 1k --per day")
    assert world.view().overview.budgets[0].used == 300


def test_a_daily_budget_stands_beside_the_others_and_is_lifted_only_by_name(world):
    world.rule(DEFAULT_BUDGET)
    world.order("budget all 5k tokens --per day")
    world.order("budget all --tokens 1k")
    assert "`off --per day` lifts" in world.order("budget all off")
    (daily,) = world.given
    assert str(daily) == "budget of 5.0k tokens a day on all"
    assert any("spawns" in account.caps for account in world.snapshot().gate.accounts.values())
    world.order(Intent.to_lift(daily, "all"))
    assert world.given == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("budget all --spawns 5 --per day", "takes --tokens, --usd"),
        ("budget all --usd 5 --per week", "only day"),
        ("budget all --usd 5 --shared", "add --per day"),
        ("throttle ann 3 --shared", "target is all"),
        ("quota all 90", "provider:NAME"),
        ("quota provider:zai 120", "from 1 to 100"),
    ],
)
def test_an_order_that_cannot_be_meant_is_refused(world, text, cause):
    with pytest.raises(TowerError, match=cause):
        world.order(text)


def test_a_shared_order_cannot_be_a_rule():
    with pytest.raises(TowerError, match="kept on the server"):
        parse.rule("throttle all 3 --shared")


def report(world, percent, resets_at):
    world.tell(ev.PlanUsed, "ann", (ev.Window(300, percent, resets_at), ev.Window(10080, 5, resets_at + DAY)))


def test_a_provider_is_held_at_the_users_figure_until_the_reset(world):
    resets_at = world.now + HOUR
    world.order("quota provider:Zai 90%")
    report(world, 89, resets_at)
    assert world.granted(world.ask("ann"))
    report(world, 90, resets_at)
    world.reply("ann")
    held = world.ask("bob")
    assert (world.granted(held), world.granted(world.ask("other"))) == (False, True)
    assert "resets in 59m: 90% of its quota for 5h is used" in world.alerts("quota")[0]
    world.wait(HOUR - 10)
    assert not world.granted(held)
    world.wait(10)
    assert world.granted(held)


@pytest.mark.parametrize("way_on", ["quota provider:zai 95", "quota provider:zai off", "resume provider:zai"])
def test_the_operator_can_let_work_go_on_for_the_rest_of_the_window(world, way_on):
    resets_at = world.now + HOUR
    report(world, 91, resets_at)
    world.order("quota provider:zai 90")
    held = world.ask("bob")
    assert not world.granted(held)
    world.order(way_on)
    report(world, 92, resets_at + 1)
    assert (world.granted(held), world.granted(world.ask("ann"))) == (True, True)


def test_the_header_foretells_only_an_end_that_comes_before_the_reset(world):
    def words():
        return world.view().overview.subscriptions[0].describe(world.now)

    resets_at = world.now + HOUR
    report(world, 40, resets_at)
    world.wait(600)
    report(world, 50, resets_at + 1)
    world.order("quota provider:zai 80")
    assert "runs out in 30m" in words()
    world.wait(600)
    report(world, 51, resets_at)
    assert "runs out" not in words()
