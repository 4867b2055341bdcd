"""The two lines of totals at the top."""

import time

from rich.text import Text

from tower.core.outline import Outline, combined
from tower.core.states import ENDED, State
from tower.core.text import count, money, short, size
from tower.core.views import View
from tower.ui.cells import sparkline, spread
from tower.ui.theme import ink, state_ink

_BRIEF: dict[State, str] = {
    "asking": "ask", "running": "run", "retrying": "retry", "stopping": "stopping", "pausing": "pausing",
    "paused": "paused", "held": "held", "queued": "queued", "failed": "failed", "lost": "lost", "killed": "killed",
    "waiting": "wait", "done": "done",
}  # fmt: skip
"""In order of interest, since a narrow screen drops the last."""


def lines(view: View, outline: Outline, badge: Text, now: float, width: int) -> list[Text]:
    counts = Text.assemble((" tower ", ink("accent", True)), f" {count(len(view.rows), 'thread')}")
    clock = Text.assemble(badge, (time.strftime(" %H:%M ", time.localtime(now)), ink("faint")))
    spend = Text()
    if outline.roots:
        sums = combined(outline.roots)
        for state in filter(sums.states.get, _BRIEF):
            words = f"  {sums.states[state]} {state if width >= 100 else _BRIEF[state]}"
            if counts.cell_len + len(words) >= width - clock.cell_len:
                break
            counts.append(words, state_ink(state))
        growing = "+" if view.overview.unread else ""
        spend.append(f" {short(sums.tokens)}{growing} tokens  {short(sums.burn[-1])}/min ")
        spend.append(sparkline(sums.burn), ink("accent"))
        spend.append(f"  ~${money(sums.cost, sums.partly_priced)}")
        spend.append(f"  logs {size(sums.log_bytes)}" if width >= 100 else "", ink("faint"))
    return [spread(counts, clock, width), spread(spend, _notice(view), width)]


def _notice(view: View) -> Text:
    """The one thing about tower itself that is most worth knowing."""
    overview = view.overview
    detached = {reach.runtime for reach in overview.reaches if not reach.attached}
    if overview.unread > 1:
        return Text(f"reading {count(overview.unread, 'log')} ", ink("warning"))
    if any(row.runtime in detached and row.state not in ENDED for row in view.rows.values()):
        return Text("watching only: A attaches ", ink("warning"))
    if len(overview.orders) == 1:
        words = Text(str(overview.orders[0].order), ink("held"))
        words.truncate(34, overflow="ellipsis")
        return words + Text(" ")
    if overview.orders:
        return Text(f"{len(overview.orders)} orders (O lists) ", ink("held"))
    return Text(f"{count(overview.older, 'older swarm')} (a shows) " if overview.older else "", ink("faint"))
