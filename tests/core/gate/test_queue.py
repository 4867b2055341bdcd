"""The work of one decision does not grow with the number of tickets that wait."""

import pytest

from tests.support.world import World
from tower.core import events as ev
from tower.core.gate.gate import Gate

WAITING = 200


@pytest.fixture
def decided(monkeypatch):
    """Lists the thread of each ticket that the gate looks at."""
    threads = []
    decide = Gate._decide

    def counted(gate, waiter):
        threads.append(waiter.ticket.thread)
        decide(gate, waiter)

    monkeypatch.setattr(Gate, "_decide", counted)
    return threads


@pytest.mark.parametrize("parent", ["root", None], ids=["one swarm", "a swarm each"])
@pytest.mark.parametrize(
    "orders",
    [
        ["throttle provider:p 1"],
        ["throttle provider:p 1", "rate provider:p 2", "budget all --spawns 999"],
        ["serialize provider:p"],
    ],
    ids=" and ".join,
)
def test_a_change_decides_only_the_tickets_that_it_can_affect(decided, orders, parent):
    world = World()
    world.start("root")
    world.start("unrelated")
    for order in orders:
        world.order(order)
    tickets = []
    for number in range(WAITING):
        world.start(f"t{number}", parent, provider="p")
        tickets.append(world.ask(f"t{number}"))
    decided.clear()
    assert len(world.gate.queue._lines) == 1

    world.ask("unrelated")
    world.wait(1)
    assert decided == ["unrelated"]
    for number in range(5):
        world.tell(ev.TurnEnded, f"t{number}", "done")
        world.wait(61)
    assert list(map(world.granted, tickets)) == [True] * 6 + [False] * (WAITING - 6)
    assert set(decided) == {"unrelated", "t1", "t2", "t3", "t4", "t5"}


def test_a_row_names_the_limit_that_is_full_now():
    world = World()
    world.family("root", "a", "b")
    world.order("throttle all 1")
    world.order("rate all 1")
    world.ask("a")
    world.ask("b")
    assert world.snapshot().status("b").reason == "by throttle 1 on all"
    world.reply("a")
    assert world.snapshot().status("b").reason == "by rate 1/min on all"
    assert [status.holds for status in world.view().overview.orders] == [0, 1]
