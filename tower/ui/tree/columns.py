"""This module draws a line of the tree as columns, as many as the width allows."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple, Protocol

from rich.cells import cell_len
from rich.text import Text

from tower.core.events import Load
from tower.core.states import ENDED, State
from tower.core.text import age, count, line, money, short, size
from tower.core.verdicts import GRAVE, WORDS
from tower.core.view.totals import Branch, flaw
from tower.core.view.types import OrderStatus
from tower.ui import cells
from tower.ui.theme.styles import fg, state_style
from tower.ui.tree.lines import Line

_ACTIVITY_MIN_SCREEN_WIDTH = 72
_DURATION_MIN_ACTIVITY_WIDTH = 28
_MAX_NAME_WIDTH = 56
_MIN_CAPTION_WIDTH = 16
_MIN_REASON_WIDTH = 12
_MAX_PLACE_WIDTH = 12
_FLAW_WORDS = {str(verdict): words for verdict, words in WORDS.items()} | {"cut_off": "cut off", "untested": "untested"}


class LineContent(NamedTuple):
    """A LineContent is a line of the tree with everything else that is needed to draw it."""

    line: Line
    orders: list[OrderStatus]
    """These orders were given to this very line, and not to one above it."""
    marker: str
    """The first cell shows this character, for the cursor or a mark."""
    is_growing: bool
    """This says that some of the line's logs are still to be read."""
    trend_peak: int
    """Every line draws its trend on the scale of this, the highest burn of any swarm."""

    @property
    def sums(self) -> Branch:
        return self.line.sums


class LineRenderer(Protocol):
    """A LineRenderer draws the lines of the tree and their heading, at one width."""

    def heading(self) -> Text: ...

    def draw(self, content: LineContent, now: float) -> Text: ...

    def content_key(self, content: LineContent, now: float) -> object:
        """Returns a value that stays equal for as long as `draw` would give the same text."""


@dataclass(frozen=True)
class Column:
    """A Column is one of the fixed-width columns between a thread's name and its activity."""

    title: str
    width: int
    min_screen_width: int
    cell: Callable[[LineContent], Text]
    right_aligned: bool = True


def _state_cell(content: LineContent) -> Text:
    sums = content.sums
    if content.line.kind == "all":
        return Text()
    if content.line.kind == "thread":
        return cells.state(sums.row)
    state: State
    if len(sums.states) == 1:
        (state,) = sums.states
    else:
        state = "running" if sums.live else "done"
    return Text(state, state_style(state))


def _gate_cell(content: LineContent) -> Text:
    row = content.sums.row
    is_at_work = row.state not in (*ENDED, "stale") or row.is_open
    if content.line.kind == "thread" and row.control == "watch" and is_at_work:
        # This comes first, since an order on such a thread does nothing.
        return Text("watch", fg("warning"))
    # A line can have several throttles, with different hours. The lowest active one comes last, and so wins.
    by_limit = sorted(content.orders, key=lambda status: -(status.limit or 0))
    active = {status.order.kind: status for status in by_limit if status.active}
    if "kill" in active:
        return Text("kill", fg("danger"))
    if "pause" in active:
        return Text("pause", fg("warning"))
    if "serialize" in active:
        return Text("serial", fg("held"))
    if throttle := active.get("throttle"):
        # A recording has neither the slots in use nor the limit that `auto` had reached.
        in_use = "?" if throttle.in_use is None else throttle.in_use
        limit = "auto" if throttle.limit is None else throttle.limit
        return Text(f"{in_use}/{limit}", fg("held"))
    if active:
        return Text(next(iter(active)), fg("held"))
    return Text()


def _tokens_cell(content: LineContent) -> Text:
    sums = content.sums
    if not sums.tokens:
        # Only a log gives tokens, and a thread that has not started has spent none.
        is_unknown = not sums.log_bytes and sums.states.keys() != {"queued"}
        return Text("?" if is_unknown else "0", fg("faint"))
    tokens = short(sums.tokens)
    return Text(f"{tokens}+" if content.is_growing else tokens)


def _burn_cell(content: LineContent) -> Text:
    last_minute = content.sums.burn[-1]
    return Text(short(last_minute) if last_minute else "")


def _sparkline_cell(content: LineContent) -> Text:
    return Text(_trend(content), fg("waiting" if content.sums.live else "faint"))


def _trend(content: LineContent) -> str:
    """The line for all swarms would be off the scale, and the header has its trend."""
    return "" if content.line.kind == "all" else cells.sparkline(content.sums.burn, content.trend_peak)


def _cost_cell(content: LineContent) -> Text:
    sums = content.sums
    return Text(money(sums.cost, sums.partly_priced) if sums.tokens else "")


def _context_cell(content: LineContent) -> Text:
    has_context = content.line.kind == "thread" and content.sums.tokens
    return Text(cells.context_fill(content.sums.row) if has_context else "")


def _cpu_cell(content: LineContent) -> Text:
    load = _current_load(content)
    return Text(cells.cpu(load) if load else "")


def _memory_cell(content: LineContent) -> Text:
    load = _current_load(content)
    return Text(size(load.memory) if load else "")


def _current_load(content: LineContent) -> Load | None:
    """A root shows the load of its whole process, and any other thread that of its own commands."""
    if content.line.kind != "thread":
        return None
    row = content.sums.row
    gauge = row.host_load if row.pid and row.host_load else row.load
    return gauge.now if gauge and gauge.now.processes else None


def _files_cell(content: LineContent) -> Text:
    sums = content.sums
    # The children of an unfolded line show their own conflicts.
    conflicts = sums.conflicts if content.line.folded is False else len(sums.conflicts_below)
    return Text.assemble(str(sums.files or ""), (f" !{conflicts}" if conflicts else "", fg("danger", bold=True)))


COLUMNS = (
    Column("STATE", width=9, min_screen_width=0, cell=_state_cell, right_aligned=False),
    Column("GATE", width=6, min_screen_width=0, cell=_gate_cell, right_aligned=False),
    Column("TOKENS", width=6, min_screen_width=56, cell=_tokens_cell),
    Column("/MIN", width=5, min_screen_width=90, cell=_burn_cell),
    Column("5 MIN", width=5, min_screen_width=100, cell=_sparkline_cell),
    Column("~$", width=6, min_screen_width=108, cell=_cost_cell),
    Column("CTX", width=4, min_screen_width=116, cell=_context_cell),
    Column("CPU", width=4, min_screen_width=140, cell=_cpu_cell),
    Column("MEM", width=8, min_screen_width=140, cell=_memory_cell),
    Column("FILES", width=5, min_screen_width=44, cell=_files_cell),
)


class ColumnRenderer:
    """A ColumnRenderer draws a line as its name, the columns that fit, and what the thread is doing now."""

    def __init__(self, width: int) -> None:
        self._columns = [column for column in COLUMNS if width >= column.min_screen_width]
        free = width - 2 - sum(column.width + 1 for column in self._columns)
        self._name_width = min(_MAX_NAME_WIDTH, free // 2 + 1) if width >= _ACTIVITY_MIN_SCREEN_WIDTH else free
        self._activity_width = free - self._name_width - 2
        self._shows_duration = self._activity_width >= _DURATION_MIN_ACTIVITY_WIDTH

    def heading(self) -> Text:
        return Text(self._titles, fg("faint", bold=True))

    @cached_property
    def _titles(self) -> str:
        parts = [Text(" "), cells.fit("THREAD", self._name_width)]
        parts += [cells.fit(column.title, column.width, right=column.right_aligned) for column in self._columns]
        if self._activity_width > 0:
            parts += [Text(), cells.fit("NOW", self._activity_width)]
        return " ".join(part.plain for part in parts)

    def content_key(self, content: LineContent, now: float) -> object:
        entry = content.line
        sums = content.sums
        activity: object = None
        if entry.kind != "thread":
            activity = _activity(content, now)
        elif self._shows_duration:
            # The rest of a thread's activity follows from its row and its states.
            activity = age(now - sums.row.since)
        shape = entry.kind, entry.guide, entry.folded, entry.title
        figures = sums.row, sums.figures, sums.states, sums.files, sums.conflicts, sums.conflicts_below
        below = _trend(content), _flaw_below(entry)
        return self, shape, content.orders, content.marker, content.is_growing, figures, activity, below

    def draw(self, content: LineContent, now: float) -> Text:
        reason, duration = _activity(content, now)
        activity = cells.spread(
            _styled_reason(reason, content.line, self._activity_width - len(duration) - 2),
            Text(duration if self._shows_duration else "", fg("faint")),
            self._activity_width - 1,
        )
        parts = [
            Text(content.marker, fg("accent", bold=True)),
            name_cell(content.line, self._name_width),
            *(cells.fit(column.cell(content), column.width, right=column.right_aligned) for column in self._columns),
            Text(),
            activity,
        ]
        return Text(" ", fg("text" if content.sums.live or _is_open(content.line) else "faint")).join(parts)


@lru_cache(maxsize=4)
def column_renderer(width: int) -> ColumnRenderer:
    """Returns the same renderer for the same width, which keeps the content keys of unchanged lines equal."""
    return ColumnRenderer(width)


def name_cell(entry: Line, width: int) -> Text:
    """Draws the guide, the fold sign and the name of a line in exactly `width` cells."""
    if entry.kind == "all":
        return cells.fit(Text("all swarms", fg("accent")), width)
    guide = entry.guide
    if len(guide) > width // 2:
        guide = "…" + guide[-(width // 2) :]
    if entry.folded is None:
        sign = "─" if guide else "•"
    elif entry.folded:
        sign = "▸"
    else:
        sign = "▾"
    text = Text.assemble((f"{guide}{sign} ", fg("faint")))
    row = entry.branches[0].row
    if entry.kind == "group":
        return cells.fit(text.append(entry.title), width)
    if row.parent:
        return cells.fit(text.append(line(row.label)), width)

    # A root also says where it runs. A long caption is cut for the host and the branch, but not for the runtime.
    room = width - text.cell_len
    caption = Text(line(row.caption), "bold")
    places = [line(place, _MAX_PLACE_WIDTH) for place in (row.host, row.branch) if place]
    needed = sum(cell_len(place) + 1 for place in places)
    if min(caption.cell_len, 2 * _MIN_CAPTION_WIDTH) + needed + len(row.runtime) + 1 <= room:
        places.insert(0, row.runtime)
        needed += len(row.runtime) + 1
    caption.truncate(max(room - needed, min(_MIN_CAPTION_WIDTH, room * 2 // 3)), overflow="ellipsis")
    return cells.fit(text + caption + Text("".join(f" {place}" for place in places), fg("faint")), width)


def _activity(content: LineContent, now: float) -> cells.Activity:
    entry = content.line
    sums = content.sums
    if entry.kind == "all":
        return cells.Activity(count(len(entry.branches), "swarm"), "")
    if entry.kind == "group":
        return cells.Activity(_wave_summary(entry), "")
    activity = cells.activity(sums.row, now)
    has_waves_under_way = sums.row.fanout and sums.live
    if entry.folded and sums.row.state in ("waiting", "done") and not (has_waves_under_way or sums.row.is_open):
        # The hidden descendants say more than the thread's own reason does.
        counts = _state_counts(sums.states - Counter([sums.row.state]))
        return cells.Activity(f"{activity.reason}; {counts}" if flaw(sums.row) else counts, activity.duration)
    return activity


def _is_open(entry: Line) -> bool:
    return entry.kind == "thread" and entry.sums.row.is_open


def _styled_reason(reason: str, entry: Line, room: int) -> Text:
    """Colours what needs the operator. A root leads with the worst verdict below it, unless it needs them itself."""
    row = entry.sums.row
    if entry.kind != "thread":
        return Text(reason)
    if row.state == "asking" or row.is_your_turn:
        own = Text(reason, fg("attention"))
    else:
        own = Text(reason, fg("danger") if not (GRAVE.isdisjoint(row.verdicts) or row.is_open) else "")
    words, is_grave = _flaw_below(entry)
    if not words or row.state == "asking":
        return own
    below = Text(words, fg("danger") if is_grave else "")
    return Text.assemble(below, " · ", own) if below.cell_len + _MIN_REASON_WIDTH <= room else below


def _flaw_below(entry: Line) -> tuple[str, bool]:
    """Returns a root's words for the worst verdict below it, and whether that is grave."""
    worst = entry.sums.worst_below if entry.kind == "thread" and entry.sums.parent is None else None
    if worst is None:
        return "", False
    found = flaw(worst.row)
    is_grave = found in GRAVE or found == worst.row.state
    # A lesser flaw is news only once the swarm has ended.
    if not is_grave and (entry.sums.live or entry.sums.row.is_open or flaw(entry.sums.row)):
        return "", False
    return f"{_FLAW_WORDS.get(found, found)}: {worst.row.label}", is_grave


def _wave_summary(group: Line) -> str:
    """Says what queued waves will cost to start, or else what the members are doing. Other groups say nothing."""
    parent = group.branches[0].parent
    fanout = parent.row.fanout if parent else None
    if fanout is None:
        return ""
    is_queued = (group.sums.row.wave or 0) > fanout.number
    return fanout.price if is_queued and fanout.price else _state_counts(group.sums.states)


def _state_counts(states: Counter[State]) -> str:
    return ", ".join(f"{number} {state}" for state, number in states.most_common())
