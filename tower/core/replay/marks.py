"""What is worth a mark on the timeline."""

from collections.abc import Iterator
from itertools import pairwise

from tower.core.orders.types import Order
from tower.core.replay.timeline import Frame, Mark, Timeline

_FAILURES = ("failed", "lost", "killed")


def of_frame(before: Frame | None, frame: Frame, at: float) -> Iterator[Mark]:
    row = frame.row
    for alert in frame.alerts:
        if alert.kind != "unreadable" and not (before and any(old.kind == alert.kind for old in before.alerts)):
            is_limit = alert.kind in ("rate_limit", "quota")
            yield Mark(at, "rate_limit" if is_limit else "alert", row.id, f"{row.label}: {alert.message}")
    if row.state in _FAILURES and not (before and before.row.state in _FAILURES):
        yield Mark(at, "failure", row.id, f"{row.label} {row.state}: {row.reason}")


def conflicts(timeline: Timeline) -> Iterator[Mark]:
    """When each began, and when it grew worse."""
    for series in timeline.conflicts.values():
        for before, conflict in pairwise([None, *series.values]):
            if conflict and not (before and before.kind == conflict.kind):
                alert = timeline.alert_of(conflict)
                yield Mark(conflict.at, "conflict", alert.thread, alert.message)


def orders(timeline: Timeline) -> Iterator[Mark]:
    """The operator's, and the alerts that the gate raised."""
    for series in timeline.governance.values():
        standing: dict[Order, str] = {}
        raised: set[tuple[str, str | None]] = set()
        for at, note in zip(series.times, series.values, strict=True):
            if at > timeline.end:
                break
            if note.unwatched:
                yield Mark(at, "order", None, "the daemon stopped, and held nothing any more")
                continue
            now = {entry.order: entry.target for entry in note.orders if entry.order.source == "operator"}
            keys = {order.key for order in now}
            yield from (Mark(at, "order", standing[old], f"{old} is lifted") for old in standing if old.key not in keys)
            yield from (Mark(at, "order", now[new], str(new)) for new in now if new not in standing)
            fresh = (alert for alert in note.alerts if (alert.kind, alert.thread) not in raised)
            yield from (Mark(at, "alert", alert.thread, alert.message) for alert in fresh if alert.kind != "quota")
            standing, raised = now, {(alert.kind, alert.thread) for alert in note.alerts}
