"""A swarm that was closed is read again, exactly, when it is needed."""

import asyncio
import gc
import os
import time
from itertools import permutations

import pytest

from tests.support.logs import Rollout, Transcript
from tests.support.reading import Reading
from tower.ingest import skim_follower
from tower.runtimes.codex.reader import RolloutReader


def swarm(home):
    Rollout(home, "root").start().spend("1", 100).finish()
    return Rollout(home, "child", parent_thread_id="root").start().spend("2", 20).finish()


def readers():
    gc.collect()
    return sum(isinstance(thing, RolloutReader) for thing in gc.get_objects())


def test_a_closed_swarm_frees_its_readers_and_stays_closed(tmp_path):
    swarm(tmp_path)
    reading = Reading(tmp_path).update()
    before = readers()
    reading.close("root", "child")
    reading.log_set.check(["root", "child"])
    assert (reading.update().tokens(), reading.log_set.closed_swarms, readers()) == ({}, 1, before - 2)


@pytest.mark.parametrize("skimmed", [False, True])
@pytest.mark.parametrize("cause", ["growth", "watcher", "target", "hook", "longer window"])
def test_a_closed_swarm_comes_back_whole(tmp_path, monkeypatch, cause, skimmed):
    if skimmed:
        monkeypatch.setattr(skim_follower, "SKIM_THRESHOLD_BYTES", 1)
    child = swarm(tmp_path)
    reading = Reading(tmp_path).update()
    reading.close("root", "child")
    grows = cause in ("growth", "watcher")
    if grows:
        child.start().spend("3", 3)
    match cause:
        case "growth":
            reading.update()
        case "watcher":
            reading.log_set.notice(child.path)
        case "target":
            reading.log_set.open(["root"])
        case "hook":
            asyncio.run(reading.log_set.identify(reading.runtimes["codex"], "child", None))
        case "longer window":
            reading.update(since=0)
    assert reading.read().tokens() == {"root": 100, "child": 23 if grows else 20}
    assert reading.log_set.closed_swarms == 0


def test_a_thread_whose_parent_has_no_log_can_be_closed_and_opened(tmp_path):
    for name in ("a", "b"):
        Rollout(tmp_path, name, parent_thread_id="gone").start().spend(name, 5)
    reading = Reading(tmp_path).update()
    reading.close("a", "b", "gone")
    assert reading.update().tokens() == {}
    reading.log_set.open(["a"])
    assert reading.read().tokens() == {"gone": 0, "a": 5, "b": 5}


@pytest.mark.parametrize("order", [["original"], ["fork"], *permutations(["original", "fork"])])
def test_a_reply_that_two_sessions_hold_stays_with_its_owner(tmp_path, order):
    Transcript(tmp_path, "original", at=time.time() - 900).user("Go.").reply("shared", 10).reply("own", 1)
    # The copy was made after the reply had grown.
    Transcript(tmp_path, "fork").user("Go.").reply("shared", 30).reply("other", 500)
    reading = Reading(tmp_path).update()
    expected = {"original": 31, "fork": 500}
    assert reading.tokens() == expected
    reading.close(*order)
    for session in order:
        reading.log_set.open([session])
        reading.read()
    assert reading.tokens() == expected


def test_a_hook_opens_the_swarm_of_a_new_log_however_old(tmp_path):
    root = Rollout(tmp_path, "root").start()
    os.utime(root.path, (0, 0))
    reading = Reading(tmp_path).update()
    child = Rollout(tmp_path, "child", parent_thread_id="root")
    asyncio.run(reading.log_set.identify(reading.runtimes["codex"], "child", child.path))
    assert {id: thread.parent for id, thread in reading.tree.threads.items()} == {"root": None, "child": "root"}


def test_a_known_thread_is_identified_without_waiting(tmp_path):
    child = swarm(tmp_path)
    reading = Reading(tmp_path).update()
    with pytest.raises(StopIteration):
        reading.log_set.identify(reading.runtimes["codex"], "child", child.path).send(None)
