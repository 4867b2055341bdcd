"""Records a world as the daemon does."""

from tower.core.replay import codec
from tower.core.replay.developing import develop
from tower.core.replay.notes import Minutes
from tower.core.replay.reel import Reel
from tower.core.replay.splicing import splice
from tower.core.replay.tape import Tape
from tower.core.symptoms import Thresholds


def reel_of(events):
    for _ in develop(reel := Reel(Thresholds()), events):
        pass
    return reel


class Recorded:
    """To be mixed into a World."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.tape, self.minutes, self.tracks = Tape(self.tree), Minutes(self.surveyor.changes), {}
        self.tree.on_stand_in = lambda event: self.tape.note([event], self.now)

    def apply(self, event):
        super().apply(event)
        self.tape.note([event], self.now)

    def take(self, decisions):
        super().take(decisions)
        self.take_notes()

    def take_notes(self):
        self.tape.note(self.minutes.take(self.survey()), self.now)

    def recording(self):
        for track, cut in self.tape.cut():
            self.tracks.setdefault(track, []).extend(codec.decode(codec.encode(cut.events)))
        return splice(self.tracks.values())

    def reel(self):
        return reel_of(self.recording())
