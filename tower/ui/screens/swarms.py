"""This is the screen that lists past swarms, and searches them."""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing
from typing import Any, ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType

from tower import days, keymap
from tower.core.errors import TowerError
from tower.core.replay.summaries import Summary
from tower.core.search import DEFAULT_LIMIT, MAX_QUERY_CHARS, Hit, Query, fold
from tower.core.text import count, money, short
from tower.core.view.hosts import qualified
from tower.link import messages as msg
from tower.link.client import Past
from tower.ui import cells
from tower.ui.keys import bind
from tower.ui.panes import swarm_list, swarm_preview
from tower.ui.panes.pane import Pane
from tower.ui.screens import key_guides
from tower.ui.screens.base import BaseScreen
from tower.ui.screens.replay import ReplayScreen
from tower.ui.theme.styles import fg
from tower.ui.tree.fold_sort import matches_query

_SORTS: dict[str, Callable[[Summary], Any]] = {
    "time": lambda swarm: -swarm.start,
    "tokens": lambda swarm: -swarm.figures.tokens,
    "cost": lambda swarm: -(swarm.figures.cost or 0),
    "threads": lambda swarm: -swarm.threads,
    "conflicts": lambda swarm: -swarm.figures.conflicts,
    "project": lambda swarm: swarm.label.casefold(),
}
_TYPING_PAUSE_S = 0.15
"""The logs are searched once no key has been typed for this long."""
_PREVIEW_SHARE = 1 / 3
_MAX_PREVIEW_LINES = 14
_MIN_PREVIEW_LINES = 5


class SwarmListScreen(BaseScreen):
    """A SwarmListScreen lists every swarm that has a log or a recording, and opens the chosen one as a replay.

    What is typed after `/` filters the lines of the list at once. The swarms in whose logs it occurs follow.
    """

    ACTIONS = keymap.SWARM_LIST_ACTIONS
    KEY_GUIDE = key_guides.SWARM_LIST
    FILTER_PLACEHOLDER = "words from a prompt, a reply, a command or a path; a project, branch or date"

    def __init__(self, past: Past, clock: Callable[[], float] = time.time) -> None:
        super().__init__(clock)
        self._past = past
        self._list = swarm_list.SwarmList()
        self._listed = msg.Listed([], progress=0.0)
        self._filter_texts: dict[str, str] = {}
        self._query = ""
        self._sort = "time"
        self._found = msg.Found([])
        self._is_searching = False
        self._chosen_hits: dict[str, int] = {}
        """This gives the place of the hit that enter opens, for each swarm in which the operator has chosen one."""

    # Drawing

    def compose(self) -> ComposeResult:
        yield Pane(self._heading_lines)
        yield self._list
        yield Pane(self._preview_lines)
        yield Pane(self._footer_lines)
        yield self._prompt

    def _heading_lines(self, width: int) -> list[Text]:
        notes = f"by {self._sort}"
        if self._query:
            notes = f"filter: {self._query} · {notes}"
        lines = [self._totals_line(width), cells.divider("PAST SWARMS", notes, width), swarm_list.heading(width)]
        if not (self._list.swarms or self._is_searching or self._listed.progress is not None):
            words = "Nothing matches." if self._listed.swarms else "No log or recording of a swarm was found."
            lines.append(Text(f"  {words}", fg("faint")))
        return lines

    def _totals_line(self, width: int) -> Text:
        shown = [swarm.figures for swarm in self._list.swarms]
        still_growing = "" if self._listed.progress is None else "+"
        totals = Text.assemble((" tower ", fg("accent", bold=True)), f" {count(len(shown), 'swarm')}")
        totals.append(f"  {short(sum(figures.tokens for figures in shown))}{still_growing} tokens")
        if costs := [figures.cost for figures in shown if figures.cost is not None]:
            totals.append(f"  ~${money(sum(costs), any(figures.partly_priced for figures in shown))}")
        return cells.spread(totals, self._notice(), width)

    def _notice(self) -> Text:
        if self._listed.progress is not None:
            return cells.progress("reading logs", self._listed.progress)
        if self._is_searching:
            return cells.progress("searching", self._found.progress or 0.0)
        if self._found.more:
            return Text(f"newest {len(self._found.hits)} hits only: add a word ", fg("warning"))
        return Text()

    def _preview_lines(self, width: int) -> list[Text]:
        swarm = self._list.selected
        if swarm is None:
            return []
        height = min(max(_MIN_PREVIEW_LINES, int(self.size.height * _PREVIEW_SHARE)), _MAX_PREVIEW_LINES)
        hits = self._list.hits.get(swarm.id, [])
        return swarm_preview.lines(swarm, self._list.words, hits, self._chosen_hits.get(swarm.id, 0), width, height)

    # The list

    def on_mount(self) -> None:
        self.run_worker(self._receive_swarms(), group="list")

    async def _receive_swarms(self) -> None:
        try:
            async with aclosing(self._past.swarms()) as replies:
                async for listed in replies:
                    self._listed = listed
                    self._filter_texts = {}
                    self._update_list(keep_selection=self._list.cursor > 0)
        except TowerError as error:
            self._listed = msg.Listed(self._listed.swarms)
            self.show_message(str(error), "danger")

    def _update_list(self, keep_selection: bool) -> None:
        self._list.hits = _hits_by_swarm(self._found.hits, self._listed.swarms)
        matching = [swarm for swarm in self._listed.swarms if swarm.id in self._list.hits or self._matches(swarm)]
        self._list.show(sorted(matching, key=_SORTS[self._sort]), keep_selection)

    def _matches(self, swarm: Summary) -> bool:
        if not self._query:
            return True
        if swarm.id not in self._filter_texts:
            place = (days.minute_of(swarm.start), swarm.label, swarm.cwd, swarm.runtime, swarm.host, swarm.branch)
            about = (swarm.title, swarm.first_prompt, swarm.last_prompt, swarm_list.verdict(swarm).plain)
            self._filter_texts[swarm.id] = fold(" ".join((*place, *about)))
        return matches_query(fold(self._query), self._filter_texts[swarm.id], swarm.id)

    # The search

    @property
    def _filter_query(self) -> str:
        return self._query

    def _set_filter(self, query: str) -> None:
        if query == self._query:
            return
        self._query = query[:MAX_QUERY_CHARS]
        words = self._list.words = Query(self._query)
        # The hits that still match stay, so that the list does not empty and fill again with each letter.
        self._found = msg.Found([hit for hit in self._found.hits if words.matches(hit.excerpt)])
        self._chosen_hits = {}
        if words.words and not self._is_searching:
            self._is_searching = True
            self.run_worker(self._search(), group="search")
        self._update_list(keep_selection=not query)

    async def _search(self) -> None:
        """Searches until the hits are those of what is typed. No search is cut short, since it may be indexing."""
        answered = None
        while self._list.words.words and (asked := self._query) != answered:
            await asyncio.sleep(_TYPING_PAUSE_S)
            if asked == self._query:
                await self._receive_hits(asked)
                answered = asked if asked == self._query else None
        self._is_searching = False
        self._redraw()

    async def _receive_hits(self, query: str) -> None:
        try:
            async with aclosing(self._past.search(query, DEFAULT_LIMIT)) as replies:
                async for found in replies:
                    if query == self._query:
                        self._found = found
                        self._chosen_hits = {}
                        self._update_list(keep_selection=self._list.cursor > 0)
        except TowerError as error:
            self.show_message(str(error), "danger")

    def _step_through_hits(self, step: int) -> None:
        swarm = self._list.selected
        if swarm is None or swarm.id not in self._list.hits:
            self.show_message(f"this swarm has no hits{self.keys.hint(keymap.FILTER, ': {} searches')}")
            return
        self._chosen_hits[swarm.id] = (self._chosen_hits.get(swarm.id, 0) + step) % len(self._list.hits[swarm.id])
        self._redraw()

    # Keys

    @property
    def _is_loading(self) -> bool:
        """A search that reports progress is building the index. That takes too long for the listed swarms to wait."""
        if not self._list.swarms:
            return self._is_searching or self._listed.progress is not None
        return self._is_searching and self._found.progress is None

    def action_next_match(self) -> None:
        self._step_through_hits(1)

    def action_last_match(self) -> None:
        self._step_through_hits(-1)

    def action_sort(self) -> None:
        names = list(_SORTS)
        self._sort = names[(names.index(self._sort) + 1) % len(names)]
        self._update_list(keep_selection=False)

    def action_open(self) -> None:
        if swarm := self._list.selected:
            hits = self._list.hits.get(swarm.id)
            hit = hits[self._chosen_hits.get(swarm.id, 0)] if hits else None
            self.show_message(f"opening {swarm.label}…")
            self.run_worker(self._open_replay(swarm, hit), group="open", exclusive=True)

    def on_scroller_double_clicked(self) -> None:
        self.action_open()

    async def _open_replay(self, swarm: Summary, hit: Hit | None) -> None:
        try:
            with self.app.type_ahead.opening():
                timeline = await self._past.timeline(swarm.id)
        except TowerError as error:
            self.show_message(str(error), "danger")
            return
        self.show_message("")
        # A title belongs to no moment, so the replay then opens as it does without a search.
        moment = hit if hit and hit.kind != "title" else None
        read, examine = self._past.transcripts(swarm.host), self._past.reviews(swarm.host)
        self.app.push_screen(ReplayScreen(timeline, self._clock, read, hit=moment, examine=examine))

    BINDINGS: ClassVar[list[BindingType]] = [
        bind(keymap.OPEN, action_open),
        bind(keymap.NEXT_MATCH, action_next_match),
        bind(keymap.LAST_MATCH, action_last_match),
    ]


def _hits_by_swarm(hits: list[Hit], swarms: list[Summary]) -> dict[str, list[Hit]]:
    """Groups the hits, oldest first. A thread is looked up, since it may hang below a plan or another session."""
    if not hits:
        return {}
    owners = {qualified(swarm.host, thread): swarm.id for swarm in swarms for thread in swarm.descendants}
    grouped: dict[str, list[Hit]] = {}
    for hit in sorted(hits, key=lambda hit: (hit.kind == "title", hit.at)):
        thread = qualified(hit.host, hit.thread)
        grouped.setdefault(owners.get(thread, thread), []).append(hit)
    return grouped
