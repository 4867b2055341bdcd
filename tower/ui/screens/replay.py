"""This is the replay screen."""

import time
from collections.abc import Callable, Iterable
from typing import ClassVar

from rich.text import Text
from textual.binding import BindingType

from tower import keymap
from tower.core.errors import TowerError
from tower.core.replay.playhead import Playhead
from tower.core.replay.timeline import Timeline
from tower.core.search import Hit
from tower.core.transcript import Entry
from tower.core.view import recorded_transcript
from tower.core.view.totals import Branch
from tower.core.view.types import Detail
from tower.link import messages as msg
from tower.link.client import ExaminePast, ReadTranscript
from tower.slices import in_slices
from tower.ui import cells
from tower.ui.dialogs import orders
from tower.ui.dialogs.page import Page
from tower.ui.keys import bind
from tower.ui.panes import alert_bar
from tower.ui.panes.pane import Pane
from tower.ui.panes.timeline_bar import TimelineBar
from tower.ui.screens import key_guides
from tower.ui.screens.review import ReviewScreen
from tower.ui.screens.tree_base import TreeScreen
from tower.ui.theme.styles import fg
from tower.ui.transcript.feed import Subject
from tower.ui.tree.columns import LineRenderer
from tower.ui.tree.lanes import LaneRenderer

_FRAME_INTERVAL_S = 0.1
_SEEK_SHARE = 0.02
_LEAP_SHARE = 0.1


class ReplayScreen(TreeScreen):
    """A ReplayScreen shows a swarm at any past moment. It holds a timeline and no source, so it reaches no agent."""

    ACTIONS = keymap.REPLAY_ACTIONS
    KEY_GUIDE = key_guides.REPLAY

    def __init__(
        self,
        timeline: Timeline,
        clock: Callable[[], float] = time.time,
        read: ReadTranscript | None = None,
        rewound_from: str | None = None,
        hit: Hit | None = None,
        examine: ExaminePast | None = None,
    ) -> None:
        """The replay opens at the end, which shows the outcome. A rewind opens just before it, on that thread.

        With the `hit` of a search, it opens at that moment and on that thread.
        """
        super().__init__(clock)
        self._timeline = timeline
        self._read = read
        self._examine = examine
        self._rewound_from = rewound_from
        self._hit = hit
        self._playhead = Playhead(timeline, hit.at if hit else timeline.end)
        self._bar = TimelineBar(self._playhead, self._show_moment, self._tree_width)
        self._last_frame_at = 0.0
        self._shows_lanes = False
        # A swarm that has ended would otherwise be folded into one line.
        self._tree.arrangement.folds.update({root.id: False for root in timeline.tree.roots()})

    # Drawing

    def _view_time(self) -> float:
        return self._playhead.at

    def _badge(self) -> Text:
        motion = f"{'playing' if self._playhead.playing else 'paused'} {self._playhead.speed:g}x"
        when = time.strftime(" %d %b %H:%M:%S", time.localtime(self._playhead.at))
        return Text.assemble(("REPLAY ", fg("warning", bold=True)), (motion, fg("warning")), (when, fg("faint")))

    def _alert_lines(self, width: int) -> list[Text]:
        return alert_bar.replay_lines(self._overview.alerts, self._tree.outline, self._view_time(), width)

    def _selected_detail(self) -> Detail | None:
        branch = self._tree.branch
        return self._timeline.detail(branch.row.id, self._moment) if branch else None

    def _subject(self, branch: Branch) -> Subject:
        row = branch.row

        def known() -> list[Entry]:
            return recorded_transcript.from_events(self._timeline.lanes[row.id].events)

        messages = self._timeline.tree.messages.as_of(row.id, self._moment)
        return Subject(row.id, row.cwd, self._read, known, until=self._moment, messages=messages)

    def _lines_kept_for_tree(self) -> int | None:
        """Lanes need the whole screen. Lines are kept for every thread, so that the timeline stays in its place."""
        return None if self._shows_lanes else max(len(self._tree.lines), len(self._timeline.lanes) + 1)

    def _line_renderer(self, width: int) -> LineRenderer:
        if self._shows_lanes:
            return LaneRenderer(width, self._timeline, self._bar.axis)
        return super()._line_renderer(width)

    def _panes_below_tree(self) -> Iterable[Pane]:
        return (self._bar,)

    @property
    def _moment(self) -> float:
        """The end of the timeline also shows what was learned later, such as that the work was accepted."""
        return self._timeline.last if self._playhead.at >= self._timeline.end else self._playhead.at

    def _show_moment(self) -> None:
        self._show_view(self._timeline.view(self._moment))

    def on_mount(self) -> None:
        self.set_interval(_FRAME_INTERVAL_S, self._play_frame)
        self._show_moment()
        self.call_after_refresh(self._prepare_seeks)
        if self._rewound_from:
            self.seek_by(-_SEEK_SHARE)
            self._tree.go_to(self._rewound_from)
        if self._hit:
            self._tree.go_to(self._hit.thread)
            self.show_message(f"{self._hit.kind}: {self._hit.excerpt}")

    def _prepare_seeks(self) -> None:
        self.run_worker(in_slices(self._timeline.prepare_seeks()))

    # Moving the playhead

    def _play_frame(self) -> None:
        if not self._playhead.playing:
            return
        now = time.monotonic()
        self._playhead.advance(now - self._last_frame_at)
        self._last_frame_at = now
        self._show_moment()

    def seek_by(self, share: float) -> None:
        """Moves the playhead by a share of the timeline as it is drawn. It stops at either end."""
        axis = self._bar.axis
        self._playhead.seek(axis.time(axis.share(self._playhead.at) + share))
        self._show_moment()

    def _jump_to_mark(self, forward: bool) -> None:
        mark = self._playhead.jump(forward)
        if mark is None:
            self.show_message(f"no mark {'after' if forward else 'before'} this moment")
            return
        self._show_moment()
        if mark.thread:
            self._tree.go_to(mark.thread)
        self.show_message(mark.words)

    # Keys

    def action_play(self) -> None:
        self._playhead.toggle()
        self._last_frame_at = time.monotonic()
        self._show_moment()

    def action_seek_back(self) -> None:
        self.seek_by(-_SEEK_SHARE)

    def action_seek_on(self) -> None:
        self.seek_by(_SEEK_SHARE)

    def action_leap_back(self) -> None:
        self.seek_by(-_LEAP_SHARE)

    def action_leap_on(self) -> None:
        self.seek_by(_LEAP_SHARE)

    def action_start(self) -> None:
        self.seek_by(-1)

    def action_end(self) -> None:
        self.seek_by(1)

    def action_next_mark(self) -> None:
        self._jump_to_mark(forward=True)

    def action_last_mark(self) -> None:
        self._jump_to_mark(forward=False)

    def action_lanes(self) -> None:
        self._shows_lanes = not self._shows_lanes
        # The lane of a finished thread is as telling as any other.
        self._tree.set_auto_fold(not self._shows_lanes)

    def action_play_slower(self) -> None:
        self._playhead.change_speed(-1)
        self._redraw()

    def action_play_faster(self) -> None:
        self._playhead.change_speed(1)
        self._redraw()

    def action_step_back(self) -> None:
        self._playhead.step(forward=False)
        self._show_moment()

    def action_step_on(self) -> None:
        self._playhead.step(forward=True)
        self._show_moment()

    def action_idle(self) -> None:
        self._playhead.skips_idle = not self._playhead.skips_idle
        if self._playhead.skips_idle:
            self.show_message("idle time is skipped")
        else:
            self.show_message("idle time is played and drawn in full")
        self._tree.repaint()

    def action_review(self) -> None:
        self.run_worker(self._open_review(), group="review", exclusive=True)

    async def _open_review(self) -> None:
        branch = self._tree.branch
        try:
            if branch is None or self._examine is None:
                raise TowerError("select a thread first" if self._examine else "an export holds no copies of files")
            with self.app.type_ahead.opening():
                review = (await self._examine(msg.ExaminePast(branch.row.id, self._moment))).review
        except TowerError as error:
            self.show_message(str(error), "danger")
        else:
            self.app.push_screen(ReviewScreen(cells.breadcrumb(branch), review, self._read, self._clock))

    def action_orders(self) -> None:
        def content() -> Text:
            lines = [text for _, text in orders.entries(self._overview.orders, self._view_time())]
            return Text("\n").join(lines) or Text("There were no orders at this moment.")

        self.app.push_screen(Page("Standing orders", content))

    BINDINGS: ClassVar[list[BindingType]] = [
        bind(keymap.PLAY, action_play),
        bind(keymap.SEEK_BACK, action_seek_back),
        bind(keymap.SEEK_ON, action_seek_on),
        bind(keymap.LEAP_BACK, action_leap_back),
        bind(keymap.LEAP_ON, action_leap_on),
        bind(keymap.START, action_start),
        bind(keymap.END, action_end),
        bind(keymap.NEXT_MARK, action_next_mark),
        bind(keymap.LAST_MARK, action_last_mark),
        bind(keymap.LANES, action_lanes),
        bind(keymap.PLAY_SLOWER, action_play_slower),
        bind(keymap.PLAY_FASTER, action_play_faster),
        bind(keymap.STEP_BACK, action_step_back),
        bind(keymap.STEP_ON, action_step_on),
        bind(keymap.IDLE, action_idle),
        bind(keymap.REVIEW, action_review),
    ]
