"""One line of the tree as a bar in time, so that waves and stalls show at a glance."""

from bisect import bisect_right
from collections import defaultdict
from itertools import groupby, pairwise

from rich.text import Text

from tower.core.replay.axis import Axis
from tower.core.replay.timeline import Series, Timeline
from tower.core.states import ENDED, State
from tower.ui import cells
from tower.ui.panes.timeline_bar import gutter, plot_width
from tower.ui.theme.styles import ink, state_ink
from tower.ui.tree.columns import Layout, Subject

_GLYPHS: dict[State, str] = {
    "running": "▆", "waiting": "─", "held": "░", "queued": "·", "asking": "?", "retrying": "~", "failed": "x",
    "paused": "░", "pausing": "▆", "stopping": "▆", "killed": "x", "lost": "x",
}  # fmt: skip
_LEGEND: tuple[State, ...] = "running", "waiting", "held", "queued", "asking", "retrying", "failed"


class Lanes(Layout):
    def __init__(self, width: int, timeline: Timeline, axis: Axis) -> None:
        super().__init__(width)
        self.name, self._room, self._timeline, self._axis = gutter(width) - 3, plot_width(width), timeline, axis

    def heading(self) -> Text:
        legend = Text()
        for state in _LEGEND:
            if legend.cell_len + len(state) + 2 <= self._room:
                legend.append(_GLYPHS[state], state_ink(state)).append(f" {state} ", ink("faint"))
        return Text.assemble("  ", cells.fit("THREAD", self.name, ink("faint", True)), " ", legend)

    def look(self, subject: Subject, now: float) -> object:
        return object()

    def draw(self, subject: Subject, now: float) -> Text:
        entry, mark = subject.line, subject.mark
        text = Text.assemble((mark, ink("accent", True)), " ", cells.fit(self.label(entry), self.name), " ")
        if entry.kind == "thread":
            edges = self._axis.edges(self._room)[: self._axis.cell(now, self._room) + 1]
            spans = list(pairwise([*edges, now]))
            # Its time in the queue is in the lane of the spawn call.
            lanes = [self._timeline.lanes.get(name or "") for name in (entry.key, entry.branches[0].row.spawn_call)]
            told = ([_telling(lane.states, *span, span is spans[-1]) for lane in lanes if lane] for span in spans)
            for state, run in groupby(next(filter(None, states), None) for states in told):
                text.append((_GLYPHS[state] if state else " ") * len(list(run)), state_ink(state) if state else "")
        return text


def _telling(states: Series[State | None], start: float, end: float, is_last: bool) -> State | None:
    """A failure that came in this span, or else the live state that took up most of it."""
    lengths: defaultdict[State, float] = defaultdict(float)
    for index in range(max(0, bisect_right(states.times, start) - 1), bisect_right(states.times, end)):
        state, since = states.values[index], states.times[index]
        if state is None or state == "done" or (since == end and not is_last):
            continue
        if state not in ENDED:
            until = states.times[index + 1] if index + 1 < len(states.times) else end
            lengths[state] += min(until, end) - max(since, start)
        elif since >= start:
            return state
    return max(lengths, key=lengths.__getitem__, default=None)
