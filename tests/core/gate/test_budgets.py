"""Budgets, on a clock that the test moves."""

import pytest

from tests.support.world import World
from tower.core import events as ev
from tower.core.errors import TowerError
from tower.core.orders import parse
from tower.core.orders.types import DEFAULT_BUDGET


@pytest.fixture
def world():
    world = World()
    world.family("root", "a", "b")
    return world


def spend(world, thread, tokens, **more):
    world.tell(ev.TokensSpent, thread, ev.Tokens(tokens), **more)
    world.tell(ev.RequestEnded, thread)


def test_at_the_limit_the_scope_pauses_and_raising_it_goes_on(world):
    world.start("other")
    world.order("budget all --tokens 1k --spawns 9")
    world.ask("b")
    spend(world, "a", 1000)
    held = world.ask("a")
    assert [world.state(name) for name in ("a", "b", "other")] == ["paused", "pausing", "running"]
    assert world.granted(world.ask("other"))
    with pytest.raises(TowerError, match=r"at its budget of 1\.0k tokens"):
        world.order("resume a")
    assert world.order("budget all --tokens 2k").startswith("budget of 2.0k tokens, 9 spawns on all")
    assert world.granted(held)


@pytest.mark.parametrize(
    ("limit", "event"),
    [
        ("--usd $1.50", lambda: (ev.TokensSpent, "a", ev.Tokens(1), None, 0, False, 0, 1.5)),
        ("--log-bytes 1MiB", lambda: (ev.LogRead, "a", "key", "/log", 1 << 20)),
    ],
)
def test_cost_and_log_bytes_pause_too(world, limit, event):
    world.order(f"budget root {limit}")
    assert world.granted(world.ask("b", "tool"))
    world.tell(*event())
    assert not world.granted(world.ask("b", "tool"))


def test_a_warning_comes_at_80_percent_with_the_time_left(world):
    world.order("budget root --tokens 10k")
    spend(world, "a", 7900)
    assert world.alerts("budget") == []
    spend(world, "b", 100)
    assert world.alerts("budget") == ["80% of the budget is used: 8.0k of 10k tokens, 15s left"]


def test_a_cost_budget_says_what_it_cannot_count(world):
    world.order("budget root --usd 5")
    spend(world, "a", 100, model="unheard-of")
    assert "leaves out unheard-of" in world.alerts("budget")[0]


def test_a_request_waits_for_the_log_of_the_one_before(world):
    world.order("budget root --tokens 100")
    world.ask("a")
    second = world.ask("a")
    assert not world.granted(second)
    world.tell(ev.TokensSpent, "a", ev.Tokens(100))
    world.wait(5)
    assert not world.granted(second)


def test_a_request_that_is_never_logged_holds_the_next_only_for_a_moment(world):
    world.order("budget root --tokens 100")
    world.ask("a")
    second = world.ask("a")
    world.wait(2.1)
    assert world.granted(second)


def test_spawns_that_are_granted_count_before_their_children_appear(world):
    world.start("fresh")
    world.order("budget all --spawns 2")
    first, second, third = (world.spawn("fresh", f"call{number}") for number in range(3))
    assert [world.granted(ticket) for ticket in (first, second, third)] == [True, True, False]
    assert not world.answers[third].final
    world.family("fresh", "x", "y", "unannounced")
    assert [world.granted(world.ask(name)) for name in ("x", "y", "unannounced")] == [True, True, False]
    assert "2 spawns stopped at the budget of 2 spawns" in world.alerts("budget")


def test_a_child_that_cannot_be_refused_waits_for_a_larger_budget(world):
    world.order("budget root --spawns 1")
    first, second = (world.ask(name, refusable=False) for name in "ab")
    assert (world.granted(first), world.state("b")) == (True, "paused")
    world.order("budget root --spawns 2")
    assert world.granted(second)


def test_depth_counts_from_the_target(world):
    world.start("a1", "a")
    world.order("budget a --depth 1")
    assert [world.granted(world.spawn(parent, f"call {parent}")) for parent in ("a", "a1", "b")] == [True, False, True]


def test_the_last_tool_call_is_counted_when_it_is_granted_and_an_answer_may_follow(world):
    world.order("budget root --tool-calls 2")
    assert [world.granted(world.ask(name, "tool", call=name)) for name in ("a", "root", "b")] == [True, True, False]
    assert world.granted(world.ask("a"))


def test_spend_follows_a_child_whose_parent_is_learned_late(world):
    world.order("budget root --tokens 100")
    world.start("stray", "unread")
    spend(world, "stray", 100)
    assert world.granted(world.ask("a", "tool"))
    world.start("unread", "root")
    assert not world.granted(world.ask("a", "tool"))


def chain(world, depth):
    for level in range(1, depth):
        world.start(f"a{level}", f"a{level - 1 or ''}")
    return lambda: world.granted(world.spawn(f"a{depth - 1}", f"call {world.now}"))


def test_the_default_gives_way_to_a_budget_for_the_swarm_and_can_be_switched_off(world):
    world.rule(DEFAULT_BUDGET)
    may_spawn = chain(world, 5)
    assert not may_spawn()
    world.order("budget root --tokens 1M")
    assert not may_spawn()
    world.order("budget root --depth 6")
    assert may_spawn()
    assert "still standing: the default budget" in world.order("budget root off")
    assert not may_spawn()
    for _ in range(2):
        assert "not even the default" in world.order("budget all off")
        assert may_spawn()
    world.order("budget all default")
    assert (may_spawn(), world.given) == (False, [])


def test_the_201st_spawn_is_refused_by_default():
    world = World()
    world.start("root")
    world.rule(DEFAULT_BUDGET)
    for number in range(200):
        assert world.granted(world.spawn("root", f"call{number}"))
        world.start(f"child{number}", "root")
    assert "budget of 200 spawns" in world.answers[world.spawn("root", "one more")].reason


def test_an_order_takes_the_place_of_the_configs_rule_while_it_stands(world):
    world.rule(parse.rule("budget all --tokens 100 --depth 2"))
    spend(world, "a", 100)
    held = world.ask("a")
    assert "1.0k tokens, depth 2" in world.order("budget all --tokens 1k")
    assert world.granted(held)
    assert "still standing: the config's budget" in world.order("budget all off")
    assert not world.granted(world.ask("b"))
