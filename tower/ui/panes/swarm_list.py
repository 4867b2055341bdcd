"""This widget draws past swarms, one to a line."""

from typing import NamedTuple

from rich.text import Text
from textual.geometry import Size

from tower import days
from tower.core.replay.summaries import Summary
from tower.core.search import Hit, Query
from tower.core.text import line, money, short, span
from tower.core.verdicts import GRAVE, WORDS
from tower.ui import cells
from tower.ui.panes.scroller import Scroller
from tower.ui.theme.styles import fg, state_style


class _Column(NamedTuple):
    """A _Column is shown on a screen that has at least `needs` cells."""

    width: int
    needs: int = 0
    is_figure: bool = False


_SWARM = "SWARM"
_COLUMNS = {
    "WHEN": _Column(11),
    _SWARM: _Column(0),
    "BRANCH": _Column(10, 76),
    "VERDICT": _Column(14, 60),
    "RUNTIME": _Column(8, 116),
    "TOOK": _Column(6, 140, is_figure=True),
    "THREADS": _Column(7, 116, is_figure=True),
    "TOKENS": _Column(6, 100, is_figure=True),
    "~$": _Column(7, is_figure=True),
}
"""The swarm's own column gets the room that the others leave."""
_WIDE_COLUMNS = {"WHEN": 16, "BRANCH": 20, "VERDICT": 15}
_WIDE_MIN_WIDTH = 140
_EXCERPT_LEAD_CHARS = 5


class SwarmList(Scroller):
    """A SwarmList is a table of past swarms with a cursor."""

    def __init__(self) -> None:
        super().__init__()
        self.swarms: list[Summary] = []
        self.words = Query("")
        self.hits: dict[str, list[Hit]] = {}
        """These are the places where the words were found, oldest first, by the id of their swarm."""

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
        started = days.minute_of(swarm.start)
        columns = [
            Text(started if width >= _WIDE_MIN_WIDTH else started.partition("-")[2], fg("faint")),
            self._description(swarm),
            Text(swarm.branch, fg("faint")),
            verdict(swarm),
            Text(swarm.runtime, fg("faint")),
            Text(span(swarm.end - swarm.start), fg("faint")),
            Text(str(swarm.threads)),
            Text(short(figures.tokens)),
            Text(money(figures.cost, figures.partly_priced) if figures.tokens else ""),
        ]
        return _table_row(">" if index == self.cursor else " ", columns, width)

    def _description(self, swarm: Summary) -> Text:
        """Names the swarm by its project and its title or prompt. A hit elsewhere takes the place of those."""
        label = line(swarm.label or swarm.id)
        about = swarm.title or swarm.first_prompt
        if swarm.id in self.hits and not self.words.matches(about):
            about = self.words.excerpt(self.hits[swarm.id][0].excerpt, _EXCERPT_LEAD_CHARS)
        name = Text.assemble((f"{swarm.host} " if swarm.host else "", fg("faint")), (label, "bold"))
        # Some runtimes put the title into the label.
        if about not in label:
            name += Text(": ") + highlighted(about, self.words)
        return name


def heading(width: int) -> Text:
    return _table_row(" ", [Text(title, fg("faint", bold=True)) for title in _COLUMNS], width)


def highlighted(text: str, words: Query) -> Text:
    shown = Text(line(text, 1000))
    for start, end in words.spans(shown.plain):
        shown.stylize(fg("accent", bold=True), start, end)
    return shown


def verdict(swarm: Summary) -> Text:
    """Says how the swarm ended, after the number of its write conflicts. Only one that is done has a verdict."""
    figures = swarm.figures
    text = Text.assemble((f"!{figures.conflicts} " if figures.conflicts else "", fg("danger", bold=True)))
    if figures.state != "done" and figures.verdict not in ("accepted", "reverted"):
        text.append(figures.state, state_style(figures.state))
    elif figures.verdict:
        words = "untested" if figures.verdict == "untested" else WORDS[figures.verdict]
        text.append(words, fg("danger" if figures.verdict in GRAVE else "faint"))
    return text


def _table_row(marker: str, columns: list[Text], width: int) -> Text:
    widths = {title: column.width for title, column in _COLUMNS.items() if width >= column.needs}
    if width >= _WIDE_MIN_WIDTH:
        widths |= _WIDE_COLUMNS
    # Each column has a space before it. The marker and the right margin take two more cells.
    widths[_SWARM] = width - 2 - sum(room + 1 for room in widths.values())
    parts = [Text(marker, fg("accent", bold=True))]
    for text, (title, column) in zip(columns, _COLUMNS.items(), strict=True):
        if title in widths:
            parts.append(cells.fit(text, widths[title], right=column.is_figure))
    return Text(" ").join(parts)
