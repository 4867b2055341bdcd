"""The thread of a user's program may take several steps at once, and may wait for anything between them."""

import pytest

from tests.support.world import World
from tower.core import events as ev
from tower.core.gate.leases import IDLE_LOCK_S


@pytest.fixture
def world():
    world = World()
    world.start("root", is_program=True)
    for name in "ab":
        world.start(name, "root", is_program=True)
    return world


def test_a_request_keeps_its_slot_until_its_own_end_is_reported(world):
    world.order("throttle all 2")
    first, second, third = (world.ask("a", call=call) for call in "123")
    assert [world.granted(ticket) for ticket in (first, second, third)] == [True, True, False]
    world.reply("a")
    world.tell(ev.RequestStarted, "a")
    assert not world.granted(third)
    world.tell(ev.RequestReturned, "a", "2")
    assert world.granted(third)
    assert world.view().overview.orders[0].in_use == 2


def test_a_thread_keeps_its_serial_lock_between_steps_only_for_a_moment(world):
    world.order("serialize all")
    world.ask("a", call="1")
    rival = world.ask("b", call="1")
    world.wait(3 * IDLE_LOCK_S)
    world.tell(ev.RequestReturned, "a", "1")
    world.wait(IDLE_LOCK_S / 2)
    assert world.granted(world.ask("a", "tool", call="2"))
    world.tell(ev.ToolEnded, "a", "2")
    assert not world.granted(rival)
    world.wait(IDLE_LOCK_S + 1)
    assert world.granted(rival)


def test_after_a_restart_the_log_stands_for_a_request_until_the_program_has_named_it(world):
    world.start_daemon()
    world.tell(ev.ThreadDescribed, "old", "sim", is_program=True)
    world.tell(ev.ProcessFound, "old", ev.Process(7, 0))
    world.tell(ev.TurnStarted, "old")
    world.tell(ev.RequestStarted, "old")
    world.start("new", is_program=True)
    world.adopt()
    world.order("throttle all 1")
    waiting = world.ask("new", call="1")
    assert world.granted(world.ask("old", call="9", has_begun=True))
    assert (world.granted(waiting), world.view().overview.orders[0].in_use) == (False, 1)
    world.tell(ev.RequestReturned, "old", "9")
    assert world.granted(waiting)


def test_an_idle_worker_of_a_pool_does_not_keep_its_wave_open():
    world = World()
    world.start("root", is_program=True)
    world.order("waves root 1")
    starts = []
    for name in "ab":
        world.tell(ev.ThreadDescribed, name, "sim", "root", is_program=True)
        starts.append(world.ask(name, "spawn", call=name, replaces_stand_in=False))
    assert list(map(world.granted, starts)) == [True, False]
    world.tell(ev.EndReported, "a", "", "done", if_gone=True)
    assert world.granted(starts[1])
