"""This is the screen that lists past swarms."""

import time
from collections.abc import Callable
from contextlib import aclosing
from typing import Any, ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType

from tower import keymap
from tower.core.errors import TowerError
from tower.core.replay.summaries import Figures, Summary
from tower.core.text import count, line, short
from tower.link.client import Past
from tower.ui import cells
from tower.ui.keys import bind
from tower.ui.panes import swarm_list
from tower.ui.panes.pane import Pane
from tower.ui.screens import key_guides
from tower.ui.screens.base import BaseScreen
from tower.ui.screens.replay import ReplayScreen
from tower.ui.theme.styles import fg
from tower.ui.tree.fold_sort import matches_query

_NO_FIGURES = Figures(0, None, False, 0)
"""A swarm whose logs are still to be read is sorted by these."""
_SORTS: dict[str, Callable[[Summary], Any]] = {
    "time": lambda swarm: -swarm.start,
    "tokens": lambda swarm: -(swarm.figures or _NO_FIGURES).tokens,
    "cost": lambda swarm: -((swarm.figures or _NO_FIGURES).cost or 0),
    "threads": lambda swarm: -swarm.threads,
    "conflicts": lambda swarm: -(swarm.figures or _NO_FIGURES).conflicts,
    "project": lambda swarm: swarm.label.casefold(),
}


class SwarmListScreen(BaseScreen):
    """A SwarmListScreen lists every swarm that has a log or a recording, and opens the chosen one as a replay."""

    ACTIONS = keymap.SWARM_LIST_ACTIONS
    KEY_GUIDE = key_guides.SWARM_LIST
    FILTER_PLACEHOLDER = "project, folder, runtime or date"

    def __init__(self, past: Past, clock: Callable[[], float] = time.time) -> None:
        super().__init__(clock)
        self._past = past
        self._list = swarm_list.SwarmList()
        self._swarms: list[Summary] | None = None
        """This is None until the first list arrives."""
        self._query = ""
        self._sort = "time"

    # Drawing

    def compose(self) -> ComposeResult:
        yield Pane(self._heading_lines)
        yield self._list
        yield Pane(self._detail_lines)
        yield Pane(self._footer_lines)
        yield self._prompt

    def _heading_lines(self, width: int) -> list[Text]:
        totals = self._totals_line(width)
        if self._swarms is None:
            return [totals, Text(), Text("  Looking for past swarms…", fg("faint"))]
        if not self._swarms:
            return [totals, Text(), Text("  No log or recording of a swarm was found.", fg("faint"))]
        notes = f"by {self._sort}"
        if self._query:
            notes = f"filter: {self._query} · {notes}"
        return [totals, cells.divider("PAST SWARMS", notes, width), swarm_list.heading(width)]

    def _totals_line(self, width: int) -> Text:
        shown = self._list.swarms
        unread = sum(swarm.figures is None for swarm in self._swarms or ())
        tokens = short(sum(swarm.figures.tokens for swarm in shown if swarm.figures))
        progress = Text()
        if unread:
            tokens += "+"
            progress = Text(f"reading {count(unread, 'swarm')} ", fg("warning"))
        totals = Text.assemble((" tower ", fg("accent", bold=True)), f" {count(len(shown), 'swarm')}  {tokens} tokens")
        return cells.spread(totals, progress, width)

    def _detail_lines(self, width: int) -> list[Text]:
        swarm = self._list.selected
        if swarm is None:
            return []
        folder = Text(f" {line(swarm.cwd)}")
        if swarm.logs_gone:
            folder.append("  from its recording: the logs are gone", fg("faint"))
        return [cells.divider(swarm.id, "", width), folder]

    # The list

    def on_screen_resume(self) -> None:
        if self._swarms is None or any(swarm.figures is None for swarm in self._swarms):
            self.run_worker(self._receive_swarms(), exclusive=True)

    async def _receive_swarms(self) -> None:
        try:
            async with aclosing(self._past.swarms()) as lists:
                async for swarms in lists:
                    self._swarms = swarms
                    self._update_list(keep_selection=self._list.cursor > 0)
        except TowerError as error:
            self.show_message(str(error), "danger")

    def _update_list(self, keep_selection: bool) -> None:
        matching = [swarm for swarm in self._swarms or () if self._matches(swarm)]
        self._list.show(sorted(matching, key=_SORTS[self._sort]), keep_selection)

    def _matches(self, swarm: Summary) -> bool:
        text = " ".join((swarm_list.start_time(swarm), swarm.label, swarm.cwd, swarm.runtime, swarm.host))
        return matches_query(self._query, text.casefold(), swarm.id)

    @property
    def _filter_query(self) -> str:
        return self._query

    def _set_filter(self, query: str) -> None:
        self._query = query
        self._update_list(keep_selection=not query)

    # Keys

    def action_sort(self) -> None:
        names = list(_SORTS)
        self._sort = names[(names.index(self._sort) + 1) % len(names)]
        self._update_list(keep_selection=False)

    def action_open(self) -> None:
        if swarm := self._list.selected:
            self.show_message(f"opening {swarm.label}…")
            # This cancels the worker that reads the list. `on_screen_resume` starts that again.
            self.run_worker(self._open_replay(swarm), exclusive=True)

    def on_scroller_double_clicked(self) -> None:
        self.action_open()

    async def _open_replay(self, swarm: Summary) -> None:
        try:
            replay = ReplayScreen(await self._past.timeline(swarm.id), self._clock, self._past.transcripts(swarm.host))
        except TowerError as error:
            self.show_message(str(error), "danger")
            await self._receive_swarms()
        else:
            self.show_message("")
            self.app.push_screen(replay)

    BINDINGS: ClassVar[list[BindingType]] = [bind(keymap.OPEN, action_open)]
