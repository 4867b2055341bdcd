"""The tree and the gate agree after every change, and a snapshot stays as it was taken."""

import pytest

from tests.support.world import World
from tower.core import events as ev
from tower.core.gate.guard import WriteGuard
from tower.core.tickets import Dismissed
from tower.host.changes import Logged


@pytest.mark.parametrize("ending", [ev.TurnEnded("root", 2000, "killed"), ev.ProcessLost("root", 2000)], ids=repr)
@pytest.mark.parametrize("order", ["pause root", "waves root 1 --confirm"])
def test_the_change_that_drops_a_stand_in_also_answers_its_ticket(ending, order):
    world = World()
    world.start("root")
    world.order(order)
    ticket = world.spawn("root", "call")
    assert world.state("call") in ("paused", "queued")
    world.now = 2000
    world.apply(Logged([ending]))
    assert world.answers[ticket] == Dismissed(ticket)
    assert (list(world.view().rows), world.model.has_waiting_tickets()) == (["root"], False)


def test_a_paused_swarm_stays_held_while_the_log_of_its_root_is_read_anew():
    world = World()
    world.family("root", "child")
    world.reply("root")
    world.order("pause root")
    tickets = [world.ask("root"), world.ask("child")]
    world.apply(Logged([ev.ThreadDescribed("root", world.now, "sim")], rewritten=["root"]))
    assert (world.tree.threads["root"].tokens.total, world.answers.keys() & tickets) == (0, set())


def test_a_child_comes_under_an_order_on_a_model_when_its_parent_is_seen_to_use_it():
    world = World()
    world.family("root", "child")
    world.start("other", model="big")
    world.order("throttle model:big 1")
    world.ask("child")
    world.tell(ev.ThreadDescribed, "root", model="big")
    assert not world.granted(world.ask("other"))


def test_later_changes_do_not_alter_a_snapshot():
    world = World()
    world.family("root", "a", "b")
    world.order("throttle all 1")
    world.order("budget all --tokens 100")
    world.ask("a")
    world.ask("b")

    def facts(snapshot):
        swarm = snapshot.by_root["root"]
        used = [account.used["tokens"] for account in snapshot.gate.accounts.values()]
        return snapshot.status("b").state, sorted(swarm.live), used, len(snapshot.orders), sum(snapshot.held.values())

    before = world.snapshot()
    world.reply("a")
    world.tell(ev.TurnEnded, "a", "done")
    world.order("throttle all off")
    assert facts(world.snapshot()) == ("running", ["b", "root"], [11], 1, 0)
    assert facts(before) == ("queued", ["a", "b", "root"], [0], 2, 1)


def test_a_fault_in_deciding_one_ticket_lets_that_one_go_and_leaves_the_orders_in_force(monkeypatch):
    world = World()
    world.family("root", "odd", "paused")
    world.order("pause paused")
    refusal = WriteGuard.refusal

    def faulty(guard, candidate):
        return 1 / 0 if candidate.thread.id == "odd" else refusal(guard, candidate)

    monkeypatch.setattr(WriteGuard, "refusal", faulty)
    with pytest.raises(ZeroDivisionError):
        world.ask("odd")
    assert world.ask("paused") not in world.answers
    assert [(type(answer), answer.ticket.thread) for answer in world.answers.values()] == [(Dismissed, "odd")]
