"""In a replay, this module draws a line of the tree as a bar in time, so that waves and stalls show at a glance."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, pairwise

from rich.text import Text

from tower.core.replay.axis import Axis
from tower.core.replay.timeline import Series, Timeline
from tower.core.states import ENDED, State
from tower.ui import cells
from tower.ui.panes.timeline_bar import gutter_width, plot_width
from tower.ui.theme.styles import fg, state_style
from tower.ui.tree.columns import LineContent, name_cell
from tower.ui.tree.lines import Line

_STATE_GLYPHS: dict[State, str] = {
    "running": "▆", "waiting": "─", "held": "░", "queued": "·", "asking": "?", "retrying": "~", "failed": "x",
    "paused": "░", "pausing": "▆", "stopping": "▆", "killed": "x", "lost": "x",
}  # fmt: skip
_LEGEND_STATES: tuple[State, ...] = "running", "waiting", "held", "queued", "asking", "retrying", "failed"


class LaneRenderer:
    """A LaneRenderer draws a thread as its name and its states up to the playhead, in line with the timeline."""

    def __init__(self, width: int, timeline: Timeline, axis: Axis) -> None:
        self._name_width = gutter_width(width) - 3
        self._lane_width = plot_width(width)
        self._timeline = timeline
        self._axis = axis

    def heading(self) -> Text:
        legend = Text()
        for state in _LEGEND_STATES:
            if legend.cell_len + len(state) + 2 <= self._lane_width:
                legend.append(_STATE_GLYPHS[state], state_style(state)).append(f" {state} ", fg("faint"))
        return Text.assemble("  ", cells.fit("THREAD", self._name_width, fg("faint", bold=True)), " ", legend)

    def content_key(self, content: LineContent, now: float) -> object:
        """A lane changes with each move of the playhead, so it is never cached."""
        return object()

    def draw(self, content: LineContent, now: float) -> Text:
        marker = Text(content.marker, fg("accent", bold=True))
        text = Text.assemble(marker, " ", name_cell(content.line, self._name_width), " ")
        if content.line.kind != "thread":
            return text
        for state, run in groupby(self._cell_states(content.line, now)):
            length = len(list(run))
            if state is None:
                text.append(" " * length)
            else:
                text.append(_STATE_GLYPHS[state] * length, state_style(state))
        return text

    def _cell_states(self, thread: Line, now: float) -> Iterator[State | None]:
        """Yields the state to draw in each cell, up to the playhead's."""
        # The thread's time in the queue is recorded under the id of its spawn call.
        ids = thread.key, thread.branches[0].row.spawn_call
        lanes = [self._timeline.lanes[name] for name in ids if name and name in self._timeline.lanes]
        last_cell = self._axis.cell(now, self._lane_width)
        edges = [*self._axis.edges(self._lane_width)[: last_cell + 1], now]
        for cell, (start, end) in enumerate(pairwise(edges)):
            states = (_dominant_state(lane.states, start, end, includes_end=cell == last_cell) for lane in lanes)
            yield next(filter(None, states), None)


def _dominant_state(states: Series[State | None], start: float, end: float, includes_end: bool) -> State | None:
    """Returns a failure that happened in this span, or else the live state that took up most of it."""
    durations: defaultdict[State, float] = defaultdict(float)
    first = max(0, bisect_right(states.times, start) - 1)
    for index in range(first, bisect_right(states.times, end)):
        state = states.values[index]
        since = states.times[index]
        if state is None or state == "done" or (since == end and not includes_end):
            continue
        if state not in ENDED:
            until = states.times[index + 1] if index + 1 < len(states.times) else end
            durations[state] += min(until, end) - max(since, start)
        elif since >= start:
            return state
    return max(durations, key=durations.__getitem__, default=None)
