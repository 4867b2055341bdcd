"""Seeking, playing and the live view agree, on random swarms under random orders."""

import random

import pytest
from msgspec.structs import replace

from tests.support.recorded import Recorded, timeline_of
from tests.support.simulation import Simulation
from tower.core import events as ev
from tower.core.replay.gate_log import Note
from tower.core.replay.playhead import Playhead


class Watched(Recorded, Simulation):
    """Keeps the live view of each instant at which the logs had caught up with the agents."""

    def __init__(self, seed):
        self.seen = {}
        super().__init__(seed)

    def look(self):
        self.take_notes()
        view = self.view()
        if not (self.late_lines or any(row.unread for row in view.rows.values())):
            self.seen[self.now] = view

    def tell(self, kind, thread, *fields, at=None, **named):
        if at is None:
            self.look()
        super().tell(kind, thread, *fields, at=at, **named)
        if kind is ev.ThreadDescribed:
            super().tell(ev.LogRead, thread, thread, thread, 0)

    def wait(self, seconds):
        self.look()
        super().wait(seconds)


def picture(view):
    """All of a view but what only the present has, which is the means of control."""
    rows = {name: replace(row, control="past", control_reason="") for name, row in view.rows.items()}
    live = {name for name, row in rows.items() if row.state not in ("done", "failed", "killed", "lost")}
    orders = {(s.order, s.holds, s.in_use, s.limit) for s in view.overview.orders if live and s.reaches}
    return rows, orders, view.overview.conflicts, {(alert.kind, alert.thread) for alert in view.overview.alerts}


@pytest.mark.parametrize("seed", range(40))
def test_a_seek_gives_the_view_that_was_live(seed):
    world = Watched(seed).run()
    timeline = world.timeline()
    moments = random.Random(seed).sample(list(world.seen), len(world.seen))
    assert len(moments) > 3
    for moment in moments:
        assert picture(timeline.view(moment)) == picture(world.seen[moment])


@pytest.mark.parametrize("seed", range(10))
def test_a_seek_gives_the_view_that_playing_from_the_start_does(seed):
    events = Watched(seed).run().recording()
    whole, rng = timeline_of(events), random.Random(seed)
    head = Playhead(whole, whole.start)
    head.toggle()
    while head.playing:
        head.advance(rng.uniform(0, (whole.end - whole.start) / head.speed / 8))
        played = timeline_of([event for event in events if event.at <= head.at]).view(head.at)
        whole.view(rng.uniform(whole.start, whole.end))
        assert whole.view(head.at) == played


def test_the_holds_come_from_the_daemons_notes():
    world = next(w for w in (Watched(seed).run() for seed in range(40)) if _held(w))
    bare = timeline_of([event for event in world.recording() if not isinstance(event, Note)])
    assert all(picture(bare.view(moment)) != picture(world.seen[moment]) for moment in _held(world))


def _held(world):
    return [at for at, view in world.seen.items() if any(row.state == "held" for row in view.rows.values())]
