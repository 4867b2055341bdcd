"""This module decides what is worth a mark on the timeline."""

from collections.abc import Iterator

from tower.core.orders.types import Order
from tower.core.replay.timeline import Frame, Mark, Timeline

_FAILED_STATES = ("failed", "lost", "killed")


def of_frame(before: Frame | None, frame: Frame, at: float) -> Iterator[Mark]:
    """Marks each alert and each failure that a thread did not have in its frame before."""
    row = frame.row
    for alert in frame.alerts:
        was_raised = before is not None and any(old.kind == alert.kind for old in before.alerts)
        if alert.kind != "unreadable" and not was_raised:
            is_limit = alert.kind in ("rate_limit", "quota")
            yield Mark(at, "rate_limit" if is_limit else "alert", row.id, f"{row.label}: {alert.message}")
    if row.state in _FAILED_STATES and (before is None or before.row.state not in _FAILED_STATES):
        yield Mark(at, "failure", row.id, f"{row.label} {row.state}: {row.reason}")


def conflicts(timeline: Timeline) -> Iterator[Mark]:
    """Marks when each conflict began, and when it grew worse."""
    for series in timeline.conflicts.values():
        kind = None
        for conflict in series.values:
            if conflict.kind != kind:
                kind = conflict.kind
                alert = timeline.alert_of(conflict)
                yield Mark(conflict.at, "conflict", alert.thread, alert.message)


def orders(timeline: Timeline) -> Iterator[Mark]:
    """Marks each order that the operator gave or lifted, and each alert that the gate raised."""
    for series in timeline.governance.values():
        targets_before: dict[Order, str] = {}
        alerts_before: set[tuple[str, str | None]] = set()
        for at, note in zip(series.times, series.values, strict=True):
            if at > timeline.end:
                break
            if note.unwatched:
                yield Mark(at, "order", None, "the daemon stopped, and held nothing any more")
                continue
            targets = {status.order: status.target for status in note.orders if status.order.source == "operator"}
            yield from _order_changes(targets_before, targets, at)
            for alert in note.alerts:
                # A spent quota already has a mark from the frame of the thread that ran into it.
                if alert.kind != "quota" and (alert.kind, alert.thread) not in alerts_before:
                    yield Mark(at, "alert", alert.thread, alert.message)
            targets_before = targets
            alerts_before = {(alert.kind, alert.thread) for alert in note.alerts}


def _order_changes(before: dict[Order, str], after: dict[Order, str], at: float) -> Iterator[Mark]:
    """An order that was replaced by one with other terms is not marked as lifted."""
    keys = {order.key for order in after}
    for order, target in before.items():
        if order.key not in keys:
            yield Mark(at, "order", target, f"{order} is lifted")
    for order, target in after.items():
        if order not in before:
            yield Mark(at, "order", target, str(order))
