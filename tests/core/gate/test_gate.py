"""The gate's promises, one example each."""

import pytest

from tests.support.world import World
from tower.core import events as ev
from tower.core.gate.leases import HIDDEN_REPLY_S, SILENCE_TIMEOUT_S
from tower.core.gate.spawns import SPAWN_TIMEOUT_S
from tower.core.tickets import Refused


@pytest.fixture
def world():
    world = World()
    world.family("root", "a", "b", "c")
    return world


def test_a_pause_covers_children_spawned_later_and_spares_siblings(world):
    world.order("pause a")
    world.start("late", "a")
    assert not world.granted(world.ask("late"))
    assert world.granted(world.ask("b"))


def test_resuming_a_parent_leaves_a_childs_own_pause(world):
    world.order("pause a")
    world.order("pause root")
    held, other = world.ask("a"), world.ask("b")
    assert "still standing: pause on a" in world.order("resume root")
    assert (world.granted(held), world.granted(other)) == (False, True)


def test_a_row_reads_pausing_until_the_hold_is_real(world):
    world.ask("a")
    world.order("pause a")
    assert world.state("a") == "pausing"
    world.ask("a", "tool", call="1")
    assert world.state("a") == "pausing"
    world.reply("a")
    assert world.state("a") == "paused"


def test_lowering_a_limit_drains(world):
    first, second = world.ask("a"), world.ask("b")
    world.order("throttle root 1")
    third = world.ask("c")
    world.reply("a")
    assert [world.granted(ticket) for ticket in (first, second, third)] == [True, True, False]
    world.reply("b")
    assert world.granted(third)


def test_the_strictest_limit_wins_and_is_named(world):
    world.order("throttle all 3")
    world.order("throttle root 1")
    world.ask("a")
    world.ask("b")
    assert world.snapshot().status("b")[:2] == ("queued", "by throttle 1 on root")


def test_started_threads_go_before_new_ones(world):
    world.reply("c")
    world.order("throttle all 1")
    world.ask("a")
    new, started = world.ask("b"), world.ask("c")
    world.reply("a")
    assert (world.granted(new), world.granted(started)) == (False, True)


def test_swarms_take_turns(world):
    world.start("other")
    world.order("throttle all 1")
    world.ask("a")
    same_swarm, other_swarm = world.ask("b"), world.ask("other")
    world.reply("a")
    assert (world.granted(same_swarm), world.granted(other_swarm)) == (False, True)


def test_a_late_log_line_does_not_end_the_next_request(world):
    world.order("throttle all 1")
    world.ask("a")
    logged_at = world.now + 0.001
    world.ask("a")
    waiting = world.ask("b")
    world.tell(ev.RequestEnded, "a", at=logged_at)
    assert not world.granted(waiting)


def test_provider_and_model_scopes(world):
    world.start("theirs", provider="north", model="big")
    world.start("heir", "theirs")
    world.order("pause model:BIG")
    assert [world.granted(world.ask(name)) for name in ("theirs", "heir", "a")] == [False, False, True]
    world.order("resume model:BIG")
    world.order("pause provider:north")
    assert [world.granted(world.ask(name)) for name in ("theirs", "a")] == [False, True]


def test_serialize_keeps_the_lock_between_steps_and_yields_it_to_children(world):
    world.order("serialize root")
    world.ask("root")
    child = world.ask("a")
    world.reply("root")
    assert not world.granted(child)
    world.ask("root", "wait", call="wait")
    assert world.granted(child)


def test_a_tool_whose_end_no_hook_reports_does_not_keep_the_lock(world):
    world.order("serialize root")
    world.ask("root", "tool", call="failed patch")
    world.ask("root", "wait", call="wait")
    child = world.ask("a")
    assert not world.granted(child)
    world.tell(ev.ToolsSettled, "root")
    assert world.granted(child)


def test_a_runtime_started_from_the_holders_shell_borrows_the_lock(world):
    world.order("serialize all")
    world.tell(ev.ProcessFound, "a", ev.Process(10, 1.0))
    world.ask("a", "tool", call="run another agent")
    world.start("inner")
    inner, sibling = world.ask("inner"), world.ask("b")
    assert not world.granted(inner)
    world.tell(ev.ProcessFound, "inner", ev.Process(30, 2.0, ancestors=(20, 10)))
    assert world.granted(inner)
    world.tell(ev.TurnEnded, "inner", "done")
    assert not world.granted(sibling)


def test_a_kill_refuses_for_good_and_holds_what_cannot_be_refused(world):
    world.start("deep", "a")
    world.order("kill a")
    assert world.answers[world.ask("a", "tool")].final
    held = world.ask("deep", refusable=False, deadline=world.now + 5)
    world.wait(10)
    assert held not in world.answers
    assert world.state("deep") == "killed"
    revival = world.answers[world.ask("root", "tool", revives="a")]
    assert isinstance(revival, Refused)
    assert not revival.final
    world.order("resume a")
    assert world.granted(held)


def test_kill_all_spares_later_swarms_and_one_branch_can_be_resumed(world):
    world.start("second")
    world.order("kill all")
    world.start("later")
    world.order("resume second")
    assert [world.granted(world.ask(name)) for name in ("a", "second", "later")] == [False, True, True]


def test_undo_restores_a_limit_but_never_a_kill(world):
    world.order("throttle root 2")
    world.order("throttle root 5")
    world.undo()
    world.order("kill a")
    world.order("resume a")
    world.undo()
    assert list(map(str, world.model.orders)) == ["throttle 2 on root"]


def test_a_hold_is_let_go_before_the_runtime_would_fail_it_and_caught_at_the_next_step(world):
    world.order("pause a")
    ticket = world.ask("a", deadline=world.now + 570)
    world.wait(569)
    assert not world.granted(ticket)
    world.wait(2)
    assert world.granted(ticket)
    assert not world.granted(world.ask("a", "tool"))


def test_a_silent_lease_lapses_but_a_long_tool_keeps_the_lock(world):
    world.start("other")
    world.start("next", "other")
    world.order("serialize root")
    world.order("throttle other 1")
    world.ask("a", "tool", call="build")
    world.ask("other")
    behind_tool, behind_silence = world.ask("b"), world.ask("next")
    world.wait(SILENCE_TIMEOUT_S + 1)
    assert (world.granted(behind_tool), world.granted(behind_silence)) == (False, True)


def spawn(world, parent, call, **options):
    world.tell(ev.SpawnRequested, call, parent, f"child of {parent}", "")
    return world.ask(call, "spawn", call=call, **options)


def begin(world, child):
    world.tell(ev.ThreadDescribed, child, "sim", root="root")
    world.tell(ev.SpawnStarted, child, "root")
    return world.ask(child, refusable=False)


def test_spawns_go_one_at_a_time_so_that_each_child_gets_its_own_parent(world):
    world.order("throttle all 9")
    first, second = spawn(world, "a", "call 1"), spawn(world, "b", "call 2")
    assert (world.granted(first), world.granted(second)) == (True, False)
    assert world.granted(begin(world, "x"))
    begin(world, "y")
    assert [world.tree.threads[name].parent for name in "xy"] == ["a", "b"]
    assert "call 1" not in world.tree.threads


def test_a_child_takes_over_the_slot_of_its_spawn(world):
    world.reply("b")
    world.order("throttle all 1")
    spawn(world, "a", "call")
    rival = world.ask("b")
    assert (world.granted(begin(world, "x")), world.granted(rival)) == (True, False)


def test_a_spawn_that_brings_no_child_gives_its_slot_back(world):
    world.order("throttle all 1")
    spawn(world, "a", "call")
    rival = world.ask("b")
    world.wait(SPAWN_TIMEOUT_S + 1)
    assert world.granted(rival)


def test_an_order_on_a_queued_spawn_follows_the_child_and_its_kill_spares_the_parent(world):
    spawn(world, "a", "call 1")
    world.order("pause 1")
    assert not world.granted(child := begin(world, "x"))
    world.order("resume x")
    assert world.granted(child)

    world.order("throttle all 1")
    queued = spawn(world, "a", "call 2")
    world.order("kill 2")
    assert not world.answers[queued].final


def test_a_reply_whose_end_is_hidden_blocks_neither_its_own_spawns_nor_others(world):
    world.order("throttle all 1")
    world.ask("root")
    assert world.granted(spawn(world, "root", "call", hides_reply_end=True))
    child = begin(world, "x")
    assert not world.granted(child)
    world.wait(HIDDEN_REPLY_S + 1)
    assert world.granted(child)


@pytest.mark.parametrize("order", ["throttle all 1", "serialize all"])
def test_a_frozen_process_neither_keeps_a_slot_nor_takes_one(world, order):
    world.start("other")
    world.order(order)
    world.ask("a")
    frozen, other = world.ask("b"), world.ask("other")
    for name in "ba":
        world.tell(ev.ProcessFound, name, ev.Process(10, 1.0), frozen=True)
    assert (world.granted(frozen), world.granted(other)) == (False, True)


def test_requests_from_before_a_restart_count(world):
    world.tell(ev.ProcessFound, "a", ev.Process(10, 1.0))
    world.order("throttle all 1")
    world.adopt()
    waiting = world.ask("b")
    assert not world.granted(waiting)
    world.reply("a")
    assert world.granted(waiting)
