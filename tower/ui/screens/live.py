"""This is the live screen. It follows the views of a Source, and passes the control keys to `Controls`.

The other screens are imported when they are opened, so that the tree does not wait for them.
"""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import aclosing, suppress
from functools import partial
from typing import ClassVar

from rich.console import RenderableType
from rich.text import Text
from textual.binding import BindingType
from textual.widgets import Input

from tower import keymap
from tower.core.alerts.kinds import Alert
from tower.core.alerts.notify import NewAlertFilter
from tower.core.errors import TowerError
from tower.core.orders.intent import Intent
from tower.core.spend import SpendTotal
from tower.core.states import ENDED
from tower.core.text import age, count
from tower.core.transcript import Entry
from tower.core.view import recorded_transcript
from tower.core.view.hosts import bare
from tower.core.view.totals import Branch
from tower.core.view.types import Detail, Row
from tower.link import messages as msg
from tower.link.client import Past, Source
from tower.ui.cells import KeyHint
from tower.ui.dialogs import orders
from tower.ui.dialogs.chooser import Chooser
from tower.ui.dialogs.form import Form, FormDialog
from tower.ui.dialogs.page import Page
from tower.ui.keys import bind
from tower.ui.panes import alert_bar, empty, hosts
from tower.ui.screens import footer, key_guides, order_forms
from tower.ui.screens.controls import Controls
from tower.ui.screens.detail_follower import DetailFollower
from tower.ui.screens.read import ReadScreen, ThreadFacts
from tower.ui.screens.tree_base import TreeScreen
from tower.ui.theme.styles import fg
from tower.ui.today import TodayTotal
from tower.ui.transcript.feed import Subject

_RECONNECT_INTERVAL_S = 0.5
_ORDER_PLACEHOLDER = "throttle provider:openai 8, waves all 4, pause . (the selection)"


class LiveScreen(TreeScreen):
    """A LiveScreen shows the swarms as they are now. It is the only screen from which they can be controlled."""

    ACTIONS = keymap.LIVE_ACTIONS
    KEY_GUIDE = key_guides.LIVE
    HAS_CONTROLS = True

    def __init__(
        self, source: Source, past: Past, simulated: bool = False, clock: Callable[[], float] = time.time
    ) -> None:
        super().__init__(clock)
        self._source = source
        self._past = past
        self._is_simulated = simulated
        self._controls = Controls(self, self._tree, source)
        self._details = DetailFollower(self._tree, source, self._redraw)
        self._today_total = TodayTotal(past, clock, self._redraw)
        self._new_alerts = NewAlertFilter(clock())
        self._shows_older = False
        self._is_disconnected = False
        self._alert_index: int | None = None
        """This is the alert that the operator last jumped to."""

    # Drawing

    def _view_time(self) -> float:
        return self._clock()

    def _badge(self) -> Text:
        badge = Text()
        if not self.keys.allows_control:
            badge.append("READ-ONLY ", fg("held", bold=True))
        if self._is_disconnected and self._view:
            remedy = self.keys.hint(keymap.RECONNECT, ", {} starts it")
            badge.append(f"STALE {age(self._clock() - self._view.at)}: no daemon{remedy}", fg("danger", bold=True))
        elif self._is_simulated:
            badge.append("DEMO: simulated", fg("warning", bold=True))
        else:
            badge.append("LIVE", fg("good", bold=True))
        return badge.append(time.strftime(" %H:%M", time.localtime(self._clock())), fg("faint"))

    def _today(self) -> SpendTotal | None:
        return self._today_total.total

    def _alert_lines(self, width: int) -> list[Text]:
        return alert_bar.lines(self._tree, self._alert_index, self.keys, self._clock(), self.app.size)

    def _heading_notes(self) -> list[str]:
        notes = super()._heading_notes()
        return ["with older swarms", *notes] if self._shows_older else notes

    def _heading_lines(self, width: int) -> list[Text]:
        if self._view is None:
            return [Text(), Text("  Looking for agents…", fg("faint"))]
        if not self._view.rows:
            return empty.lines(self._overview, self.keys, width)
        return super()._heading_lines(width)

    def _selected_detail(self) -> Detail | None:
        branch = self._tree.branch
        return self._details.of(branch.row.id) if branch else None

    def _subject(self, branch: Branch) -> Subject:
        row = branch.row
        detail = self._details.of(row.id)

        def known() -> list[Entry]:
            return recorded_transcript.from_detail(row, detail) if detail else []

        read = partial(self._source.ask, expected=msg.Transcribed)
        return Subject(row.id, row.cwd, read, known, (row, detail), is_running=row.state not in ENDED)

    def _new_read_screen(self, facts: Callable[[], ThreadFacts]) -> ReadScreen:
        from tower.ui.screens.live_read import LiveReadScreen

        return LiveReadScreen(facts, self._clock, self._tree, self._source)

    def _footer_hints(self) -> list[KeyHint]:
        return key_guides.hints(footer.for_selection(self._tree), self.keys) + super()._footer_hints()

    # Following the source

    def on_mount(self) -> None:
        self._subscribe()
        self.run_worker(self._today_total.follow(self._activity, self._rows_in_view), group="today")

    def _rows_in_view(self) -> Iterable[Row]:
        return self._view.rows.values() if self._view else ()

    def _activity(self) -> object:
        """Returns a value that changes with the spend in view. It is None while logs load, or if there are none."""
        overview = self._overview
        if self._view is None or overview.unread or not (self._view.rows or overview.older):
            return None
        tokens = self._tree.outline.total.tokens if self._view.rows else 0
        return tokens, [link.is_up for link in overview.hosts]

    def on_unmount(self) -> None:
        self._details.stop()

    def _subscribe(self) -> None:
        self.run_worker(self._receive_views(), group="views", exclusive=True)

    async def _receive_views(self) -> None:
        while True:
            self._new_alerts.look_back()
            with suppress(TowerError):
                async with aclosing(self._source.views(self._shows_older)) as views:
                    async for view in views:
                        self._is_disconnected = False
                        self._show_view(view)
                        self._details.update()
                        if alerts := self._new_alerts.take(view):
                            self.app.announce(alerts, view)
            self._is_disconnected = True
            self._redraw()
            await asyncio.sleep(_RECONNECT_INTERVAL_S)

    def on_scroller_moved(self) -> None:
        self._details.update()

    # Orders that take some typing

    def _open_form(self, make_form: Callable[[order_forms.Selection], Form]) -> None:
        tree = self._tree
        branch = tree.branch_or_wave_parent
        # The targets are read now, since the cursor's line may be gone by the time that the form is filled in.
        targets = tree.targets() or ([branch.row.id] if branch else [])
        if not targets:
            self.show_message("select a thread first", "warning")
            return
        if tree.marks:
            selection = order_forms.Selection(f"{len(tree.marks)} marked", None, [], None, self._overview)
        else:
            name = branch.row.label if branch else "all swarms"
            own_orders = tree.orders_on(targets[0])
            selection = order_forms.Selection(name, branch, own_orders, self._selected_detail(), self._overview)

        def give(order: str | None) -> None:
            if order:
                self._controls.give_typed(order, targets)

        self.app.push_screen(FormDialog(make_form(selection)), give)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if self._prompt.mode == "order" and event.value.strip():
            self._controls.give_typed(event.value, self._tree.targets())

    # Keys that control

    def action_pause(self) -> None:
        self._controls.toggle_pause()

    def action_pause_all(self) -> None:
        self._controls.toggle_pause_all()

    def action_slower(self) -> None:
        self._controls.step_throttle(-1)

    def action_faster(self) -> None:
        self._controls.step_throttle(1)

    def action_unthrottle(self) -> None:
        self._controls.lift_throttle()

    def action_auto(self) -> None:
        self._controls.toggle_auto_throttle()

    def action_serialize(self) -> None:
        self._controls.toggle_serialize()

    def action_kill(self) -> None:
        self._controls.kill()

    async def action_tell(self) -> None:
        await self._controls.tell()

    def action_waves(self) -> None:
        self._open_form(order_forms.waves)

    def action_budget(self) -> None:
        self._open_form(order_forms.budget)

    def action_tools(self) -> None:
        self._open_form(order_forms.tools)

    def action_protect(self) -> None:
        self._controls.toggle_protect()

    def action_conflict_protect(self) -> None:
        if conflict := self._current_conflict():
            self._controls.remedy_conflict(Intent("guard", conflict.scope))

    def action_conflict_serialize(self) -> None:
        if conflict := self._current_conflict():
            self._controls.remedy_conflict(Intent("serialize", conflict.scope))

    def action_conflict_merge(self) -> None:
        if conflict := self._current_conflict():
            self._controls.recover(conflict)

    def _current_conflict(self) -> Alert | None:
        """Returns the conflict whose alert offers the remedy keys, or tells the operator that there is none."""
        conflict = alert_bar.current_conflict(self._overview.alerts, self._alert_index, self.app.size.height)
        if conflict is None:
            self.show_message("no conflict alert is shown", "warning")
        return conflict

    def action_undo(self) -> None:
        self._controls.undo()

    def action_process(self) -> None:
        self._controls.control_process()

    def action_answer(self) -> None:
        self._controls.answer()

    def action_dismiss_turn(self) -> None:
        self._controls.dismiss_turns()

    def action_order(self) -> None:
        self._prompt.open("order", "", _ORDER_PLACEHOLDER)
        self._redraw()

    def action_attach(self) -> None:
        self._controls.attach_or_detach(self._overview.hooks)

    def action_mark(self) -> None:
        self._tree.toggle_mark()

    # Keys that also work under --read-only

    def action_back(self) -> None:
        if self._prompt.mode != "order":
            self._tree.clear_marks()
        super().action_back()

    def action_next_alert(self) -> None:
        alerts = self._overview.alerts
        if not alerts:
            self.show_message("there are no alerts")
            return
        self._alert_index = 0 if self._alert_index is None else (self._alert_index + 1) % len(alerts)
        if thread := alerts[self._alert_index].thread:
            self._tree.go_to(thread)
        self._redraw()

    def action_pane(self) -> None:
        if self._is_simulated:
            self.show_message("a real agent's tmux pane would come up now, but the demo's agents have none")
        else:
            self._controls.jump_to_pane()

    def action_review(self) -> None:
        self._controls.review()

    def action_orders(self) -> None:
        def entries() -> list[tuple[Intent, Text]]:
            return orders.entries(self._overview.orders, self._clock())

        def lift(intent: Intent | None) -> None:
            if intent:
                self._controls.give(intent)

        enter_label = "lift" if self.keys.allows_control else None
        self.app.push_screen(Chooser("Standing orders", enter_label, "There are no orders.", entries), lift)

    def action_replay(self) -> None:
        from tower.ui.screens.swarms import SwarmListScreen

        self.app.push_screen(SwarmListScreen(self._past, self._clock))

    def action_spend(self) -> None:
        from tower.ui.screens.spend import SpendScreen

        self.app.push_screen(SpendScreen(self._past, self._clock))

    def action_rewind(self) -> None:
        selected = self._tree.selected
        if selected is None:
            return
        *_, root = selected.branches[0].lineage()
        self.show_message(f"rewinding {root.row.label}…")
        thread = bare(root.row.host, selected.key)
        self.run_worker(self._open_replay(root.row, thread), group="rewind", exclusive=True)

    async def _open_replay(self, root: Row, thread: str) -> None:
        from tower.ui.screens.replay import ReplayScreen

        try:
            with self.app.type_ahead.opening():
                timeline = await self._past.timeline(root.id)
            replay = ReplayScreen(
                timeline,
                self._clock,
                self._past.transcripts(root.host),
                rewound_from=thread,
                examine=self._past.reviews(root.host),
            )
        except TowerError as error:
            self.show_message(str(error), "danger")
        else:
            self.show_message("")
            self.app.push_screen(replay)

    def action_hosts(self) -> None:
        def content() -> RenderableType:
            return hosts.page(self._overview.hosts, self._tree.outline, self.keys, self._clock())

        self.app.push_screen(Page("Hosts", content))

    def action_older(self) -> None:
        self._shows_older = not self._shows_older
        if self._shows_older:
            self.show_message(f"adding {count(self._overview.older, 'older swarm')}")
        else:
            self.show_message("recent swarms only")
        self._subscribe()

    def action_reconnect(self) -> None:
        self._controls.reconnect()

    def action_demo(self) -> None:
        if self._view and not self._view.rows and not self._is_simulated:
            self.app.exit("demo")

    BINDINGS: ClassVar[list[BindingType]] = [
        bind(keymap.PAUSE, action_pause),
        bind(keymap.PAUSE_ALL, action_pause_all),
        bind(keymap.SLOWER, action_slower),
        bind(keymap.FASTER, action_faster),
        bind(keymap.UNTHROTTLE, action_unthrottle),
        bind(keymap.AUTO, action_auto),
        bind(keymap.SERIALIZE, action_serialize),
        bind(keymap.KILL, action_kill),
        bind(keymap.TELL, action_tell),
        bind(keymap.WAVES, action_waves),
        bind(keymap.BUDGET, action_budget),
        bind(keymap.TOOLS, action_tools),
        bind(keymap.PROTECT, action_protect),
        bind(keymap.CONFLICT_PROTECT, action_conflict_protect),
        bind(keymap.CONFLICT_SERIALIZE, action_conflict_serialize),
        bind(keymap.CONFLICT_MERGE, action_conflict_merge),
        bind(keymap.UNDO, action_undo),
        bind(keymap.PROCESS, action_process),
        bind(keymap.ANSWER, action_answer),
        bind(keymap.DISMISS, action_dismiss_turn),
        bind(keymap.ORDER, action_order),
        bind(keymap.ATTACH, action_attach),
        bind(keymap.MARK, action_mark),
        bind(keymap.NEXT_ALERT, action_next_alert),
        bind(keymap.PANE, action_pane),
        bind(keymap.REVIEW, action_review),
        bind(keymap.REPLAY, action_replay),
        bind(keymap.SPEND, action_spend),
        bind(keymap.REWIND, action_rewind),
        bind(keymap.HOSTS, action_hosts),
        bind(keymap.OLDER, action_older),
        bind(keymap.RECONNECT, action_reconnect),
        bind(keymap.DEMO, action_demo),
    ]
