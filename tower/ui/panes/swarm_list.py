"""This widget draws past swarms, one to a line."""

import time

from rich.text import Text
from textual.geometry import Size

from tower.core.replay.summaries import Summary
from tower.core.text import line, money, short, span
from tower.ui import cells
from tower.ui.panes.scroller import Scroller
from tower.ui.theme.styles import fg

_COLUMN_WIDTHS = {
    "WHEN": 16, "PROJECT": 0, "RUNTIME": 8, "TOOK": 7, "THREADS": 7, "TOKENS": 6, "~$": 6, "CONFL": 5,
}  # fmt: skip
"""The project gets the room that the other columns leave."""
_LEFT_ALIGNED = ("WHEN", "PROJECT", "RUNTIME")
_DURATION_MIN_WIDTH = 100


class SwarmList(Scroller):
    """A SwarmList is a table of past swarms with a cursor."""

    def __init__(self) -> None:
        super().__init__()
        self.swarms: list[Summary] = []

    @property
    def length(self) -> int:
        return len(self.swarms)

    @property
    def selected(self) -> Summary | None:
        return self.swarms[self.cursor] if self.swarms else None

    def show(self, swarms: list[Summary], keep_selection: bool) -> None:
        """Replaces the list. The cursor goes to the top, unless it is to stay on a swarm that is still listed."""
        kept = self.selected if keep_selection else None
        self.swarms = swarms
        self.virtual_size = Size(self.size.width, len(swarms))
        self.place_cursor(next((index for index, swarm in enumerate(swarms) if kept and swarm.id == kept.id), 0))

    def draw(self, index: int, width: int) -> Text:
        swarm = self.swarms[index]
        figures = swarm.figures
        host = f"{swarm.host} " if swarm.host else ""
        columns = [
            Text(start_time(swarm), fg("faint")),
            Text.assemble((host, fg("faint")), (line(swarm.label or swarm.id), "bold")),
            Text(swarm.runtime, fg("faint")),
            Text(span(swarm.end - swarm.start), fg("faint")),
            Text(str(swarm.threads)),
            Text(short(figures.tokens) if figures else "…"),
            Text(money(figures.cost, figures.partly_priced) if figures and figures.tokens else ""),
            Text(f"!{figures.conflicts}" if figures and figures.conflicts else "", fg("danger", bold=True)),
        ]
        return _table_row(">" if index == self.cursor else " ", columns, width)


def heading(width: int) -> Text:
    return _table_row(" ", [Text(title, fg("faint", bold=True)) for title in _COLUMN_WIDTHS], width)


def start_time(swarm: Summary) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(swarm.start))


def _table_row(marker: str, columns: list[Text], width: int) -> Text:
    widths = dict(_COLUMN_WIDTHS)
    if width < _DURATION_MIN_WIDTH:
        widths["TOOK"] = 0
    # Each column has a space before it. The marker, the project's own space and the right margin take three cells.
    widths["PROJECT"] = width - 3 - sum(room + 1 for room in widths.values() if room)
    parts = [Text(marker, fg("accent", bold=True))]
    for text, (title, room) in zip(columns, widths.items(), strict=True):
        if room > 0:
            parts.append(cells.fit(text, room, right=title not in _LEFT_ALIGNED))
    return Text(" ").join(parts)
