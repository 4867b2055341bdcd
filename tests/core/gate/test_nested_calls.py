"""A call that another call makes never waits for its parent, and never escapes a limit."""

import pytest

from tests.support.world import World
from tower.core import events as ev


@pytest.fixture
def world():
    world = World()
    world.family("root", "a", "b")
    return world


def call(world, thread, name, tool_class, inside=""):
    return world.ask(thread, "tool", call=name, tool_class=tool_class, parent_call=inside)


def test_a_nested_call_uses_the_slot_of_its_parent_and_no_other_thread_gets_it(world):
    world.order("tools all write 1")
    call(world, "a", "outer", "write")
    rival = call(world, "b", "other", "write")
    assert world.granted(call(world, "a", "inner", "write", inside="outer"))
    assert world.granted(call(world, "a", "innermost", "write", inside="inner"))
    assert world.view().overview.orders[0].in_use == 1
    for name in ("innermost", "inner"):
        world.tell(ev.ToolEnded, "a", name)
    assert not world.granted(rival)
    world.tell(ev.ToolEnded, "a", "outer")
    assert world.granted(rival)


def test_nested_calls_count_against_each_other_and_in_their_own_class(world):
    world.order("tools all external 1")
    call(world, "a", "script", "shared")
    first, second = (call(world, "a", name, "external", inside="script") for name in "12")
    assert (world.granted(first), world.granted(second)) == (True, False)
    world.tell(ev.ToolEnded, "a", "1")
    assert world.granted(second)


def test_two_threads_that_each_need_the_slot_of_the_others_parent_call_do_not_deadlock(world):
    world.order("tools all write 1")
    world.order("tools all shared 1")
    call(world, "a", "outer", "write")
    call(world, "b", "outer", "shared")
    first = call(world, "a", "inner", "shared", inside="outer")
    second = call(world, "b", "inner", "write", inside="outer")
    assert world.granted(first) or world.granted(second)


@pytest.mark.parametrize("order", ["serialize all", "tools all shared 1"])
@pytest.mark.parametrize("step", ["wait", "spawn"])
def test_a_script_that_waits_for_children_lets_them_work(world, order, step):
    world.order(order)
    call(world, "root", "script", "shared")
    child = call(world, "a", "build", "shared")
    assert not world.granted(child)
    if step == "wait":
        world.ask("root", "wait", call="inner", parent_call="script")
    else:
        world.spawn("root", "inner", parent_call="script")
    assert world.granted(child)
