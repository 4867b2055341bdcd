"""The few events that a probe plays leave a tree that tells it the same as all of them would."""

import asyncio
import shutil

import pytest

from tests.archive.test_timeline import Watched
from tests.runtimes.test_captures import each_capture
from tests.support.logs import rows
from tests.support.recorded import timeline_of
from tower.archive import Archive
from tower.archive.loading import events_for_probe
from tower.config import Config
from tower.core import events as ev


def probed_facts(events):
    tree = timeline_of(events).tree
    threads = {
        t.id: (t.runtime, t.parent, t.cwd, t.in_turn, t.active_at, t.heard_at, t.lives, t.process, t.files)
        for t in tree.threads.values()
    }
    return threads, tree.writes.conflicts()


@each_capture
def test_on_real_logs(capture, tmp_path):
    shutil.copytree(capture / "home", tmp_path, dirs_exist_ok=True)
    archive = Archive({"HOME": str(tmp_path)}, Config())
    roots = [row.id for row in rows(tmp_path).values() if row.parent is None]

    async def recordings():
        return [await archive.recording(root) for root in roots]

    for events in asyncio.run(recordings()):
        assert probed_facts(events_for_probe(events)) == probed_facts(events)


@pytest.mark.parametrize("seed", range(5))
def test_on_a_random_swarm_that_is_cut_short_anywhere(seed):
    events = Watched(seed).run().recording()
    for end in range(len(events), 0, -max(1, len(events) // 10)):
        assert probed_facts(events_for_probe(events[:end])) == probed_facts(events[:end])


def test_the_steps_of_a_long_thread_are_not_played():
    events = [ev.ThreadDescribed("a", 0), ev.TurnStarted("a", 0)]
    for at in range(1000):
        events += [ev.RequestEnded("a", at), ev.ToolStarted("a", at, str(at), "ls"), ev.ToolEnded("a", at, str(at))]
    assert events_for_probe(events) == events[:2] + events[-3:]
