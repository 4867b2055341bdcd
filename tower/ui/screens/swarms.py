"""The list of past swarms."""

import time
from collections.abc import Callable
from contextlib import aclosing
from typing import Any

from rich.text import Text
from textual.app import ComposeResult
from textual.geometry import Size

from tower.core.errors import TowerError
from tower.core.replay.summaries import Figures, Summary
from tower.core.text import count, line, money, short, span
from tower.link.client import Past
from tower.ui import cells, keys
from tower.ui.panes.pane import Pane
from tower.ui.panes.scroller import Scroller
from tower.ui.screens.base import BaseScreen
from tower.ui.screens.replay import ReplayScreen
from tower.ui.theme.styles import ink

_UNREAD = Figures(0, None, False, 0)
_SORTS: dict[str, Callable[[Summary], Any]] = {
    "time": lambda swarm: -swarm.start,
    "tokens": lambda swarm: -(swarm.figures or _UNREAD).tokens,
    "cost": lambda swarm: -((swarm.figures or _UNREAD).cost or 0),
    "threads": lambda swarm: -swarm.threads,
    "conflicts": lambda swarm: -(swarm.figures or _UNREAD).conflicts,
    "project": lambda swarm: swarm.label.casefold(),
}
_HEADS = "WHEN", "PROJECT", "RUNTIME", "TOOK", "THREADS", "TOKENS", "~$", "CONFL"


def _when(swarm: Summary) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(swarm.start))


def _spaced(mark: str, parts: list[Text], width: int) -> Text:
    figures = 7 if width >= 100 else 0, 7, 6, 6, 5
    widths = (16, width - 29 - sum(room + 1 for room in figures if room), 8, *figures)
    columns = enumerate(zip(parts, widths, strict=True))
    fitted = (cells.fit(part, room, right=index > 2) for index, (part, room) in columns if room > 0)
    return Text(" ").join([Text(mark, ink("accent", True)), *fitted])


class _List(Scroller):
    def __init__(self) -> None:
        super().__init__()
        self.shown: list[Summary] = []

    @property
    def length(self) -> int:
        return len(self.shown)

    @property
    def selected(self) -> Summary | None:
        return self.shown[self.cursor] if self.shown else None

    def show(self, swarms: list[Summary], follow: bool) -> None:
        """With `follow`, the cursor stays on its swarm."""
        before, self.shown = self.selected, swarms
        self.virtual_size = Size(self.size.width, len(swarms))
        self.place(next((n for n, swarm in enumerate(swarms) if follow and before and swarm.id == before.id), 0))

    def draw(self, index: int, width: int) -> Text:
        swarm = self.shown[index]
        figures = swarm.figures or _UNREAD
        parts = [
            Text(_when(swarm), ink("faint")),
            Text.assemble((f"{swarm.host} " * bool(swarm.host), ink("faint")), (line(swarm.label or swarm.id), "bold")),
            Text(swarm.runtime, ink("faint")),
            Text(span(swarm.end - swarm.start), ink("faint")),
            Text(str(swarm.threads)),
            Text(short(figures.tokens) if swarm.figures else "…"),
            Text(money(figures.cost, figures.partly_priced) if figures.tokens else ""),
            Text(f"!{figures.conflicts}" if figures.conflicts else "", ink("danger", True)),
        ]
        return _spaced(">" if index == self.cursor else " ", parts, width)


class SwarmListScreen(BaseScreen):
    KEYS = keys.SWARMS

    def __init__(self, past: Past, clock: Callable[[], float] = time.time) -> None:
        super().__init__(clock)
        self._past, self._list = past, _List()
        self._swarms: list[Summary] | None = None
        self._words, self._sort = "", "time"

    def compose(self) -> ComposeResult:
        yield Pane(self._heading)
        yield self._list
        yield from map(Pane, (self._details, self._footer))
        yield self._prompt

    def _heading(self, width: int) -> list[Text]:
        shown = self._list.shown
        unread = sum(swarm.figures is None for swarm in self._swarms or ())
        tokens = sum(swarm.figures.tokens for swarm in shown if swarm.figures)
        totals = f" {count(len(shown), 'swarm')}  {short(tokens)}{'+' * bool(unread)} tokens"
        reading = Text(f"reading {count(unread, 'swarm')} " if unread else "", ink("warning"))
        top = cells.spread(Text.assemble((" tower ", ink("accent", True)), totals), reading, width)
        if not self._swarms:
            words = "Looking for past swarms…" if self._swarms is None else "No log or recording of a swarm was found."
            return [top, Text(), Text(f"  {words}", ink("faint"))]
        notes = f"filter: {self._words} · " * bool(self._words) + f"by {self._sort}"
        heads = _spaced(" ", [Text(head, ink("faint", True)) for head in _HEADS], width)
        return [top, cells.rule("PAST SWARMS", notes, width), heads]

    def _details(self, width: int) -> list[Text]:
        if (swarm := self._list.selected) is None:
            return []
        gone = "  from its recording: the logs are gone" * swarm.logs_gone
        return [cells.rule(swarm.id, "", width), Text.assemble(f" {line(swarm.cwd)}", (gone, ink("faint")))]

    def on_screen_resume(self) -> None:
        if self._swarms is None or any(swarm.figures is None for swarm in self._swarms):
            self.run_worker(self._take_swarms(), exclusive=True)

    async def _take_swarms(self) -> None:
        try:
            async with aclosing(self._past.swarms()) as lists:
                async for self._swarms in lists:
                    self._arrange(follow=self._list.cursor > 0)
        except TowerError as error:
            self._say(str(error), "danger")

    def _arrange(self, follow: bool = False) -> None:
        def matches(swarm: Summary) -> bool:
            text = " ".join((_when(swarm), swarm.label, swarm.cwd, swarm.runtime, swarm.host)).casefold()
            return all(word in text or (len(word) >= 6 and word in swarm.id) for word in self._words.casefold().split())

        self._list.show(sorted(filter(matches, self._swarms or ()), key=_SORTS[self._sort]), follow)

    @property
    def _query(self) -> str:
        return self._words

    def _filter(self, query: str) -> None:
        self._words = query
        self._arrange(follow=not query)

    def action_sort(self) -> None:
        names = list(_SORTS)
        self._sort = names[(names.index(self._sort) + 1) % len(names)]
        self._arrange()

    def action_open(self) -> None:
        if swarm := self._list.selected:
            self._say(f"opening {swarm.label}…")
            # In the place of the worker that reads the list, which goes on when this screen is back.
            self.run_worker(self._open(swarm), exclusive=True)

    async def _open(self, swarm: Summary) -> None:
        try:
            replay = ReplayScreen(await self._past.timeline(swarm.id), self._clock)
        except TowerError as error:
            self._say(str(error), "danger")
            await self._take_swarms()
        else:
            self._say("")
            self.app.push_screen(replay)
