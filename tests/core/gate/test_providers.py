"""Rates, hours, automatic limits and quotas, on a clock that the test moves."""

from datetime import datetime

import pytest

from tests.benchmarks import auto_throttle
from tests.support.world import World
from tower.core import events as ev
from tower.core.gate_status import QUOTA_PROBE_INTERVAL_S
from tower.ingest.resets import reset_time
from tower.runtimes.common.provider_errors import classify

CREW = "abcdefgh"


@pytest.fixture
def world():
    world = World()
    for name in CREW:
        world.start(name, provider="Zai")
    world.start("elsewhere", provider="other")
    return world


def auto(world):
    (status,) = (status for status in world.view().overview.orders if status.order.is_adaptive)
    return status.limit, status.note


def test_a_rate_is_shared_by_swarms_and_counts_any_minute(world):
    world.order("rate provider:zai 2")
    world.ask("a")
    world.wait(30)
    tickets = [world.ask(name) for name in ("b", "c", "d", "elsewhere")]
    assert list(map(world.granted, tickets)) == [True, False, False, True]
    world.wait(31)
    assert list(map(world.granted, tickets)) == [True, True, False, True]


def test_a_cap_holds_in_its_hours_by_local_time_and_across_midnight(world):
    world.utc_offset = -3600
    world.order("throttle provider:zai 2")
    world.order("throttle provider:zai 1 --hours 22:00-0:30")
    tickets = [world.ask(name) for name in "abc"]
    for name in "a" * 8:
        # Signs of life, or the lease would lapse.
        world.tell(ev.HookCalled, name)
        assert list(map(world.granted, tickets)) == [True, False, False]
        world.wait(600)
    assert list(map(world.granted, tickets)) == [True, True, False]
    assert [status.note for status in world.view().overview.orders] == ["", "outside its hours"]
    world.order("throttle provider:zai off")
    assert world.given == []


def test_auto_cuts_once_for_one_burst_of_429s_and_says_why(world):
    world.order("throttle all 8")
    world.order("throttle all auto")
    for name in CREW:
        world.ask(name)
    for name in "abc":
        world.tell(ev.RequestRetried, name, "429", "rate_limit")
    assert auto(world) == (5, "was 8: rate limited")


def test_auto_rises_only_while_work_is_waiting(world):
    world.order("throttle all auto")
    for _ in range(20):
        world.ask("a")
        world.reply("a")
    assert auto(world) == (4, "starting")
    for name in CREW:
        world.ask(name)
    world.reply("a")
    assert auto(world) == (5, "was 4: no rate limit")


@pytest.mark.parametrize("seed", range(2))
def test_auto_keeps_up_with_a_scheduler_that_knows_the_limit(seed):
    outcome, ratio = auto_throttle.compare(seed)
    assert (outcome.finished, ratio <= 1.25, outcome.rejected < 0.05) == (75, True, True)


def test_without_a_limit_the_same_provider_fails_children():
    assert auto_throttle.Provider(0, "none").run().finished < 40


def test_a_spent_quota_holds_that_provider_until_its_reset_and_is_no_load(world):
    world.order("throttle all auto")
    for name in "abc":
        world.ask(name)
    world.reply("c")
    world.tell(ev.TurnEnded, "a", "failed", error="Usage limit reached", trouble="quota", resets_at=world.now + 7300)
    world.reply("b")
    held = world.ask("b")
    assert world.alerts("quota") == ["provider:zai is held, resets in 2h: Usage limit reached"]
    assert (world.granted(world.ask("elsewhere")), auto(world)) == (True, (4, "starting"))
    world.wait(7200)
    assert not world.granted(held)
    world.wait(101)
    assert world.granted(held)


def test_with_no_reset_time_one_request_tries_and_its_success_frees_the_rest(world):
    world.ask("a")
    world.tell(ev.RequestRetried, "a", "1308", "quota")
    tickets = [world.ask(name) for name in "abc"]
    world.wait(QUOTA_PROBE_INTERVAL_S + 1)
    (probe,) = filter(world.granted, tickets)
    world.reply(probe.thread)
    assert all(map(world.granted, tickets))


def test_resume_lifts_a_quota_hold_and_a_late_line_does_not_bring_it_back(world):
    world.ask("a")
    world.tell(ev.RequestRetried, "a", "1308", "quota")
    held = world.ask("b")
    assert world.order("resume provider:ZAI") == "resumed provider:ZAI"
    world.tell(ev.TurnEnded, "a", "failed", trouble="quota")
    assert (world.granted(held), world.granted(world.ask("c"))) == (True, True)


def test_an_old_quota_error_in_a_log_holds_nothing(world):
    world.now += 3600
    world.tell(ev.TurnEnded, "a", "failed", trouble="quota", at=world.now - 1000)
    assert world.granted(world.ask("b"))


def test_the_plans_windows_give_the_reset_and_are_shown(world):
    windows = ev.Window(300, 100, world.now + 1900), ev.Window(10_080, 31, world.now + 90_000)
    world.tell(ev.PlanUsed, "a", windows)
    world.tell(ev.TurnEnded, "a", "failed", error="limit", trouble="quota")
    assert world.alerts("quota") == ["provider:zai is held, resets in 31m: limit"]
    assert world.view().overview.subscriptions[0].describe(world.now) == "zai plan 100% of 5h, 31% of 7d, resets in 31m"
    world.wait(2000)
    assert world.view().overview.subscriptions[0].describe(world.now) == "zai plan 31% of 7d, resets in 24h"


NOON = datetime.fromisoformat("2026-12-25T12:00Z").timestamp()


@pytest.mark.parametrize(
    ("error", "hours"),
    [
        (f"Claude AI usage limit reached|{NOON + 3600:.0f}", 1),
        ('{"type":"usage_limit_reached","resets_in_seconds":7200}', 2),
        ("Try again in 1 day 2 hours 30 minutes.", 26.5),
        ("You've hit your limit · resets 3pm (Europe/Paris)", 2),
        ("You've hit your limit · resets 9:30am (UTC)", 21.5),
        ("regain access on 2026-12-26T00:00:00Z", 12),
        ("Your limit will reset at 2030-01-01 18:00:00", None),
        ("resets 3pm (Nowhere/Land)", None),
    ],
)
def test_reset_times(error, hours):
    assert reset_time(error, NOON) == (hours and NOON + 3600 * hours)


@pytest.mark.parametrize(
    ("error", "trouble"),
    [
        ('429 {"code":"1302","message":"usage limit"}', "rate_limit"),
        ('429 {"code":"1308","message":"slow down"}', "quota"),
        ("429 Rate limit reached on tokens per min (TPM). Add a payment method at /billing", "rate_limit"),
        ("429 Quota exceeded for metric: requests per minute", "rate_limit"),
        ("402 Insufficient Balance", "quota"),
        ("403 insufficient permissions", None),
    ],
)
def test_only_a_quota_that_will_not_pass_counts_as_one(error, trouble):
    assert classify(error) == trouble
