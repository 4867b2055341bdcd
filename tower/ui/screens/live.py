"""The live screen: follows a source, and hands the control keys to whoever acts on them."""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing, suppress

from rich.text import Text
from textual.widgets import Input

from tower.core.alerts.notify import Newcomers
from tower.core.errors import TowerError
from tower.core.orders.resolve import Intent
from tower.core.text import age, count
from tower.core.view.hosts import bare
from tower.core.view.types import Detail, Overview, Row
from tower.link import messages as msg
from tower.link.client import Past, Source
from tower.ui import keys
from tower.ui.dialogs import base as dialogs
from tower.ui.dialogs import orders
from tower.ui.panes import alert_bar, empty, hosts
from tower.ui.screens import drafts
from tower.ui.screens.controls import Controls
from tower.ui.screens.replay import ReplayScreen
from tower.ui.screens.swarms import SwarmListScreen
from tower.ui.screens.tree_base import TreeScreen
from tower.ui.theme.styles import ink

_RETRY = 0.5
_SOON, _AT_LAST = 0.4, 3.0


class LiveScreen(TreeScreen):
    KEYS = keys.LIVE

    def __init__(
        self, source: Source, past: Past, simulated: bool = False, clock: Callable[[], float] = time.time
    ) -> None:
        super().__init__(clock)
        self._source, self._past, self._simulated = source, past, simulated
        self._detail: Detail | None = None
        self._history = self._cut_off = False
        self._drafting: Callable[[drafts.Subject], drafts.Draft] | None = None
        self._asked: tuple[Row, Overview] | None = None
        self._fetch: asyncio.Task[None] | None = None
        self._newcomers = Newcomers(clock())
        self._controls = Controls(self, self._tree, source, self._say)

    # Drawing

    def _now(self) -> float:
        return self._clock()

    def _badge(self) -> Text:
        badge = Text("DEMO: simulated", ink("warning", True)) if self._simulated else Text("LIVE", ink("good", True))
        if self._cut_off and self._view:
            remedy = keys.hint("reconnect", ", {} starts it")
            badge = Text(f"STALE {age(self._clock() - self._view.at)}: no daemon{remedy}", ink("danger", True))
        badge = Text.assemble(("READ-ONLY " * keys.is_read_only(), ink("held", True)), badge)
        return Text.assemble(badge, (time.strftime(" %H:%M", time.localtime(self._clock())), ink("faint")))

    def _notes(self) -> list[str]:
        return ["with older swarms" if self._history else "", *super()._notes()]

    def _heading(self, width: int) -> list[Text]:
        if self._view is None:
            return [Text(), Text("  Looking for agents…", ink("faint"))]
        return super()._heading(width) if self._view.rows else empty.lines(self._overview, width)

    def _own_detail(self) -> Detail | None:
        branch = self._tree.branch
        return self._detail if branch and self._detail and self._detail.thread == branch.row.id else None

    def _told(self) -> Text | None:
        return Text(self._drafting(self._subject()).advice, ink("held")) if self._drafting else super()._told()

    # Following the source

    def on_mount(self) -> None:
        self._follow()

    def on_scroller_moved(self) -> None:
        """The detail is fetched when its row changes. A fetch that the cursor has left goes: its host may be slow."""
        row, asked = self._tree.branch.row if self._tree.branch else None, self._asked
        if row is None or (row, self._overview) == asked:
            return
        if self._fetch and not self._fetch.done():
            if asked and asked[0].id == row.id:
                return
            self._fetch.cancel()
        self._asked, self._fetch = (row, self._overview), asyncio.create_task(self._describe(row.id))

    def on_unmount(self) -> None:
        if self._fetch:
            self._fetch.cancel()

    def _follow(self) -> None:
        self.run_worker(self._take_views(), group="views", exclusive=True)

    async def _take_views(self) -> None:
        while True:
            self._newcomers.look_back()
            with suppress(TowerError):
                async with aclosing(self._source.views(self._history)) as views:
                    async for view in views:
                        self._cut_off, self._controls.reaches = False, view.overview.reaches
                        self._show(view)
                        if new := self._newcomers.take(view):
                            self.app.announce(new, view)
            self._cut_off = True
            self._redraw()
            await asyncio.sleep(_RETRY)

    async def _describe(self, thread: str) -> None:
        began = time.monotonic()
        with suppress(TowerError):
            self._detail = (await self._source.ask(msg.Describe(thread), msg.Described)).detail
        self._redraw()
        # A busy row changes with every view, and to describe the parent of thousands is work.
        await asyncio.sleep(min(max(_SOON, 20 * (time.monotonic() - began)), _AT_LAST))
        self._tree.post_message(self._tree.Moved())

    # Looking around

    def action_next_alert(self) -> None:
        if not (alerts := self._overview.alerts):
            self._say("nothing needs you")
            return
        self._alert = 0 if self._alert is None else (self._alert + 1) % len(alerts)
        self._tree.go_to(alerts[self._alert].thread or "")
        self._redraw()

    def action_orders(self) -> None:
        def entries() -> list[tuple[Intent, Text]]:
            return orders.entries(self._overview.orders, self._clock())

        chooser = dialogs.Chooser("Standing orders", "" if keys.is_read_only() else "lift", "No order stands.", entries)
        self.app.push_screen(chooser, lambda lift: self._controls.give(lift) if lift else None)

    def action_hosts(self) -> None:
        page = dialogs.Page("Hosts", lambda: hosts.page(self._overview.hosts, self._tree.outline, self._clock()))
        self.app.push_screen(page)

    def action_history(self) -> None:
        self._history = not self._history
        self._say(f"adding {count(self._overview.older, 'older swarm')}" if self._history else "recent swarms only")
        self._follow()

    def action_demo(self) -> None:
        if self._view and not self._view.rows and not self._simulated:
            self.app.exit("demo")

    def action_swarms(self) -> None:
        self.app.push_screen(SwarmListScreen(self._past, self._clock))

    def action_rewind(self) -> None:
        if selected := self._tree.selected:
            *_, root = selected.branches[0].lineage()
            self._say(f"rewinding {root.row.label}…")
            self.run_worker(
                self._rewind(root.row.id, bare(root.row.host, selected.key)), group="rewind", exclusive=True
            )

    async def _rewind(self, swarm: str, thread: str) -> None:
        try:
            replay = ReplayScreen(await self._past.timeline(swarm), self._clock, rewound_from=thread)
        except TowerError as error:
            self._say(str(error), "danger")
        else:
            self._say("")
            self.app.push_screen(replay)

    # Giving orders

    def action_control(self, name: str, *arguments: int) -> None:
        getattr(self._controls, name)(*arguments)

    def action_settle(self, remedy: int) -> None:
        self._controls.settle(alert_bar.offered(self._overview.alerts, self._alert), remedy)

    def action_draft(self, verb: str) -> None:
        self._drafting = drafts.DRAFTS[verb]
        self._prompt.open(":", self._drafting(self._subject()).text)
        self._redraw()

    def _subject(self) -> drafts.Subject:
        tree = self._tree
        standing = tree.orders_on(tree.selected.target or "") if tree.selected else []
        return drafts.Subject(tree.branch or tree.waves_parent, standing, self._own_detail(), self._overview)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if self._prompt.sign == ":" and event.value.strip():
            self._controls.typed(event.value)

    def _close_prompt(self) -> None:
        self._drafting = None
        super()._close_prompt()

    def action_clear(self) -> None:
        if self._prompt.sign != ":":
            self._tree.marks.clear()
        super().action_clear()
