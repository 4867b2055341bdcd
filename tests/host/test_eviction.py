"""Swarms that ended long ago leave the daemon's memory, and come back whole when they are needed."""

import asyncio
import gc
import time
from types import FunctionType, ModuleType

import pytest

from tests.support.logs import Rollout, observe, refresh
from tests.support.recorded import Recorded
from tests.support.simulation import Simulation
from tests.support.world import World
from tower.core import events as ev
from tower.core.orders.types import DEFAULT_BUDGET
from tower.host.changes import Evicted
from tower.host.eviction import evictable

MONTH_S = 30 * 86_400


def strings_in(*roots):
    """Returns every string that the objects keep alive."""
    found, seen, stack = set(), set(), list(roots)
    while stack:
        thing = stack.pop()
        if isinstance(thing, str):
            found.add(thing)
        elif id(thing) not in seen and not isinstance(thing, type | ModuleType | FunctionType):
            seen.add(id(thing))
            stack += gc.get_referents(thing)
            # The collector does not report the keys of a dictionary if they are all strings.
            stack += thing if isinstance(thing, dict) else ()
    return found


def evict(world):
    threads = evictable(world.snapshot(), world.now - 3600, (), world.model.blocked_threads())
    world.apply(Evicted(threads))
    world.builder.drop_gone(world.snapshot())
    return threads


class RecordedSimulation(Recorded, Simulation):
    """A RecordedSimulation also fills the recorder's buffer and the gate's log."""


@pytest.mark.parametrize("seed", range(12))
def test_nothing_of_an_evicted_swarm_stays_in_memory(seed):
    world = RecordedSimulation(seed).run()
    names = set(world.referee.parents)
    world.view()
    assert names & strings_in(world.model)
    world.publish([DEFAULT_BUDGET])
    world.wait(MONTH_S)
    world.buffer.drop_threads(evict(world))
    world.take_notes()
    world.buffer.drain()
    # The record of what has changed keeps a name until every reader has heard that its thread is gone.
    evict(world)
    assert world.view().rows == {}
    assert names & strings_in(world.model, world.builder, world.gate_log, world.buffer) == set()


@pytest.fixture
def world():
    world = World()
    world.family("old", "child")
    world.tell(ev.FileWritten, "child", "/shop/cart.py")
    for name in ("child", "old"):
        world.tell(ev.TurnEnded, name, "done")
    return world


def test_a_swarm_goes_whole_and_only_once_it_is_no_longer_recent(world):
    world.wait(3000)
    assert evict(world) == set()
    world.wait(1000)
    assert evictable(world.snapshot(), world.now - 3600, wanted={"old"}, blocked=set()) == set()
    assert evict(world) == {"old", "child"}


@pytest.mark.parametrize(
    "event",
    [
        (ev.TurnStarted, "child"),
        (ev.ProcessFound, "old", ev.Process(10, 1.0)),
        (ev.CommandsSampled, "child", ev.Load(), ("sleep 9999",)),
        (ev.TurnEnded, "child", "failed", "", "", "spent", "quota", 2 * MONTH_S),
    ],
    ids=["a live thread", "an open session", "a command", "a quota hold"],
)
def test_a_swarm_stays_while_something_of_it_is_left(world, event):
    world.tell(ev.ThreadDescribed, "child", provider="north")
    world.tell(*event)
    world.wait(MONTH_S)
    assert evict(world) == set()


def test_a_killed_thread_that_is_held_for_good_stays_held(world):
    world.tell(ev.TurnStarted, "child")
    world.order("kill child")
    ticket = world.ask("child", refusable=False)
    world.wait(MONTH_S)
    assert (world.state("child"), evict(world), ticket in world.answers) == ("killed", set(), False)


@pytest.mark.parametrize(("born_at", "stays"), [(0.0, True), (None, False)])
def test_a_write_stays_for_as_long_as_an_older_thread_could_overwrite_it(world, born_at, stays):
    world.tell(ev.ThreadDescribed, "reader", "sim", at=born_at)
    world.tell(ev.FileRead, "reader", "/shop/cart.py", at=born_at)
    world.wait(MONTH_S)
    assert evict(world) == (set() if stays else {"old", "child"})


def test_an_evicted_swarm_is_read_again_when_it_grows_or_is_asked_for(tmp_path, monkeypatch):
    root = Rollout(tmp_path, "root").start().spend("1", 100).finish()
    Rollout(tmp_path, "child", parent_thread_id="root").start().spend("2", 20).finish()
    monitor = observe(tmp_path, history=False)
    real_time, real_monotonic = time.time, time.monotonic

    def let_months_pass(months):
        monkeypatch.setattr(time, "time", lambda: real_time() + months * MONTH_S)
        monkeypatch.setattr(time, "monotonic", lambda: real_monotonic() + months * MONTH_S)
        monitor.evict()

    def tokens():
        return {name: thread.tokens.total for name, thread in monitor.tree.threads.items()}

    let_months_pass(1)
    assert (tokens(), monitor.view(False).overview.older) == ({}, 1)
    asyncio.run(monitor.snapshot_with("child"))
    monitor.evict()
    assert tokens() == {"root": 100, "child": 20}
    let_months_pass(2)
    root.start().spend("3", 3).finish()
    refresh(monitor, history=True)
    monitor.evict()
    assert tokens() == {"root": 103, "child": 20}
    with monitor.history_open():
        let_months_pass(3)
        assert tokens()
    let_months_pass(4)
    assert tokens() == {}
