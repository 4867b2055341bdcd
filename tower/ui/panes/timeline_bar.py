"""This pane draws the timeline of a replay."""

import time
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import NamedTuple

from rich.text import Text
from textual import events

from tower.core.replay.axis import Axis
from tower.core.replay.playhead import Playhead
from tower.core.replay.timeline import Timeline
from tower.core.text import short, span
from tower.ui import cells
from tower.ui.panes.pane import Pane
from tower.ui.theme.styles import Role, bg, fg


class _MarkStyle(NamedTuple):
    """A _MarkStyle says how one kind of mark is drawn on the track and named in the legend."""

    glyph: str
    label: str
    role: Role


_MARK_STYLES = {
    "conflict": _MarkStyle("!", "conflict", "danger"),
    "failure": _MarkStyle("x", "failure", "danger"),
    "rate_limit": _MarkStyle("R", "rate limit", "warning"),
    "order": _MarkStyle("o", "order", "held"),
    "alert": _MarkStyle("?", "alert", "attention"),
}
"""Where several marks share a cell, the kind that comes first here is drawn."""
_FIGURES_MIN_GUTTER_WIDTH = 24


def gutter_width(width: int) -> int:
    """Returns the number of cells to the left of the plot. The lanes use the same, so that they line up with it."""
    return min(max(width * 3 // 10, 12), 40)


def plot_width(width: int) -> int:
    return max(1, width - gutter_width(width) - 1)


class _Plot(NamedTuple):
    """A _Plot is the part of the timeline that does not depend on the playhead, at one width."""

    burn_bars: str
    thread_bars: str
    mark_kinds: Mapping[int, str]
    """This maps a cell to the kind of mark that is drawn there."""


class TimelineBar(Pane):
    """A TimelineBar plots the burn and the running threads above a track of marks. A click or a drag on it seeks."""

    ALLOW_SELECT = False

    def __init__(self, playhead: Playhead, on_seek: Callable[[], None], width: Callable[[], int]) -> None:
        super().__init__(self._timeline_lines, width)
        timeline = playhead.timeline
        self._playhead = playhead
        self._on_seek = on_seek
        self._full_axis = Axis(timeline, False)
        self._axis_without_idle = Axis(timeline, True)
        self._plots: dict[tuple[Axis, int], _Plot] = {}
        self._peak_burn = _peak_burn(timeline)
        self._peak_threads = max(timeline.working.values, default=0)

    @property
    def axis(self) -> Axis:
        return self._axis_without_idle if self._playhead.skips_idle else self._full_axis

    def _timeline_lines(self, width: int) -> list[Text]:
        timeline = self._playhead.timeline
        room = plot_width(width)
        if (self.axis, room) not in self._plots:
            self._plots[self.axis, room] = _plot(timeline, self.axis, room)
        plot = self._plots[self.axis, room]
        head_cell = self.axis.cell(self._playhead.at, room)

        def row(label: str, figure: str, graph: Text) -> Text:
            if gutter_width(width) < _FIGURES_MIN_GUTTER_WIDTH:
                figure = ""
            gutter = cells.spread(Text(f" {label}"), Text(figure), gutter_width(width) - 1)
            graph.stylize(bg("cursor"), head_cell, head_cell + 1)
            return Text.assemble((gutter.plain, fg("faint")), " ", graph)

        def bars(glyphs: str, role: Role) -> Text:
            return Text.assemble((glyphs[: head_cell + 1], fg(role)), (glyphs[head_cell + 1 :], fg("faint")))

        period = "-".join(time.strftime("%H:%M", time.localtime(at)) for at in (timeline.start, timeline.end))
        elapsed = span(self._playhead.at - timeline.start)
        return [
            cells.divider(period, _legend(plot), width),
            row("burn", f"peak {short(self._peak_burn)}/min", bars(plot.burn_bars, "accent")),
            row("working", f"peak {self._peak_threads}", bars(plot.thread_bars, "good")),
            row(elapsed, f"of {span(timeline.end - timeline.start)}", _track(plot, head_cell, room)),
        ]

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._seek_to(event.x)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if event.button:
            self._seek_to(event.x)

    def _seek_to(self, x: int) -> None:
        width = self._width
        cell = x - gutter_width(width)
        # The space before the plot counts as its start, which is otherwise hard to hit.
        if cell >= -1:
            self._playhead.seek(self.axis.time(cell / max(1, plot_width(width) - 1)))
            self._on_seek()


def _track(plot: _Plot, head_cell: int, room: int) -> Text:
    track = [Text("━", fg("accent")) if cell < head_cell else Text("─", fg("faint")) for cell in range(room)]
    for cell, kind in plot.mark_kinds.items():
        style = _MARK_STYLES[kind]
        track[cell] = Text(style.glyph, fg(style.role, bold=True))
    track[head_cell] = Text("▲", fg("text", bold=True))
    return Text().join(track)


def _legend(plot: _Plot) -> str:
    drawn = set(plot.mark_kinds.values())
    return " · ".join(f"{style.glyph} {style.label}" for kind, style in _MARK_STYLES.items() if kind in drawn)


def _plot(timeline: Timeline, axis: Axis, room: int) -> _Plot:
    edges = axis.edges(room)
    mark_kinds = {}
    for kind in reversed(_MARK_STYLES):
        for mark in timeline.marks:
            if mark.kind == kind:
                mark_kinds[axis.cell(mark.at, room)] = kind
    return _Plot(cells.bars(_burn_rates(timeline, edges)), cells.bars(_thread_peaks(timeline, edges)), mark_kinds)


def _peak_burn(timeline: Timeline) -> int:
    """Returns the most tokens that were spent within any one minute."""
    times = timeline.spent.times.tolist()
    totals = [0, *timeline.spent.values]
    peak = 0
    first = 0
    for last, at in enumerate(times, 1):
        while times[first] <= at - 60:
            first += 1
        if totals[last] - totals[first] > peak:
            peak = totals[last] - totals[first]
    return peak


def _burn_rates(timeline: Timeline, edges: list[float]) -> list[float]:
    """Returns the tokens per second between each two edges."""
    totals = [0, *(timeline.spent.before(edge) or 0 for edge in edges[1:-1]), timeline.spent.at(edges[-1]) or 0]
    rates = []
    for (start, end), (before, after) in zip(pairwise(edges), pairwise(totals), strict=True):
        rates.append((after - before) / max(end - start, 1e-3))
    return rates


def _thread_peaks(timeline: Timeline, edges: list[float]) -> list[int]:
    """Returns the most threads that ran at once between each two edges."""
    working = timeline.working
    peaks = []
    for start, end in pairwise(edges):
        first = max(0, bisect_right(working.times, start) - 1)
        peaks.append(max(working.values[first : bisect_left(working.times, end)], default=0))
    return peaks
