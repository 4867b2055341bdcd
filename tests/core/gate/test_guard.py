"""Write protection, on a clock that the test moves."""

from itertools import count

import pytest

from tests.support.world import World
from tower.core import events as ev
from tower.runtimes.claude import tools as claude
from tower.runtimes.codex import tools as codex

FILE = "/shop/cart.py"
_calls = count()


@pytest.fixture
def world():
    world = World()
    world.family("root", "a", "b")
    world.order("guard root protect")
    return world


def touch(world, thread, kind, finish=True):
    ticket = world.ask(thread, "tool", call=str(next(_calls)), files=((FILE, kind),))
    if finish and ticket in world.answers:
        world.tell(ev.ToolEnded, thread, ticket.call)
    return ticket


def test_a_stale_whole_write_is_refused_with_who_and_what_to_do(world):
    touch(world, "b", "read")
    touch(world, "a", "edit")
    refusal = world.answers[touch(world, "b", "replace")]
    assert (f"a changed {FILE}" in refusal.reason, "Read the file again" in refusal.reason) == (True, True)
    assert not refusal.final
    touch(world, "b", "read")
    assert world.granted(touch(world, "b", "replace"))
    assert world.granted(touch(world, "b", "replace"))


def test_an_edit_goes_through_but_is_no_look_at_the_whole_file(world):
    touch(world, "a", "replace")
    assert world.granted(touch(world, "b", "edit"))
    assert not world.granted(touch(world, "b", "replace"))


def test_a_write_is_held_behind_one_that_is_under_way_and_judged_again_after(world):
    for name in "ab":
        touch(world, name, "read")
    first, second = touch(world, "a", "replace", finish=False), touch(world, "b", "replace")
    assert world.snapshot().status("b").reason == f"wants {FILE}, after a"
    world.tell(ev.ToolEnded, "a", first.call)
    assert "a changed" in world.answers[second].reason


def test_a_read_during_anothers_write_may_have_missed_it(world):
    write = touch(world, "a", "replace", finish=False)
    touch(world, "b", "read")
    world.tell(ev.ToolEnded, "a", write.call)
    world.tell(ev.FileRead, "b", FILE)
    assert not world.granted(touch(world, "b", "replace"))


def test_a_write_that_was_paused_is_judged_when_it_is_let_go(world):
    touch(world, "b", "read")
    world.order("pause b")
    held = touch(world, "b", "replace")
    touch(world, "a", "replace")
    world.order("resume b")
    assert not world.granted(held)


def test_a_write_that_only_the_log_shows_counts(world):
    world.tell(ev.FileWritten, "a", FILE)
    assert not world.granted(touch(world, "b", "replace"))


def test_a_hand_off_is_let_through_in_both_directions(world):
    touch(world, "root", "replace")
    world.start("late", "root")
    assert world.granted(touch(world, "late", "replace"))
    assert not world.granted(touch(world, "root", "replace"))
    world.tell(ev.TurnEnded, "late", "done")
    assert world.granted(touch(world, "root", "replace"))


def test_a_write_that_never_ends_does_not_hold_another_for_ever(world):
    touch(world, "a", "edit", finish=False)
    waiting = touch(world, "b", "edit")
    world.wait(121)
    assert "a is still writing" in world.answers[waiting].reason


def test_under_warn_a_stale_write_waits_only_a_moment_and_goes_through(world):
    world.order("guard root warn")
    touch(world, "a", "replace", finish=False)
    stale = touch(world, "b", "replace")
    assert (world.granted(stale), world.state("b")) == (False, "running")
    world.wait(6)
    assert world.granted(stale)


@pytest.mark.parametrize(
    ("use", "touches"),
    [
        (claude.describe("Write", {"file_path": "/x"}), [("/x", "replace")]),
        (
            claude.describe("Bash", {"command": "cd src; cat a; echo > a"}),
            [("/shop/src/a", "read"), ("/shop/src/a", "replace")],
        ),
        (
            claude.describe("Bash", {"command": "sed s/x/y/ a > b && mv b a"}),
            [("/shop/a", "read"), ("/shop/b", "replace"), ("/shop/b", "replace"), ("/shop/a", "edit")],
        ),
        (
            codex.describe("apply_patch", {"command": "*** Update File: a\n*** Move to: b\n+*** Add File: no\n"}),
            [("/shop/a", "edit"), ("/shop/b", "replace")],
        ),
        (
            codex.describe("Bash", {"command": "apply_patch <<E\n*** Begin Patch\n*** Add File: a\nE"}),
            [("/shop/a", "replace")],
        ),
    ],
)
def test_what_a_call_touches(use, touches):
    assert use.touches("/shop") == touches


@pytest.mark.parametrize(
    ("command", "touch"),
    [
        ('old=$(cat a); sleep 1; echo "$old x" > a', "edit"),
        ('echo "$(< a) x" > a', "edit"),
        ("cat a | sort > b; cat b > a", "edit"),
        ("cat a 2>/dev/null; echo x > a", "replace"),
        ("cat a && echo x > a", "replace"),
        ("cp a a.bak; echo x > a", "replace"),
    ],
)
def test_a_command_that_writes_back_what_it_has_just_read_is_an_edit(command, touch):
    assert claude.describe("Bash", {"command": command}).touches("/shop")[-1] == ("/shop/a", touch)
