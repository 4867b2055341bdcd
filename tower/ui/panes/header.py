"""The totals at the top, and under them the limits that are at work, if any are."""

from rich.text import Text

from tower.core.alerts.budget_usage import WARNING
from tower.core.states import BRIEF
from tower.core.text import count, line, money, short, size
from tower.core.view.hosts import qualified
from tower.core.view.totals import Outline
from tower.core.view.types import View
from tower.ui import keys
from tower.ui.cells import gauge, sparkline, spread
from tower.ui.panes import hosts
from tower.ui.theme.styles import ink, state_ink


def lines(view: View, outline: Outline, badge: Text, now: float, width: int) -> list[Text]:
    counts = Text.assemble((" tower ", ink("accent", True)), f" {count(len(view.rows), 'thread')}")
    clock = badge + Text(" ")
    spend = Text()
    if outline.roots:
        sums = outline.total
        for state in filter(sums.states.get, BRIEF):
            words = f"  {sums.states[state]} {state if width >= 100 else BRIEF[state]}"
            if counts.cell_len + len(words) >= width - clock.cell_len:
                break
            counts.append(words, state_ink(state))
        growing = "+" if view.overview.unread else ""
        spend.append(f" {short(sums.tokens)}{growing} tokens  {short(sums.burn[-1])}/min ")
        spend.append(sparkline(sums.burn), ink("accent"))
        spend.append(f"  ~${money(sums.cost, sums.partly_priced)}")
        growth = f" +{size(sums.log_growth)}/min" if sums.log_growth >= 1 << 20 else ""
        spend.append(f"  logs {size(sums.log_bytes)}{growth}" if width >= 100 and sums.log_bytes else "", ink("faint"))
    budget = _budget(view, outline, width)
    limits = _limits(view, now, width - budget.cell_len - 2)
    third = [spread(budget, limits, width)] if budget or limits else []
    by_host = [hosts.summary(view.overview.hosts, outline, now, width)] if view.overview.hosts else []
    return [
        spread(counts, clock, width),
        spread(spend, _notice(view, outline) if width >= 60 or view.overview.progress else Text(), width),
        *by_host,
        *third,
    ]


def _budget(view: View, outline: Outline, width: int) -> Text:
    """The one that is nearest its limit. The default one only when it is getting there."""
    shown = [a for a in view.overview.allowances if a.fill >= WARNING or not a.default]
    if (tightest := max(shown, key=lambda allowance: allowance.fill, default=None)) is None:
        return Text()
    meaning = "danger" if tightest.fill >= 1 else "warning" if tightest.fill >= WARNING else "good"
    name = line(outline.branches[tightest.thread].row.label, 16) if width >= 100 else ""
    bar = " " + gauge(tightest.fill, 10 if width >= 100 else 5), ink(meaning)
    return Text.assemble(bar, f" {tightest}", (f"  {name}", ink("faint")))


def _limits(view: View, now: float, room: int) -> Text:
    """As many as fit, and always the first."""
    parts = [
        Text(f"{s.order.label.removeprefix('provider:')} cap {s.limit} ({s.note})", ink("held"))
        for s in view.overview.orders
        if s.order.auto
    ]
    for plan in view.overview.plans:
        nearly_spent = any(window.percent >= 100 * WARNING for window in plan.windows)
        parts.append(Text(line(plan.describe(now)), ink("warning" if nearly_spent else "faint")))
    while len(parts) > 1 and sum(part.cell_len + 2 for part in parts) > room:
        parts.pop()
    return Text("  ").join(parts) + Text(" " * bool(parts))


def _notice(view: View, outline: Outline) -> Text:
    """The one thing about tower itself that is most worth knowing."""
    overview = view.overview
    detached = {reach.runtime for reach in overview.reaches if not reach.attached}
    if overview.progress is not None:
        reading = f"reading {count(overview.unread, 'log')} {gauge(overview.progress, 8)} {overview.progress:.0%} "
        return Text(reading, ink("warning"))
    if any(qualified(*runtime) in detached for runtime in +outline.at_work):
        return Text(f"watching only{keys.hint('attach', ': {} attaches')} ", ink("warning"))
    orders = list({(s.target, s.order.key): s.order for s in overview.orders if s.order.source != "default"}.values())
    if len(orders) == 1:
        words = Text(str(orders[0]), ink("held"))
        words.truncate(34, overflow="ellipsis")
        return words + Text(" ")
    if orders:
        return Text(f"{len(orders)} orders{keys.hint('orders', ' ({} lists)')} ", ink("held"))
    older = count(overview.older, "older swarm") + keys.hint("older", " ({} shows)")
    return Text(f"{older} " if overview.older else "", ink("faint"))
