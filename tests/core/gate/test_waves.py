"""Waves, on a clock that the test moves."""

import pytest

from tests.support.world import World
from tower.core import events as ev
from tower.core import startup
from tower.core.errors import TowerError
from tower.core.thread import Startup


class Fan(World):
    def __init__(self, order, number=7):
        super().__init__()
        self.start("root", cwd="/shop")
        self.order(order)
        self.tickets = [self.spawn("root", f"call{index}") for index in range(number)]
        self.begun = []

    def begin(self):
        """The children whose spawns have been granted start, and send their first request."""
        fresh = [f"c{n}" for n, ticket in enumerate(self.tickets) if self.granted(ticket) and f"c{n}" not in self.begun]
        for name in fresh:
            self.start(name, "root")
            assert self.granted(self.ask(name))
            self.tell(ev.TokensSpent, name, ev.Tokens(70_000), cost=0.25)
            self.tell(ev.RequestEnded, name)
        self.begun += fresh
        return fresh

    def end(self, *names):
        for name in names:
            self.tell(ev.TurnEnded, name, "done")


def test_a_wave_starts_only_when_all_of_the_one_before_has_ended():
    fan = Fan("waves root 3")
    assert fan.begin() == ["c0", "c1", "c2"]
    fan.end("c0", "c2")
    assert fan.begin() == []
    rows = fan.view().rows
    assert (rows["root"].state, rows["root"].reason) == ("waiting", "wave 1 of 3: 2 of 3 done")
    assert (rows["call6"].state, rows["call6"].reason) == ("queued", "for wave 3 of 3")
    fan.end("c1")
    assert fan.begin() == ["c3", "c4", "c5"]
    assert [row.wave for row in fan.view().rows.values() if row.id in fan.begun] == [1, 1, 1, 2, 2, 2]


def started_together(*children):
    """These children wait for their wave at their first request, like those of Copilot or of a workflow."""
    world = World()
    world.start("root")
    world.order("waves root 2")
    for name in children:
        world.start(name, "root")
    return world


def test_children_that_start_together_get_their_waves_in_spawn_order_whichever_asks_first():
    world = started_together("a", "b", "c", "d")
    tickets = {name: world.ask(name) for name in "dcab"}
    assert {name for name, ticket in tickets.items() if world.granted(ticket)} == {"a", "b"}


def test_a_child_that_does_not_ask_soon_loses_its_place():
    world = started_together("a", "b", "c")
    tickets = [world.ask("b"), world.ask("c")]
    world.wait(4)
    assert not any(map(world.granted, tickets))
    world.wait(2)
    assert all(map(world.granted, tickets))


def test_the_size_changes_on_the_fly_and_off_lets_the_rest_go():
    fan = Fan("waves root 2")
    fan.begin()
    fan.order("waves root 3")
    assert fan.begin() == ["c2"]
    fan.order("waves root 1")
    fan.end("c0", "c1", "c2")
    assert fan.begin() == ["c3"]
    fan.order("waves root off")
    assert fan.begin() == ["c4", "c5", "c6"]


def test_a_gap_is_kept_and_survives_a_change_of_size():
    fan = Fan("waves root 2 --gap 30s")
    fan.end(*fan.begin())
    fan.order("waves root 3")
    fan.wait(20.5)
    assert (fan.begin(), fan.view().rows["root"].reason) == ([], "wave 2 of 3 starts in 9s")
    fan.wait(11)
    assert fan.begin() == ["c2", "c3", "c4"]


def test_each_wave_can_wait_for_the_operator_with_its_cost_against_the_budget():
    fan = Fan("waves root 2 --confirm")
    fan.order("budget root --tokens 400k")
    assert (fan.begin(), fan.alerts("asking")) == ([], ["start wave 1 of 4?"])
    fan.approve("root")
    with pytest.raises(TowerError, match="no wave in root is waiting"):
        fan.order("waves root next")
    fan.end(*fan.begin())
    cost = "queued children takes about 350k tokens ($1.25), going by their siblings; the budget has 260k tokens left"
    assert fan.alerts("asking") == [f"start wave 2 of 4? Starting the 5 {cost}"]
    assert fan.alerts("budget") == [f"starting the 5 {cost}"]
    fan.order("waves all next")
    assert fan.begin() == ["c2", "c3"]


def test_the_cost_comes_from_earlier_runs_until_a_sibling_has_been_measured():
    earlier = Fan("waves root 3")
    earlier.begin()
    learned = startup.learn(earlier.tree, {})
    assert learned == startup.learn(earlier.tree, learned) == {("sim", "/shop"): Startup(70_000, 0.25)}

    fan = Fan("waves root 3 --confirm", 75)
    fan.startups = learned
    assert "75 queued children takes about 5.25M tokens ($18.75), going by earlier runs" in fan.order("waves root 8")


def test_a_child_with_children_at_work_has_not_ended_even_if_its_turn_has():
    fan = Fan("waves root 1", 2)
    fan.begin()
    fan.tell(ev.ThreadDescribed, "c0", woken_by_children=True)
    fan.start("deep", "c0")
    fan.end("c0", "deep")
    assert fan.begin() == []
    fan.tell(ev.TurnStarted, "c0")
    fan.end("c0")
    assert fan.begin() == ["c1"]


def test_a_killed_child_that_can_only_be_held_does_not_keep_the_wave():
    fan = Fan("waves root 1", 3)
    fan.begin()
    fan.order("kill call1")
    fan.order("kill c0")
    assert fan.begin() == ["c2"]


def test_a_spawn_that_brings_no_child_gives_its_place_to_the_next():
    fan = Fan("waves root 1", 2)
    fan.tell(ev.ToolEnded, "root", "call0", "failed")
    assert not fan.granted(fan.tickets[1])
    fan.wait(4)
    assert fan.granted(fan.tickets[1])


def test_children_from_before_the_order_are_the_current_wave():
    world = World()
    world.family("root", "a", "b", "c")
    for name in "abc":
        world.reply(name)
    world.order("waves root 2")
    ticket = world.spawn("root", "call")
    for name in "abc":
        assert not world.granted(ticket)
        world.tell(ev.TurnEnded, name, "done")
    assert world.granted(ticket)


def test_an_order_on_a_child_batches_its_children_and_not_its_siblings():
    world = World()
    world.family("root", "a", "b")
    world.family("a", "a1", "a2")
    world.order("waves a 1")
    assert [world.granted(world.ask(name)) for name in ("a", "b", "a1", "a2")] == [True, True, True, False]


def test_hooks_that_overtake_each_other_are_put_back_in_spawn_order():
    world = World()
    world.start("root")
    world.order("waves root 1")
    second = world.spawn("root", "second", replaces_stand_in=True)
    for place, call in enumerate(("first", "second", "third")):
        world.tell(ev.ToolStarted, "root", call, "spawn", "wait", spawn=ev.Spawn(call, call, "", place))
    first = world.spawn("root", "first", replaces_stand_in=True)
    world.wait(2)
    assert (world.granted(first), world.granted(second)) == (True, False)
    assert world.view().rows["third"].reason == "for wave 3 of 3"


def test_a_parent_whose_spawn_is_held_gives_up_the_lock():
    world = World()
    world.start("root")
    world.order("serialize all")
    world.order("waves all 1")
    world.ask("root")
    world.reply("root")
    world.spawn("root", "one", caller_waits=False)
    world.start("child", "root")
    child = world.ask("child")
    assert not world.granted(child)
    world.spawn("root", "two", caller_waits=False)
    assert world.granted(child)


def test_two_spawn_calls_with_one_id_are_both_answered():
    world = World()
    world.start("root")
    world.order("pause all")
    tickets = [world.spawn("root", "call") for _ in range(2)]
    world.order("resume all")
    assert (all(map(world.granted, tickets)), list(world.tree.threads)) == (True, ["root"])


def test_a_parent_that_polls_while_its_spawn_waits_for_a_wave_lets_its_children_work():
    world = World()
    world.start("root")
    world.order("serialize root")
    world.order("waves root 1")
    assert world.granted(world.spawn("root", "first", caller_waits=False))
    world.start("child", "root")
    assert not world.granted(world.spawn("root", "second", caller_waits=False))
    assert world.granted(world.ask("root"))
    child = world.ask("child")
    world.reply("root")
    assert world.granted(child)
