"""The main screen: lays out the panes, feeds them each view, and hands keys to whoever acts on them."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing, suppress
from math import inf
from typing import ClassVar, cast

from rich.console import RenderableType
from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import BindingType
from textual.screen import Screen
from textual.widgets import Input

from tower.core.errors import TowerError
from tower.core.intents import Intent
from tower.core.outline import Outline
from tower.core.text import age, count, line
from tower.core.views import Detail, Overview, View
from tower.link import messages as msg
from tower.link.client import Source
from tower.ui import cells, detail, dialogs, drafts, empty, files, header, keys, needs, orders
from tower.ui.columns import Layout
from tower.ui.controls import Controls
from tower.ui.pane import Pane
from tower.ui.prompt import Prompt
from tower.ui.theme import ink
from tower.ui.tree import ThreadTree

_ROOMY = 30
"""Lines from which the screen has room for the detail pane."""
_SAID_FOR = 8.0
_RETRY = 0.5


class Main(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = keys.BINDINGS

    def __init__(self, source: Source, simulated: bool, clock: Callable[[], float]) -> None:
        super().__init__()
        self._source, self._simulated, self._clock = source, simulated, clock
        self._view: View | None = None
        self._detail: Detail | None = None
        self._history = self._cut_off = False
        self._alert: int | None = None
        self._said: tuple[float, Text] = 0.0, Text()
        self._drafting: Callable[[drafts.Subject], drafts.Draft] | None = None
        self._wants_detail = asyncio.Event()
        self._tree, self._prompt = ThreadTree(clock), Prompt()
        self._controls = Controls(self, self._tree, source, self._say)

    # Drawing

    @property
    def _overview(self) -> Overview:
        return self._view.overview if self._view else Overview()

    def compose(self) -> ComposeResult:
        yield from map(Pane, (self._header, self._needs, self._heading))
        yield self._tree
        yield from map(Pane, (self._details, self._footer))
        yield self._prompt

    def _header(self, width: int) -> list[Text]:
        badge = Text("DEMO: simulated", ink("warning", True)) if self._simulated else Text("LIVE", ink("good", True))
        if self._cut_off and self._view:
            badge = Text(f"STALE {age(self._clock() - self._view.at)}: no daemon, R starts it", ink("danger", True))
        view = self._view or View(0, {}, Overview())
        return header.lines(view, self._tree.outline, badge, self._clock(), width)

    def _needs(self, width: int) -> list[Text]:
        return needs.lines(self._overview.alerts, self._alert, self._tree.outline, self._clock(), width)

    def _heading(self, width: int) -> list[Text]:
        tree, arrangement = self._tree, self._tree.arrangement
        if self._view is None:
            return [Text(), Text("  Looking for agents…", ink("faint"))]
        if not self._view.rows:
            return empty.lines(self._overview, width)
        notes = [
            f"filter: {arrangement.query}" if arrangement.query else "",
            f"by {arrangement.sort}" if arrangement.sort != "start" else "",
            f"{len(tree.marks)} marked" if tree.marks else "",
            "with older swarms" if self._history else "",
            f"{tree.cursor + 1} of {len(tree.lines)}" if len(tree.lines) > tree.size.height > 0 else "",
        ]
        return [cells.rule("THREADS", " · ".join(filter(None, notes)), width), Layout(width).heading()]

    def _details(self, width: int) -> list[Text]:
        if not self._tree.lines:
            return []
        return detail.pane(self._tree.branch, self._own_detail(), self._clock(), width, self.size.height >= _ROOMY)

    def _own_detail(self) -> Detail | None:
        branch = self._tree.branch
        return self._detail if branch and self._detail and self._detail.thread == branch.row.id else None

    def _footer(self, width: int) -> list[Text]:
        until, said = (inf, Text(self._drafting(self._subject()).advice, ink("held"))) if self._drafting else self._said
        told = (
            [Text(" ") + part for part in said.wrap(self.app.console, width - 2)][:3] if self._clock() < until else []
        )
        return told if self._prompt.sign else [*told, cells.hints(keys.FOOTER, width)]

    def _redraw(self) -> None:
        for pane in self.query(Pane):
            pane.redraw()
        if isinstance(self.app.screen, dialogs.Dialog):
            self.app.screen.redraw()

    def _tick(self) -> None:
        self._tree.refresh()
        self._redraw()

    def _say(self, words: str, meaning: str = "held") -> None:
        self._said = self._clock() + _SAID_FOR, Text(line(words, 400), ink(meaning))
        self._redraw()

    def on_resize(self) -> None:
        self._redraw()

    def on_thread_tree_moved(self) -> None:
        self._wants_detail.set()
        self._redraw()

    # Following the source

    def on_mount(self) -> None:
        self._tree.focus()
        self._follow()
        self.run_worker(self._fetch_details())
        self.set_interval(1, self._tick)

    def _follow(self) -> None:
        self.run_worker(self._take_views(), group="views", exclusive=True)

    async def _take_views(self) -> None:
        while True:
            with suppress(TowerError):
                async with aclosing(self._source.views(self._history)) as views:
                    async for view in views:
                        self._view, self._cut_off, self._controls.reaches = view, False, view.overview.reaches
                        self._tree.show(Outline(view), view.overview.orders)
            self._cut_off = True
            await asyncio.sleep(_RETRY)

    async def _fetch_details(self) -> None:
        while await self._wants_detail.wait():
            self._wants_detail.clear()
            if branch := self._tree.branch:
                with suppress(TowerError):
                    self._detail = (await self._source.ask(msg.Describe(branch.row.id), msg.Described)).detail
                    self._redraw()

    # Looking around

    def action_next_alert(self) -> None:
        if not (alerts := self._overview.alerts):
            self._say("nothing needs you")
            return
        self._alert = 0 if self._alert is None else (self._alert + 1) % len(alerts)
        self._tree.go_to(alerts[self._alert].thread or "")
        self._redraw()

    def action_settle(self, remedy: int) -> None:
        self._controls.settle(needs.offered(self._overview.alerts, self._alert), remedy)

    def action_detail(self) -> None:
        if (opened := self._tree.branch) is None:
            self._tree.action_unfold()
            return

        def page() -> RenderableType:
            return detail.page(
                self._tree.outline.branches.get(opened.row.id, opened), self._own_detail(), self._clock()
            )

        self.app.push_screen(dialogs.Page(cells.trail(opened), page))

    def action_files(self) -> None:
        def entries() -> list[tuple[tuple[str, str], Text]]:
            return files.entries(self._view) if self._view else []

        chooser = dialogs.Chooser("Files", "go to the writer", "No thread has written a file.", entries)
        self.app.push_screen(chooser, lambda chosen: self._tree.go_to(chosen[1]) if chosen else None)

    def action_orders(self) -> None:
        def entries() -> list[tuple[Intent, Text]]:
            return orders.entries(self._overview.orders, self._clock())

        chooser = dialogs.Chooser("Standing orders", "lift", "No order stands.", entries)
        self.app.push_screen(chooser, lambda lift: self._controls.give(lift) if lift else None)

    def action_help(self) -> None:
        self.app.push_screen(dialogs.Page("Keys", keys.help_page))

    def action_sort(self) -> None:
        self._tree.arrangement.next_sort()
        self._tree.rearrange()

    def action_history(self) -> None:
        self._history = not self._history
        self._say(f"adding {count(self._overview.older, 'older swarm')}" if self._history else "recent swarms only")
        self._follow()

    def action_prompt(self, sign: str) -> None:
        self._prompt.open(sign, self._tree.arrangement.query if sign == "/" else "")
        self._redraw()

    def action_draft(self, verb: str) -> None:
        self._drafting = drafts.DRAFTS[verb]
        self._prompt.open(":", self._drafting(self._subject()).text)
        self._redraw()

    def _subject(self) -> drafts.Subject:
        tree = self._tree
        standing = tree.orders_on(tree.selected.target or "") if tree.selected else []
        return drafts.Subject(tree.branch or tree.waves_parent, standing, self._own_detail(), self._overview)

    def on_input_changed(self, event: Input.Changed) -> None:
        if self._prompt.sign == "/":
            self._tree.filter(event.value.strip())

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if self._prompt.sign == ":" and event.value.strip():
            self._controls.typed(event.value)
        self._close_prompt()

    def _close_prompt(self) -> None:
        self._drafting = None
        self._prompt.close()
        self.set_focus(self._tree)
        self._redraw()

    def action_clear(self) -> None:
        if self._prompt.sign != ":":
            self._tree.marks.clear()
            self._tree.filter("")
        self._close_prompt()

    def action_demo(self) -> None:
        if self._view and not self._view.rows and not self._simulated:
            cast(App[str], self.app).exit("demo")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Textual hands every character to the prompt but the minus, which would throttle."""
        return not (action == "control" and self._prompt.sign)

    def action_control(self, name: str, *arguments: int) -> None:
        getattr(self._controls, name)(*arguments)
