"""Seeking, playing and the live view agree, on random swarms under random orders."""

import asyncio
import json
import random

import pytest
from msgspec.structs import replace

from tests.runtimes.test_captures import each_capture
from tests.support.recorded import Recorded, timeline_of
from tests.support.seeds import seeds
from tests.support.simulation import Simulation
from tower.archive import Archive
from tower.config import Config
from tower.core import events as ev
from tower.core.orders.scope import EVERYTHING
from tower.core.orders.types import Kill
from tower.core.replay import routine
from tower.core.replay.gate_log import Governed, Note
from tower.core.replay.playhead import Playhead
from tower.core.view.types import OrderStatus

KILL = Kill(EVERYTHING, "all", 2, victims=("a",))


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


@pytest.mark.parametrize("seed", seeds(14))
def test_a_seek_gives_the_view_that_was_live(seed):
    world = Watched(seed).run()
    timeline = world.timeline()
    moments = random.Random(seed).sample(list(world.seen), len(world.seen))
    assert len(moments) > 3
    for moment in moments:
        assert picture(timeline.view(moment)) == picture(world.seen[moment])


@pytest.mark.parametrize("seed", seeds(4))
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


def assert_routine_work_changes_nothing(events, monkeypatch):
    """Compares a timeline with one in which no thread is ever steady, so that each event gets a frame of its own."""
    quick = timeline_of(events)
    with monkeypatch.context() as patched:
        patched.setattr(routine, "is_steady", lambda *_: False)
        patched.setattr(routine, "may_loop", lambda *_: True)
        slow = timeline_of(events)
    assert (quick.moments, quick.last, sorted(quick.marks)) == (slow.moments, slow.last, sorted(slow.marks))
    for moment in sorted({event.at for event in events}):
        assert quick.view(moment) == slow.view(moment)
    return quick, slow


@each_capture
def test_to_pass_over_routine_work_changes_no_view_of_real_logs(capture, monkeypatch):
    archive = Archive({"HOME": str(capture / "home")}, Config())
    expected = json.loads((capture / "expected.json").read_text())
    for root in (thread["id"] for thread in expected["threads"] if thread["parent"] is None):
        assert_routine_work_changes_nothing(asyncio.run(archive.recording(root)), monkeypatch)


def random_work(rng):
    """Returns one thread's events, in which calls overlap, repeat, and are reported twice or never end."""
    events = [ev.ThreadDescribed("a", 1), ev.TurnStarted("a", 1)]
    at = 1
    for step in range(120):
        at += rng.choice((0, 0, 1, 700))
        call = str(step // 6 + rng.randint(-1, 1))
        tokens = ev.Tokens(input=rng.randint(1, 99))
        usual = (
            ev.ToolStarted("a", at, call, f"run {call}", fingerprint=rng.choice((1, step))),
            ev.ToolEnded("a", at, call),
            ev.TokensSpent("a", at, tokens, rng.choice(("x", "y", None)), step, cost=rng.random()),
            rng.choice((ev.RequestStarted, ev.RequestEnded, ev.HookCalled))("a", at),
            rng.choice((ev.FileWritten("a", at, f"/{call}"), ev.CheckRan("a", at, "pytest", rng.randint(0, 1)))),
        )
        rare = (
            ev.ToolStarted("a", at, call, "wait", rng.choice(("wait", "ask"))),
            ev.SpawnRequested(call, at, "a", "child", "a task"),
            ev.QuestionAsked("a", at, "why?"),
            ev.RequestRetried("a", at, "429", "rate_limit"),
            ev.EndReported("a", at, "", "failed"),
            ev.ProcessLost("a", at),
            ev.LogRead("a", at, "key", "/log", step),
            ev.TurnEnded("a", at, "done"),
            ev.TurnStarted("a", at),
        )
        events.append(rng.choice(rare if rng.random() < 0.06 else usual))
    return events


@pytest.mark.parametrize("seed", seeds(60))
def test_to_pass_over_routine_work_changes_no_view_of_random_work(seed, monkeypatch):
    assert_routine_work_changes_nothing(random_work(random.Random(seed)), monkeypatch)


def steps(fingerprints):
    events = [ev.ThreadDescribed("a", 0), ev.TurnStarted("a", 0)]
    for at, fingerprint in enumerate(fingerprints, 1):
        events += [
            ev.ToolStarted("a", at, str(at), "ls", fingerprint=fingerprint),
            ev.ToolEnded("a", at + 0.5, str(at)),
        ]
    return events


def test_steady_work_takes_no_frames_and_a_loop_is_still_marked(monkeypatch):
    quick, slow = assert_routine_work_changes_nothing(steps(range(1, 101)), monkeypatch)
    assert (len(quick.lanes["a"].frames.values), len(slow.lanes["a"].frames.values)) == (2, 201)
    looping, _ = assert_routine_work_changes_nothing(steps([1, 2] * 10), monkeypatch)
    assert [mark.words for mark in looping.marks] == ["a: `ls` 8 times with no progress, 0 tokens"]


def test_a_parent_whose_log_is_missing_has_a_row_as_it_does_live():
    events = [ev.ThreadDescribed(child, at, parent="gone", root="gone") for at, child in enumerate("ab", 1)]
    timeline = timeline_of([*events, ev.TurnStarted("a", 3)])
    rows = timeline.view(timeline.last).rows
    assert {row.id: row.parent for row in rows.values()} == {"gone": None, "a": "gone", "b": "gone"}
    assert timeline.detail("gone", timeline.last).calls == ()


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ([], ("killed", "stopped")),
        ([ev.ClientChanged("a", 2, 4100)], ("done", "interrupted")),
        ([ev.TurnStarted("a", 9)], ("done", "interrupted")),
        ([ev.TurnStarted("a", 9), Governed("a", 2, (OrderStatus.unenforced(KILL, "a"),))], ("killed", "stopped")),
    ],
    ids=["exited", "seen open", "went on", "killed by the operator"],
)
def test_a_stopped_turn_of_a_session_that_stayed_open_was_interrupted(more, expected):
    events = [ev.ThreadDescribed("a", 1), ev.TurnStarted("a", 1), ev.TurnEnded("a", 3, "killed"), *more]
    timeline = timeline_of(sorted(events, key=lambda event: event.at))
    row = timeline.view(5).rows["a"]
    assert (row.state, row.reason) == expected
    assert any(mark.kind == "failure" for mark in timeline.marks) == (row.state == "killed")
