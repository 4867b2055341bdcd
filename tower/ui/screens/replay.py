"""The replay screen. It holds a timeline and no source, so no key of it can reach an agent."""

import time
from collections.abc import Callable, Iterable

from rich.text import Text
from textual.widget import Widget

from tower.core.replay.playhead import Playhead
from tower.core.replay.timeline import Timeline
from tower.core.view.types import Detail
from tower.ui import keys
from tower.ui.dialogs import base as dialogs
from tower.ui.dialogs import orders
from tower.ui.panes import alert_bar
from tower.ui.panes.timeline_bar import TimelineBar
from tower.ui.screens.tree_base import TreeScreen
from tower.ui.theme.styles import ink
from tower.ui.tree.columns import layout
from tower.ui.tree.lanes import Lanes

_FRAME = 0.1
_NEAR = 0.02
"""A short seek, as a share of the timeline."""


class ReplayScreen(TreeScreen):
    KEYS = keys.REPLAY

    def __init__(
        self, timeline: Timeline, clock: Callable[[], float] = time.time, rewound_from: str | None = None
    ) -> None:
        """It opens at the end, which is where the answer to "what happened?" is."""
        super().__init__(clock)
        self._timeline, self._head, self._rewound_from = timeline, Playhead(timeline, timeline.end), rewound_from
        self._bar = TimelineBar(self._head, self._moved)
        self._played_at = 0.0
        self._tree.arrangement.folds.update({root.id: False for root in timeline.tree.roots()})

    def _now(self) -> float:
        return self._head.at

    def _badge(self) -> Text:
        motion = f"{'playing' if self._head.playing else 'paused'} {self._head.speed:g}x"
        when = time.strftime("%d %b %H:%M:%S", time.localtime(self._head.at))
        return Text.assemble(("REPLAY ", ink("warning", True)), (motion, ink("warning")), (f" {when}", ink("faint")))

    def _below(self) -> Iterable[Widget]:
        return (self._bar,)

    def _needs(self, width: int) -> list[Text]:
        return alert_bar.past(self._overview.alerts, self._tree.outline, self._now(), width)

    def _own_detail(self) -> Detail | None:
        branch = self._tree.branch
        return self._timeline.detail(branch.row.id, self._moment) if branch else None

    @property
    def _moment(self) -> float:
        """What became of the work can be learned long after the end, and belongs to the end."""
        return self._timeline.last if self._head.at >= self._timeline.end else self._head.at

    def on_mount(self) -> None:
        self.set_interval(_FRAME, self._play)
        self._moved()
        if self._rewound_from:
            self.action_seek(-_NEAR)
            self._tree.go_to(self._rewound_from)

    def _moved(self) -> None:
        self._show(self._timeline.view(self._moment))

    def _play(self) -> None:
        if self._head.playing:
            before, self._played_at = self._played_at, time.monotonic()
            self._head.advance(self._played_at - before)
            self._moved()

    def action_toggle_play(self) -> None:
        self._head.toggle()
        self._played_at = time.monotonic()
        self._moved()

    def action_seek(self, share: float) -> None:
        axis = self._bar.axis
        self._head.seek(axis.time(axis.share(self._head.at) + share))
        self._moved()

    def action_step(self, forward: bool) -> None:
        self._head.step(forward)
        self._moved()

    def action_speed(self, steps: int) -> None:
        self._head.change_speed(steps)
        self._redraw()

    def action_next_mark(self, forward: bool) -> None:
        if mark := self._head.jump(forward):
            self._moved()
            self._tree.go_to(mark.thread or "")
        self._say(mark.words if mark else f"no mark {'after' if forward else 'before'} this")

    def action_idle(self) -> None:
        self._head.skips_idle = not self._head.skips_idle
        self._say("idle time is skipped" if self._head.skips_idle else "idle time is played and drawn in full")
        self._tree.repaint()

    def action_lanes(self) -> None:
        tree = self._tree
        tree.tidy = not tree.tidy
        tree.painter = layout if tree.tidy else lambda width: Lanes(width, self._timeline, self._bar.axis)
        tree.rearrange()

    def action_orders(self) -> None:
        def page() -> Text:
            listed = [text for _, text in orders.entries(self._overview.orders, self._now())]
            return Text("\n").join(listed) or Text("No order stood then.")

        self.app.push_screen(dialogs.Page("Standing orders", page))
