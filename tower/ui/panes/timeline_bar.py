"""The timeline: burn, threads at work and marks, with the playhead. A click or a drag seeks."""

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
from tower.ui.theme.styles import ink, paper

_MARKS = {
    "conflict": ("!", "conflict", "danger"),
    "failure": ("x", "failure", "danger"),
    "rate_limit": ("R", "rate limit", "warning"),
    "order": ("o", "order", "held"),
    "alert": ("?", "alert", "attention"),
}
"""Where several share a cell, the first of these shows."""


def gutter(width: int) -> int:
    """The cells to the left of the plot. The lanes keep to the same, so that they line up with it."""
    return min(max(width * 3 // 10, 12), 40)


def plot_width(width: int) -> int:
    return max(1, width - gutter(width) - 1)


class _Plot(NamedTuple):
    burn: str
    working: str
    marks: Mapping[int, str]


class TimelineBar(Pane):
    ALLOW_SELECT = False

    def __init__(self, head: Playhead, on_seek: Callable[[], None]) -> None:
        super().__init__(self._draw)
        self._head, self._on_seek, timeline = head, on_seek, head.timeline
        self._axes = {squeezed: Axis(timeline, squeezed) for squeezed in (False, True)}
        self._plots: dict[tuple[Axis, int], _Plot] = {}
        totals = zip(timeline.spent.times, timeline.spent.values, strict=True)
        self._peak_burn = max((total - (timeline.spent.at(at - 60) or 0) for at, total in totals), default=0)
        self._peak_working = max(timeline.working.values, default=0)

    @property
    def axis(self) -> Axis:
        return self._axes[self._head.skips_idle]

    def _draw(self, width: int) -> list[Text]:
        head, timeline, room = self._head, self._head.timeline, plot_width(width)
        if (plot := self._plots.get((self.axis, room))) is None:
            plot = self._plots[self.axis, room] = _plot(timeline, self.axis, room)
        here = self.axis.cell(head.at, room)

        def row(name: str, figure: str, drawn: Text) -> Text:
            drawn.stylize(paper("cursor"), here, here + 1)
            label = cells.spread(Text(f" {name}"), Text(figure), gutter(width) - 1)
            return Text.assemble((label.plain, ink("faint")), " ", drawn)

        def bars(drawn: str, meaning: str) -> Text:
            return Text.assemble((drawn[: here + 1], ink(meaning)), (drawn[here + 1 :], ink("faint")))

        track = [Text("━" if cell < here else "─", ink("accent" if cell < here else "faint")) for cell in range(room)]
        for cell, kind in plot.marks.items():
            track[cell] = Text(_MARKS[kind][0], ink(_MARKS[kind][2], True))
        track[here] = Text("▲", ink("text", True))
        kinds = set(plot.marks.values())
        legend = " · ".join(f"{glyph} {words}" for kind, (glyph, words, _) in _MARKS.items() if kind in kinds)
        ends = "-".join(time.strftime("%H:%M", time.localtime(at)) for at in (timeline.start, timeline.end))
        roomy = gutter(width) >= 24
        return [
            cells.rule(ends, legend, width),
            row("burn", f"peak {short(self._peak_burn)}/min" * roomy, bars(plot.burn, "accent")),
            row("at work", f"peak {self._peak_working}" * roomy, bars(plot.working, "good")),
            row(
                span(head.at - timeline.start), f"of {span(timeline.end - timeline.start)}" * roomy, Text().join(track)
            ),
        ]

    def _seek(self, x: int) -> None:
        width = self.app.size.width
        if x >= gutter(width) - 1:
            self._head.seek(self.axis.time((x - gutter(width)) / max(1, plot_width(width) - 1)))
            self._on_seek()

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._seek(event.x)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if event.button:
            self._seek(event.x)


def _plot(timeline: Timeline, axis: Axis, room: int) -> _Plot:
    edges, working = axis.edges(room), timeline.working
    totals = [0, *(timeline.spent.before(edge) or 0 for edge in edges[1:-1]), timeline.spent.at(edges[-1]) or 0]
    spans = [max(after - before, 1e-3) for before, after in pairwise(edges)]
    rates = [(after - before) / length for (before, after), length in zip(pairwise(totals), spans, strict=True)]
    counts = [
        max(working.values[max(0, bisect_right(working.times, start) - 1) : bisect_left(working.times, end)] or [0])
        for start, end in pairwise(edges)
    ]
    marks = {
        axis.cell(mark.at, room): kind for kind in reversed(_MARKS) for mark in timeline.marks if mark.kind == kind
    }
    return _Plot(cells.bars(rates), cells.bars(counts), marks)
