"""A replay shows nothing before the time at which it could be seen."""

from tests.support.recorded import timeline_of
from tower.core import events as ev
from tower.core.replay.merge_streams import merge_streams


def test_an_answer_that_its_log_stamps_early_shows_from_the_hook_that_ended_the_turn():
    log = [
        ev.ThreadDescribed("a", 1),
        ev.TurnStarted("a", 1),
        ev.TurnEnded("a", 2, "done", answer="First."),
        ev.TurnStarted("a", 20),
        ev.TurnEnded("a", 21, "done", answer="Second."),
        ev.TurnStarted("a", 30),
        ev.TurnEnded("a", 31, "done", answer="Third."),
    ]
    timeline = timeline_of(merge_streams([log, [ev.TurnYielded("a", 9), ev.TurnYielded("a", 35)]]))
    shown = [(timeline.view(at).rows["a"].state, timeline.detail("a", at).answer) for at in (5, 9, 25, 33, 35)]
    assert shown == [("running", ""), ("done", "First."), ("done", "Second."), ("running", ""), ("done", "Third.")]
