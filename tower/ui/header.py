"""The two lines of totals at the top."""

import time

from rich.text import Text

from tower.core.outline import Outline, combined
from tower.core.states import ENDED, State
from tower.core.text import count, money, short, size
from tower.core.views import View
from tower.ui.cells import sparkline, spread
from tower.ui.theme import ink, state_ink

_ORDER: tuple[State, ...] = (
    "asking", "running", "retrying", "stopping", "pausing", "paused", "held", "queued", "failed", "lost", "killed",
    "waiting", "done",
)  # fmt: skip


def lines(view: View, outline: Outline, badge: Text, now: float, width: int) -> list[Text]:
    counts = Text.assemble((" tower ", ink("accent", True)), f" {count(len(view.rows), 'thread')}")
    spend = Text()
    if outline.roots:
        sums = combined(outline.roots)
        for state in filter(sums.states.get, _ORDER):
            counts.append(f"  {sums.states[state]} {state}", state_ink(state))
        growing = "+" if view.overview.unread else ""
        spend.append(f" {short(sums.tokens)}{growing} tokens  {short(sums.burn[-1])}/min ")
        spend.append(sparkline(sums.burn), ink("accent"))
        spend.append(f"  ~${money(sums.cost, sums.partly_priced)}")
        spend.append(f"  logs {size(sums.log_bytes)}" if width >= 100 else "", ink("faint"))
    clock = Text.assemble(badge, (time.strftime(" %H:%M ", time.localtime(now)), ink("faint")))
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
        return Text(f"{len(overview.orders)} orders stand: O ", ink("held"))
    return Text(f"{count(overview.older, 'older swarm')}: a " if overview.older else "", ink("faint"))
