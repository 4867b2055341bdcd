"""This module merges the views of several hosts into one.

In the merged view every id and target is spelled `HOST/NAME`, and every time is on this machine's clock. The functions
named `..._from` translate one part of a host's view. Their `clock_offset` is how far that host's clock is ahead.
"""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from tower.core.alerts.kinds import Alert, by_urgency
from tower.core.burn import IDLE
from tower.core.errors import TowerError
from tower.core.text import line
from tower.core.view.types import Detail, HostLink, OrderStatus, Overview, Row, View

LOCAL = "local"
_NOT_KNOWN_WHEN_STALE = {"burn": IDLE, "log_growth": 0, "verdicts": (), "is_open": False, "is_your_turn": False}


def checked(host: str) -> str:
    """Returns a host's name unchanged, or raises if it could be mistaken for an option or a target."""
    if not host or host.startswith("-") or not host.isprintable() or any(sign in host for sign in " /,"):
        raise TowerError(f"{line(host, 60)!r} is not a host: write it as for ssh, like box2 or dev@10.0.0.5")
    return host


def qualified(host: str, name: str) -> str:
    """Returns `HOST/NAME`. In a view of this machine alone the host is empty, and the name stays as it is."""
    return f"{host}/{name}" if host and name else name


def bare(host: str, name: str) -> str:
    """Returns a name without the `HOST/` that `qualified` put before it."""
    return name.removeprefix(f"{host}/") if host else name


def row_from(host: str, row: Row, clock_offset: float) -> Row:
    return replace(
        row,
        host=host,
        id=qualified(host, row.id),
        parent=row.parent and qualified(host, row.parent),
        spawn_call=row.spawn_call and qualified(host, row.spawn_call),
        born=row.born - clock_offset,
        active_at=row.active_at and row.active_at - clock_offset,
        since=row.since and row.since - clock_offset,
    )


def order_from(host: str, status: OrderStatus, clock_offset: float) -> OrderStatus:
    placed_at = status.order.placed_at
    until = status.order.until
    order = replace(
        status.order, placed_at=placed_at and placed_at - clock_offset, until=until and until - clock_offset
    )
    return replace(status, host=host, target=qualified(host, status.target), order=order)


def detail_from(host: str, detail: Detail, clock_offset: float) -> Detail:
    calls = (
        replace(call, started=call.started - clock_offset, ended=call.ended and call.ended - clock_offset)
        for call in detail.calls
    )
    messages = (
        replace(
            sent, sent_at=sent.sent_at - clock_offset, settled_at=sent.settled_at and sent.settled_at - clock_offset
        )
        for sent in detail.messages
    )
    return replace(detail, thread=qualified(host, detail.thread), calls=tuple(calls), messages=tuple(messages))


def overview_from(host: str, overview: Overview, clock_offset: float) -> Overview:
    def qualify(name: str) -> str:
        return qualified(host, name)

    def translate_alert(alert: Alert) -> Alert:
        return replace(
            alert,
            host=host,
            thread=alert.thread and qualify(alert.thread),
            at=alert.at and alert.at - clock_offset,
            scope=qualify(alert.scope),
            lost_from=qualify(alert.lost_from),
        )

    conflicts = (
        replace(
            conflict,
            host=host,
            threads=tuple(map(qualify, conflict.threads)),
            overwritten=tuple(map(qualify, conflict.overwritten)),
            at=conflict.at - clock_offset,
        )
        for conflict in overview.conflicts
    )
    subscriptions = (
        replace(
            subscription,
            runs_out_at=subscription.runs_out_at and subscription.runs_out_at - clock_offset,
            windows=tuple(
                replace(window, resets_at=window.resets_at and window.resets_at - clock_offset)
                for window in subscription.windows
            ),
        )
        for subscription in overview.subscriptions
    )
    return replace(
        overview,
        conflicts=tuple(conflicts),
        alerts=tuple(map(translate_alert, overview.alerts)),
        orders=tuple(order_from(host, status, clock_offset) for status in overview.orders),
        budgets=tuple(
            replace(usage, thread=usage.thread and qualify(usage.thread), target=qualify(usage.target))
            for usage in overview.budgets
        ),
        subscriptions=tuple(subscriptions),
        hooks=tuple(
            replace(status, runtime=qualify(status.runtime), title=f"{status.title} on {host}")
            for status in overview.hooks
        ),
        folders=tuple(f"{host}:{folder}" for folder in overview.folders),
    )


def stale(view: View, link: HostLink) -> View:
    """Returns what is shown of a host whose link is down: its last rows, marked as stale, and an alert."""
    since = link.heard_at or view.at
    rows = {
        name: replace(row, state="stale", reason=f"was {row.state}", since=since, **_NOT_KNOWN_WHEN_STALE)
        for name, row in view.rows.items()
    }
    alert = Alert(
        "unreachable", None, line(f"{link.host}: {link.trouble}", 600), since, host=link.host, about=link.host
    )
    return View(view.at, rows, Overview(view.overview.conflicts, (alert,)))


def merged(views: Iterable[tuple[HostLink, View]], now: float) -> View:
    rows: dict[str, Row] = {}
    links: list[HostLink] = []
    parts: list[Overview] = []
    for link, view in views:
        rows |= view.rows
        links.append(link)
        parts.append(view.overview)
    orders = [status for part in parts for status in part.orders]
    overview = Overview(
        conflicts=tuple(conflict for part in parts for conflict in part.conflicts),
        alerts=tuple(sorted((alert for part in parts for alert in part.alerts), key=by_urgency)),
        orders=_promote_common_orders(orders, sum(link.is_up for link in links)),
        budgets=tuple(usage for part in parts for usage in part.budgets),
        subscriptions=tuple({usage.provider: usage for part in parts for usage in part.subscriptions}.values()),
        hooks=tuple(status for part in parts for status in part.hooks),
        folders=tuple(folder for part in parts for folder in part.folders),
        older=sum(part.older for part in parts),
        unread=sum(part.unread for part in parts),
        progress=min((part.progress for part in parts if part.progress is not None), default=None),
        hosts=tuple(links),
    )
    return View(now, rows, overview)


def _promote_common_orders(orders: list[OrderStatus], hosts_up: int) -> tuple[OrderStatus, ...]:
    """Gives the target `all` to the orders that every host has on `all`. The others keep `HOST/all`.

    Otherwise a pause on one host would look like a pause on all, and the key that pauses all would lift it.
    """
    host_counts = Counter(status.order.key for status in orders if status.order.scope.kind == "all")
    return tuple(
        replace(status, target="all") if host_counts[status.order.key] == hosts_up else status for status in orders
    )
