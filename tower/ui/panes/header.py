"""The header shows the totals in two lines. Lines for the hosts and for the limits follow where there are any."""

from collections import Counter
from collections.abc import Iterator

from rich.style import Style
from rich.text import Text

from tower import keymap
from tower.core.alerts.budget_usage import WARNING_FILL
from tower.core.spend import SpendTotal
from tower.core.states import BRIEF
from tower.core.text import count, line, money, short, size
from tower.core.view.hosts import qualified
from tower.core.view.totals import Outline
from tower.core.view.types import OrderStatus, Overview, View
from tower.ui.cells import gauge, sparkline, spread
from tower.ui.keys import ActiveKeys
from tower.ui.panes import hosts
from tower.ui.theme.styles import Role, fg, state_style

_WIDE_MIN_WIDTH = 100
_NOTICE_MIN_WIDTH = 60
_MAX_ORDER_WIDTH = 34
_MIN_SHOWN_LOG_GROWTH_BYTES = 1 << 20


def lines(
    view: View, outline: Outline, badge: Text, keys: ActiveKeys, now: float, width: int, today: SpendTotal | None
) -> list[Text]:
    overview = view.overview
    is_wide = width >= _WIDE_MIN_WIDTH
    badge = badge + Text(" ")
    counts = _thread_counts(len(view.rows), outline, is_wide, width - badge.cell_len)
    notice = _notice(overview, outline, keys) if width >= _NOTICE_MIN_WIDTH or overview.progress else Text()
    spend = _spend(overview, outline, today, is_wide, width - notice.cell_len - 1)
    header = [spread(counts, badge, width), spread(spend, notice, width)]
    if overview.hosts:
        header.append(hosts.summary(overview.hosts, outline, keys, now, width))
    budget = _fullest_budget(overview, outline, is_wide)
    limits = _provider_limits(overview, now, width - budget.cell_len - 2)
    if budget or limits:
        header.append(spread(budget, limits, width))
    return header


def _thread_counts(threads: int, outline: Outline, is_wide: bool, room: int) -> Text:
    """Counts the threads, and those in each state for as many states as fit."""
    text = Text.assemble((" tower ", fg("accent", bold=True)), f" {count(threads, 'thread')}")
    if not outline.roots:
        return text
    for words, style in _counts_by_state(outline, is_wide):
        if text.cell_len + len(words) >= room:
            break
        text.append(words, style)
    return text


def _counts_by_state(outline: Outline, is_wide: bool) -> Iterator[tuple[str, Style]]:
    """Open sessions are counted apart from the threads that are done, and right after the questions."""
    open_sessions = Counter([root.row.state_word for root in outline.roots if root.row.is_open])
    states = outline.total.states - Counter({"done": open_sessions["your turn"] + open_sessions["idle"]})
    for state, abbreviation in BRIEF.items():
        if state == "done" and open_sessions["idle"]:
            yield f"  {open_sessions['idle']} idle", fg("text")
        if states[state]:
            yield f"  {states[state]} {state if is_wide else abbreviation}", state_style(state)
        if state == "asking" and open_sessions["your turn"]:
            yield f"  {open_sessions['your turn']} your turn", fg("attention", bold=True)


def _spend(overview: Overview, outline: Outline, today: SpendTotal | None, is_wide: bool, room: int) -> Text:
    """Sums up the swarms in view, and then all that was spent today. The trend gives way to that if room is short."""
    todays = f" today ${today.dollars}" if today else ""
    if not outline.roots:
        return Text(todays)
    total = outline.total
    still_growing = "+" if overview.unread else ""
    text = Text(f" {short(total.tokens)}{still_growing} tokens  {short(total.burn[-1])}/min ")
    trend = sparkline(total.burn)
    cost = f"  ~${money(total.cost, total.partly_priced)}" + (f" ·{todays}" if today else "")
    if not today or text.cell_len + len(trend) + len(cost) <= room:
        text.append(trend, fg("accent"))
    text.append(cost)
    if is_wide and total.log_bytes:
        growth = f" +{size(total.log_growth)}/min" if total.log_growth >= _MIN_SHOWN_LOG_GROWTH_BYTES else ""
        text.append(f"  logs {size(total.log_bytes)}{growth}", fg("faint"))
    return text


def _fullest_budget(overview: Overview, outline: Outline, is_wide: bool) -> Text:
    """Shows the budget that is nearest its limit. The default budget counts only once it is running out."""
    budgets = [usage for usage in overview.budgets if usage.fill >= WARNING_FILL or not usage.default]
    if not budgets:
        return Text()
    fullest = max(budgets, key=lambda usage: usage.fill)
    role: Role = "good"
    if fullest.fill >= 1:
        role = "danger"
    elif fullest.fill >= WARNING_FILL:
        role = "warning"
    bar = gauge(fullest.fill, 10 if is_wide else 5)
    name = outline.branches[fullest.thread].row.label if fullest.thread else fullest.target
    label = line(name, 16) if is_wide else ""
    return Text.assemble((f" {bar}", fg(role)), f" {fullest}", (f"  {label}", fg("faint")))


def _provider_limits(overview: Overview, now: float, room: int) -> Text:
    """Shows the automatic throttles and the use of subscriptions. The first is shown even if it does not fit."""
    parts = []
    for status in overview.orders:
        if status.order.is_adaptive:
            provider = status.order.label.removeprefix("provider:")
            parts.append(Text(f"{provider} cap {status.limit} ({status.note})", fg("held")))
    for subscription in overview.subscriptions:
        is_nearly_spent = any(window.percent >= 100 * WARNING_FILL for window in subscription.windows)
        role: Role = "warning" if is_nearly_spent or subscription.runs_out_at else "faint"
        parts.append(Text(line(subscription.describe(now)), fg(role)))
    if not parts:
        return Text()
    while len(parts) > 1 and sum(part.cell_len + 2 for part in parts) > room:
        parts.pop()
    return Text("  ").join(parts) + Text(" ")


def _notice(overview: Overview, outline: Outline, keys: ActiveKeys) -> Text:
    """Returns the most important fact about tower itself: logs being read, missing hooks, orders, or older swarms."""
    if overview.progress is not None:
        reading = f"reading {count(overview.unread, 'log')} {gauge(overview.progress, 8)} {overview.progress:.0%} "
        return Text(reading, fg("warning"))
    detached = {status.runtime for status in overview.hooks if not status.attached}
    if any(live and qualified(host, runtime) in detached for (host, runtime), live in outline.live_threads.items()):
        return Text(f"watching only{keys.hint(keymap.ATTACH, ': {} attaches')} ", fg("warning"))
    # An order that was given to every host counts once.
    orders = {
        (status.target, status.order.key): status.order
        for status in overview.orders
        if status.order.source != "default" and not _is_on_ended_swarm(status, outline)
    }
    if len(orders) == 1:
        (order,) = orders.values()
        text = Text(str(order), fg("held"))
        text.truncate(_MAX_ORDER_WIDTH, overflow="ellipsis")
        return text + Text(" ")
    if orders:
        return Text(f"{len(orders)} orders{keys.hint(keymap.ORDERS, ' ({} lists)')} ", fg("held"))
    if overview.older:
        return Text(f"{count(overview.older, 'older swarm')}{keys.hint(keymap.OLDER, ' ({} shows)')} ", fg("faint"))
    return Text()


def _is_on_ended_swarm(status: OrderStatus, outline: Outline) -> bool:
    """Such an order stands on, since a thread can be resumed, but it is no news."""
    if status.order.scope.kind != "thread":
        return False
    branch = outline.branches.get(status.target)
    if branch is None:
        return True
    *_, root = branch.lineage()
    return not (root.live or root.row.client)
