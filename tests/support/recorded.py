"""Records a world as the daemon does."""

from tower.archive.build_timeline import build_timeline
from tower.core.alerts.runaway import Thresholds
from tower.core.replay import codec
from tower.core.replay.buffer import EventBuffer
from tower.core.replay.gate_log import GateLog
from tower.core.replay.merge_streams import merge_streams
from tower.core.replay.timeline import Timeline


def timeline_of(events):
    for _ in build_timeline(timeline := Timeline(Thresholds()), events):
        pass
    return timeline


class Recorded:
    """To be mixed into a World."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.buffer, self.minutes, self.tracks = EventBuffer(self.tree), GateLog(self.tracker.changes), {}
        self.tree.on_stand_in = lambda event: self.buffer.note([event], self.now)

    def apply(self, event):
        super().apply(event)
        self.buffer.note([event], self.now)

    def take(self, decisions):
        super().take(decisions)
        self.take_notes()

    def take_notes(self):
        self.buffer.note(self.minutes.take(self.snapshot()), self.now)

    def recording(self):
        for track, cut in self.buffer.drain():
            self.tracks.setdefault(track, []).extend(codec.decode(codec.encode(cut.events)))
        return merge_streams(self.tracks.values())

    def timeline(self):
        return timeline_of(self.recording())
