"""States, control, and what an order may be given to."""

import pytest
from msgspec.structs import replace

from tests.support.world import ATTACHED, World
from tower.core import events as ev
from tower.core.errors import TowerError
from tower.core.orders.intent import Intent
from tower.core.orders.targets import resolve
from tower.core.view.totals import Outline


@pytest.fixture
def world():
    world = World()
    world.family("root", "child")
    return world


def test_waiting_on_children_is_not_waiting_on_a_person(world):
    world.tell(ev.ToolStarted, "root", "1", "wait", "wait")
    world.tell(ev.QuestionAsked, "child", "approve `rm`?", "2")
    assert (world.state("root"), world.state("child")) == ("waiting", "asking")
    assert [(alert.kind, alert.thread) for alert in world.view().overview.alerts] == [("asking", "child")]
    world.tell(ev.ToolEnded, "child", "2")
    assert world.view().overview.alerts == ()


@pytest.mark.parametrize(("woken", "state"), [(True, "waiting"), (False, "done")])
def test_a_parent_whose_turn_is_over_waits_only_if_its_children_will_wake_it(world, woken, state):
    world.tell(ev.ThreadDescribed, "root", woken_by_children=woken)
    world.tell(ev.TurnEnded, "root", "done")
    assert world.state("root") == state


def test_a_lost_thread_can_start_again(world):
    world.tell(ev.ProcessLost, "child")
    assert world.state("child") == "lost"
    world.tell(ev.TurnStarted, "child")
    assert world.state("child") == "running"


def test_a_parents_word_counts_only_where_the_childs_log_is_silent(world):
    world.tell(ev.EndReported, "child", "", "done")
    assert world.state("child") == "done"
    world.tell(ev.TurnEnded, "child", "killed", at=world.now - 1)
    assert world.state("child") == "killed"


def test_a_retry_keeps_the_providers_words(world):
    world.tell(ev.RequestRetried, "child", "429 slow down", "rate_limit")
    world.tell(ev.RequestRetried, "child")
    assert world.snapshot().status("child")[:2] == ("retrying", "429 slow down")


def test_burn_is_the_last_minutes_spend_and_falls_to_nothing(world):
    world.tell(ev.TokensSpent, "child", ev.Tokens(100))
    world.wait(70)
    world.tell(ev.TokensSpent, "child", ev.Tokens(7))
    assert world.view().rows["child"].burn == (0, 0, 0, 100, 7)
    world.wait(400)
    assert not any(world.view().rows["child"].burn)


def test_unknown_cost_is_not_zero_and_marks_the_subtree(world):
    world.tell(ev.TokensSpent, "root", ev.Tokens(5), cost=0.5)
    world.tell(ev.TokensSpent, "child", ev.Tokens(5), cost=0.25)
    world.tell(ev.TokensSpent, "child", ev.Tokens(5))
    (root,) = Outline(world.view()).roots
    assert (world.view().rows["child"].cost, root.cost, root.partly_priced, root.tokens) == (None, 0.5, True, 15)


def test_an_ended_swarm_leaves_the_view_and_a_live_one_never_does(world):
    world.start("over")
    world.tell(ev.TurnEnded, "over", "done")
    view = world.view(world.now + 1)
    assert (list(view.rows), view.overview.older) == (["root", "child"], 1)


def test_a_cycle_a_missing_parent_and_great_depth_all_make_a_tree():
    world = World()
    world.start("a", "b")
    world.start("b", "a")
    world.start("orphan", "gone")
    for depth in range(1500):
        world.start(f"d{depth}", f"d{depth - 1}" if depth else "a")
    assert [root.row.id for root in Outline(world.view()).roots] == ["b", "orphan"]
    assert len(world.view().rows) == 1503


@pytest.mark.parametrize(
    ("status", "control"),
    [
        (replace(ATTACHED, attached=False), "watch"),
        (replace(ATTACHED, listening_at=None), "watch"),
        (replace(ATTACHED, changed_at=500, loads_live=False), "watch"),
        (replace(ATTACHED, changed_at=500), "expected"),
        (replace(ATTACHED, changed_at=50, loads_live=False), "expected"),
    ],
)
def test_control_of_a_thread_whose_hooks_have_not_been_seen(world, status, control):
    world.hooks = [status]
    world.tell(ev.ThreadDescribed, "quiet", "sim")
    world.tell(ev.ProcessFound, "quiet", ev.Process(10, started=100.0))
    assert world.view().rows["quiet"].control == control


def test_a_thread_that_skips_its_hooks_is_watch_only_and_takes_no_order(world):
    world.reply("child")
    assert world.view().rows["child"].control == "hooked"
    world.reply("child")
    with pytest.raises(TowerError, match="can only watch child: its hooks are not firing"):
        world.order("pause child")
    assert world.order("pause all").startswith("pause on all: reaches 1 thread; 1 can only be watched")
    assert world.state("child") == "running"


def test_minus_starts_below_what_runs_and_plus_needs_a_limit(world):
    world.family("root", "second", "third")
    with pytest.raises(TowerError, match="no limit to raise"):
        world.order(Intent("throttle", "root", by=1))
    steps = [world.order(Intent("throttle", "root", by=by)).split()[1] for by in (-1, -1, -1, -1, 1)]
    assert steps == ["3", "2", "1", "1", "2"]


def test_a_cost_of_holding_is_said_with_the_order_and_shown_on_the_row(world):
    world.tell(ev.ThreadDescribed, "child", hold_cost="its parent polls")
    assert "its parent polls" not in world.view().rows["child"].control_reason
    assert world.order("pause child").endswith("Note: its parent polls")
    world.ask("child")
    assert "its parent polls" in world.view().rows["child"].control_reason


def test_resume_below_a_pause_names_the_order_to_lift(world):
    world.order("pause root")
    with pytest.raises(TowerError, match="resume root instead"):
        world.order("resume child")


@pytest.mark.parametrize(("target", "found"), [("ab", "ab"), ("abc", "abcd"), ("cd", "abcd"), ("provider:x", "x")])
def test_a_target_is_an_id_or_a_unique_start_or_end_of_one(target, found):
    assert resolve(target, ["ab", "abcd"]).name == found


@pytest.mark.parametrize(
    ("target", "words"), [("a", "matches 2"), ("bc", "no thread"), ("", "no thread"), ("model:", "a name")]
)
def test_a_bad_target_says_why(target, words):
    with pytest.raises(TowerError, match=words):
        resolve(target, ["ab", "abcd"])
