"""This module is `tower metrics`. Like `tower ls`, it works with no daemon and leaves none behind.

Every metric is a gauge. A sum covers the swarms in view, so it falls when one of them is no longer recent.
No label holds a thread's id or an agent's text, so the number of series does not grow with the work.
"""

import asyncio
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, get_args

from msgspec.structs import asdict
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily

from tower.cli.common import connections
from tower.core.alerts.budget_usage import BudgetUsage
from tower.core.alerts.kinds import URGENCY
from tower.core.errors import TowerError
from tower.core.orders.types import Kind, QuotaHold, Rate, Throttle
from tower.core.states import State
from tower.core.view.types import OrderStatus, Overview, Row, View
from tower.fleet.host import Host
from tower.link import messages as msg

_HELP = {
    "host_up": "Whether the host answered. One that did not has no other series.",
    "threads": "Threads in view, by state.",
    "tokens": "Tokens that the threads in view have used.",
    "tokens_per_minute": "Tokens used in the last minute.",
    "cost_usd": "Cost of the threads in view that have a known price, in US dollars.",
    "unpriced_threads": "Threads in view that tower_cost_usd leaves out.",
    "alerts": "Standing alerts, by kind. The kinds rate_limit and quota are a provider's refusals.",
    "orders": "Standing orders and rules, by kind.",
    "holds": "Threads that are held at the gate, by the kind of order that holds them.",
    "limit": "The strictest throttle (requests in flight) or rate (requests a minute) in force on a target.",
    "limit_in_use": "How much of tower_limit is in use.",
    "budget_limit": "The cap of a daily budget on all threads, a provider or a model, in tokens or US dollars.",
    "budget_used": "How much of tower_budget_limit has been used today. A shared budget counts every host's spend.",
    "budget_used_ratio": "The used part of the fullest budget of each measure, daily or not. At 1 it is spent.",
    "quota_held": "1 for each target that is held because its quota is spent.",
    "quota_used_ratio": "The part of a subscription's window that is used, from 0 to 1.",
    "quota_reset_timestamp_seconds": "When that window resets.",
}


class _Sample(NamedTuple):
    """A _Sample is one value of a metric. Samples with the same name and labels are added up."""

    name: str
    value: float
    labels: dict[str, str] = {}  # noqa: RUF012


class _Collector:
    """A _Collector holds the metrics of all hosts in the form that the Prometheus client prints."""

    def __init__(self) -> None:
        self._series: dict[str, dict[tuple[tuple[str, str], ...], float]] = {name: defaultdict(float) for name in _HELP}

    def add(self, host: str, sample: _Sample) -> None:
        self._series[sample.name][("host", host), *sample.labels.items()] += sample.value

    def collect(self) -> Iterator[GaugeMetricFamily]:
        for name, series in self._series.items():
            family = GaugeMetricFamily(f"tower_{name}", _HELP[name])
            for labels, value in series.items():
                family.add_sample(family.name, dict(labels), value)
            yield family


def show() -> None:
    hosts = list(connections.fleet().hosts.values())
    collector = _Collector()
    troubles = []
    for host, outcome in zip(hosts, connections.run(_look_at_each(hosts)), strict=True):
        collector.add(host.name, _Sample("host_up", isinstance(outcome, View)))
        if isinstance(outcome, View):
            for sample in _samples(outcome, host.clock_offset):
                collector.add(host.name, sample)
        else:
            troubles.append(f"{host.name}: {outcome}")
    sys.stdout.buffer.write(generate_latest(collector))
    sys.stdout.buffer.flush()
    connections.report_missed(troubles)


async def _look_at_each(hosts: Sequence[Host]) -> list[View | TowerError]:
    """The views are not merged, since a merged one no longer says which host reported a subscription."""

    async def look(host: Host) -> View | TowerError:
        try:
            return (await host.ask(msg.Look(), msg.Update)).onto(None)
        except TowerError as error:
            return error

    return await asyncio.gather(*map(look, hosts))


def _samples(view: View, clock_offset: float) -> Iterator[_Sample]:
    yield from _of_threads(list(view.rows.values()))
    alerts = Counter(alert.kind for alert in view.overview.alerts)
    for kind in URGENCY:
        yield _Sample("alerts", alerts[kind], {"kind": kind})
    yield from _of_orders(view.overview.orders)
    yield from _of_limits(view.overview.orders)
    yield from _of_budgets(view.overview.budgets)
    yield from _of_quotas(view.overview, clock_offset)


def _of_threads(rows: list[Row]) -> Iterator[_Sample]:
    states = Counter(row.state for row in rows)
    for state in get_args(State):
        yield _Sample("threads", states[state], {"state": state})
    yield _Sample("tokens_per_minute", sum(row.burn[-1] for row in rows))
    yield _Sample("unpriced_threads", sum(row.cost is None and row.tokens.total > 0 for row in rows))
    for row in rows:
        yield _Sample("cost_usd", row.cost or 0, {"runtime": row.runtime})
        for kind, tokens in asdict(row.tokens).items():
            yield _Sample("tokens", tokens, {"runtime": row.runtime, "kind": kind})


def _of_orders(statuses: Sequence[OrderStatus]) -> Iterator[_Sample]:
    for kind in get_args(Kind):
        of_kind = [status for status in statuses if status.order.kind == kind]
        yield _Sample("orders", len(of_kind), {"kind": kind})
        yield _Sample("holds", sum(status.holds for status in of_kind), {"kind": kind})


def _of_limits(statuses: Sequence[OrderStatus]) -> Iterator[_Sample]:
    """A limit on one thread is left out, since its label would be the thread's id."""
    limits: dict[tuple[str, str], list[tuple[int, int]]] = defaultdict(list)
    for status in statuses:
        order = status.order
        if isinstance(order, Throttle | Rate) and order.scope.kind != "thread" and status.active and status.limit:
            limits[order.kind, str(order.scope)].append((status.limit, status.in_use or 0))
    for (kind, target), in_force in limits.items():
        limit, in_use = min(in_force)
        yield _Sample("limit", limit, {"kind": kind, "target": target})
        yield _Sample("limit_in_use", in_use, {"kind": kind, "target": target})


def _of_budgets(usages: Sequence[BudgetUsage]) -> Iterator[_Sample]:
    """The budget of one subtree has no series of its own, since its label would be a thread's id."""
    fullest: dict[str, float] = {}
    for usage in usages:
        fullest[usage.measure] = max(usage.fill, fullest.get(usage.measure, 0))
        if not usage.thread:
            labels = {"target": usage.target, "measure": usage.measure, "shared": str(usage.is_shared).lower()}
            yield _Sample("budget_limit", usage.cap, labels)
            yield _Sample("budget_used", usage.used, labels)
    for measure, fill in fullest.items():
        yield _Sample("budget_used_ratio", fill, {"measure": measure})


def _of_quotas(overview: Overview, clock_offset: float) -> Iterator[_Sample]:
    orders = [status.order for status in overview.orders]
    held = {order.scope for order in orders if isinstance(order, QuotaHold) and order.source == "tower"}
    for target in sorted(str(scope) for scope in held if scope.kind != "thread"):
        yield _Sample("quota_held", 1, {"target": target})
    for subscription in overview.subscriptions:
        # Of several windows with the same length, the fullest stays.
        by_length = {window.minutes: window for window in sorted(subscription.windows, key=lambda each: each.percent)}
        for minutes, window in by_length.items():
            labels = {"provider": subscription.provider, "window_minutes": str(minutes or "")}
            yield _Sample("quota_used_ratio", window.percent / 100, labels)
            if window.resets_at:
                yield _Sample("quota_reset_timestamp_seconds", window.resets_at - clock_offset, labels)
