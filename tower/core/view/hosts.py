"""Makes one view of those of several hosts. In it every id and target is spelled `HOST/NAME`, on this host's clock."""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from tower.core.alerts.kinds import Alert, by_urgency
from tower.core.burn import IDLE
from tower.core.errors import TowerError
from tower.core.text import line
from tower.core.view.types import Detail, HostLink, OrderStatus, Overview, Row, View

LOCAL = "local"


def checked(host: str) -> str:
    if not host or host.startswith("-") or not host.isprintable() or any(sign in host for sign in " /,"):
        raise TowerError(f"{line(host, 60)!r} is not a host: write it as for ssh, like box2 or dev@10.0.0.5")
    return host


def qualified(host: str, name: str) -> str:
    """A view of this machine alone names no host."""
    return f"{host}/{name}" if host and name else name


def bare(host: str, name: str) -> str:
    return name.removeprefix(f"{host}/") if host else name


def row_from(host: str, row: Row, ahead: float) -> Row:
    """`ahead` is by how much that host's clock is ahead of ours."""
    return replace(
        row,
        host=host,
        id=qualified(host, row.id),
        parent=row.parent and qualified(host, row.parent),
        spawn_call=row.spawn_call and qualified(host, row.spawn_call),
        born=row.born - ahead,
        since=row.since and row.since - ahead,
    )


def standing_from(host: str, standing: OrderStatus, ahead: float) -> OrderStatus:
    placed_at, until = standing.order.placed_at, standing.order.until
    order = replace(standing.order, placed_at=placed_at and placed_at - ahead, until=until and until - ahead)
    return replace(standing, host=host, target=qualified(host, standing.target), order=order)


def detail_from(host: str, detail: Detail, ahead: float) -> Detail:
    calls = (replace(c, started=c.started - ahead, ended=c.ended and c.ended - ahead) for c in detail.calls)
    return replace(detail, thread=qualified(host, detail.thread), calls=tuple(calls))


def overview_from(host: str, overview: Overview, ahead: float) -> Overview:
    def own(name: str) -> str:
        return qualified(host, name)

    def alert(a: Alert) -> Alert:
        thread, at = a.thread and own(a.thread), a.at and a.at - ahead
        return replace(a, host=host, thread=thread, at=at, scope=own(a.scope), lost_from=own(a.lost_from))

    conflicts = (
        replace(c, host=host, threads=(*map(own, c.threads),), overwritten=(*map(own, c.overwritten),), at=c.at - ahead)
        for c in overview.conflicts
    )
    plans = (
        replace(plan, windows=tuple(replace(w, resets_at=w.resets_at and w.resets_at - ahead) for w in plan.windows))
        for plan in overview.plans
    )
    return replace(
        overview,
        conflicts=tuple(conflicts),
        alerts=tuple(map(alert, overview.alerts)),
        orders=tuple(standing_from(host, standing, ahead) for standing in overview.orders),
        allowances=tuple(replace(a, thread=own(a.thread), target=own(a.target)) for a in overview.allowances),
        plans=tuple(plans),
        reaches=tuple(replace(r, runtime=own(r.runtime), title=f"{r.title} on {host}") for r in overview.reaches),
        folders=tuple(f"{host}:{folder}" for folder in overview.folders),
    )


def stale(view: View, link: HostLink) -> View:
    """What is left of a host's view while it cannot be heard. Nothing in it claims to be the present."""
    since = link.heard_at or view.at
    rows = {
        name: replace(row, state="stale", reason=f"was {row.state}", since=since, burn=IDLE, log_growth=0, verdicts=())
        for name, row in view.rows.items()
    }
    alert = Alert(
        "unreachable", None, line(f"{link.host}: {link.trouble}", 600), since, host=link.host, about=link.host
    )
    return View(view.at, rows, Overview(view.overview.conflicts, (alert,)))


def merged(views: Iterable[tuple[HostLink, View]], now: float) -> View:
    rows: dict[str, Row] = {}
    links, parts = [], []
    for link, view in views:
        rows |= view.rows
        links.append(link)
        parts.append(view.overview)
    orders = [standing for part in parts for standing in part.orders]
    overview = Overview(
        conflicts=tuple(conflict for part in parts for conflict in part.conflicts),
        alerts=tuple(sorted((alert for part in parts for alert in part.alerts), key=by_urgency)),
        orders=_with_common(orders, sum(link.is_up for link in links)),
        allowances=tuple(allowance for part in parts for allowance in part.allowances),
        plans=tuple({plan.provider: plan for part in parts for plan in part.plans}.values()),
        reaches=tuple(reach for part in parts for reach in part.reaches),
        folders=tuple(folder for part in parts for folder in part.folders),
        older=sum(part.older for part in parts),
        unread=sum(part.unread for part in parts),
        progress=min((part.progress for part in parts if part.progress is not None), default=None),
        hosts=tuple(links),
    )
    return View(now, rows, overview)


def _with_common(orders: list[OrderStatus], hosts: int) -> tuple[OrderStatus, ...]:
    """An order is on everything only if every host has it. Or the key that pauses everything would resume one host."""
    having = Counter(standing.order.key for standing in orders if standing.order.scope.kind == "all")
    return tuple(replace(s, target="all") if having[s.order.key] == hosts else s for s in orders)
