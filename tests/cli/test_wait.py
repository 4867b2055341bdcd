"""`tower wait` returns when its target has ended or needs a person."""

import json
import subprocess
import sys

import pytest

from tests.support.logs import Rollout
from tests.support.world import World
from tower.core import events as ev
from tower.core import waiting
from tower.core.messages import AgentMessage, MessageChanged


def test_it_times_out_while_the_target_works_and_returns_when_it_ends(home):
    rollout = Rollout(home.path, "worker").start()
    with rollout.path.open("a") as held:
        home.start(sys.executable, "-c", "import time; time.sleep(300)", "exec", stdout=held)
    late = home.tower("--read-only", "wait", "worker", "--timeout", "1s", check=False)
    assert (late.returncode, late.stderr) == (1, "tower: timed out, with 1 thread still at work\n")

    waiter = home.start(home.program, "wait", "work", "--json", stdout=subprocess.PIPE)
    rollout.finish()
    assert json.loads(waiter.stdout.read()) == {"version": 1, "outcome": "ended", "needs": [], "unfinished": 0}
    assert waiter.wait() == 0
    assert "no thread matches" in home.tower("wait", "nobody", check=False).stderr


@pytest.fixture
def world():
    world = World()
    world.family("root", "a", "b")
    return world


def outlook(world, target):
    snapshot = world.snapshot()
    scope = snapshot.scope_of(target)
    return [need.thread for need in waiting.needs(scope, snapshot)], waiting.unfinished(scope, snapshot)


def test_a_question_at_any_depth_needs_a_person_and_a_pause_does_not(world):
    world.order("pause b")
    world.ask("b")
    assert outlook(world, "root") == ([], 3)
    world.tell(ev.QuestionAsked, "a", "approve `make`?")
    assert (outlook(world, "root"), outlook(world, "b")) == ((["a"], 3), ([], 1))


def test_a_spent_budget_needs_a_person(world):
    world.order("budget a --tokens 5")
    world.reply("a")
    world.ask("a")
    assert outlook(world, "all") == (["a"], 3)


def test_a_parent_that_its_last_child_will_wake_has_not_ended(world):
    world.tell(ev.ThreadDescribed, "root", woken_by_children=True)
    world.tell(ev.ProcessFound, "root", ev.Process(7, 0))
    for name in ("root", "a", "b"):
        world.tell(ev.TurnEnded, name, "done")
    assert (outlook(world, "root"), outlook(world, "b")) == (([], 1), ([], 0))
    world.wait(5)
    assert outlook(world, "root") == ([], 0)


def test_a_session_that_has_just_been_sent_a_reply_is_about_to_go_on():
    world = World()
    world.start("s")
    world.tell(ev.ClientChanged, "s", 7)
    world.tell(ev.TurnEnded, "s", "done")
    ended_at = world.now
    assert outlook(world, "s") == ([], 1)
    world.tell(ev.UserAwaited, "s", ended_at)
    assert outlook(world, "s") == (["s"], 0)
    world.tell(MessageChanged, "s", AgentMessage("1", "s", "Go on.", world.now))
    assert outlook(world, "s") == ([], 1)
    world.wait(11)
    assert outlook(world, "s") == (["s"], 0)
