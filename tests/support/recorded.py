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
    """Recorded is a mixin that makes a World record itself."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.buffer = EventBuffer()
        self.gate_log = GateLog(self.model.status_cursor())
        self.streams = {}

    def take(self, effects):
        super().take(effects)
        self.buffer.take_effects(effects)
        self.take_notes()

    def take_notes(self):
        self.buffer.take_effects(self.gate_log.take(self.snapshot()))

    def recording(self):
        for stream, drained in self.buffer.drain():
            self.streams.setdefault(stream, []).extend(codec.decode(codec.encode(drained.events)))
        return merge_streams(self.streams.values())

    def timeline(self):
        return timeline_of(self.recording())
