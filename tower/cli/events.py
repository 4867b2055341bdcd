"""This module is `tower events`. It derives each event from the difference _events_between two views."""

import sys
from collections.abc import Iterator
from contextlib import aclosing
from datetime import datetime

import msgspec

from tower.cli.common import connections
from tower.core.alerts.notify import identity
from tower.core.text import line, short
from tower.core.view.hosts import LOCAL, bare
from tower.core.view.types import OrderStatus, Overview, Row, View, differing
from tower.link.documents import Document, alert_raised, cost, event, of_alert, of_order, of_thread


def follow(as_json: bool) -> None:
    connections.run(_follow(as_json))


async def _follow(as_json: bool) -> None:
    await connections.local().start()
    before = None
    async with aclosing(connections.fleet().views(False)) as views:
        async for view in views:
            for document in _events_between(before, view):
                if as_json:
                    sys.stdout.buffer.write(msgspec.json.encode(document) + b"\n")
                else:
                    print(_as_text(document))
            sys.stdout.flush()
            before = view


def _as_text(event: Document) -> str:
    tokens = f"{short(event['tokens'].total)} tokens" if event["event"] == "tokens_spent" else ""
    facts = [event.get(name) for name in ("kind", "label", "state", "reason", "path", "message")]
    details = "  ".join(line(fact, 400) for fact in (*facts, tokens) if fact)
    host = "" if event["host"] == LOCAL else f"{event['host']} "
    return f"{datetime.fromisoformat(event['at']).astimezone():%H:%M:%S} {host}{event['event']:<13} {details}"


def _events_between(old: View | None, new: View) -> Iterator[Document]:
    """Yields the events that lead from one view to the next. With no old view, everything counts as new."""
    old_rows = old.rows if old else {}
    old_overview = old.overview if old else Overview()
    for thread in differing(old_rows, new.rows):
        if thread in new.rows:
            yield from _thread_events(old_rows.get(thread), new.rows[thread], new)
    yield from _order_events(old_overview, new)
    yield from _alert_events(old_overview, new)


def _order_events(old: Overview, view: View) -> Iterator[Document]:
    before = {_order_identity(status): status for status in old.orders}
    after = {_order_identity(status): status for status in view.overview.orders}
    for key, status in before.items():
        if key not in after:
            yield event("order_lifted", view) | of_order(status)
    for key, status in after.items():
        if key not in before:
            yield event("order_placed", view) | of_order(status)


def _order_identity(status: OrderStatus) -> object:
    """Returns a key that includes the order's terms, so a changed limit shows as one order lifted and one placed."""
    return status.host, status.order.key, str(status.order)


def _alert_events(old: Overview, view: View) -> Iterator[Document]:
    before = {identity(alert): alert for alert in old.alerts}
    after = {identity(alert): alert for alert in view.overview.alerts}
    for key, alert in before.items():
        if key not in after:
            yield event("alert_cleared", view) | of_alert(alert)
    for key, alert in after.items():
        if key not in before:
            yield alert_raised(alert, view)


def _thread_events(old: Row | None, row: Row, view: View) -> Iterator[Document]:
    # A thread is announced only once its log has been read, since its figures would be wrong before that.
    if row.unread:
        return
    if old is None or old.unread:
        yield event("thread_seen", view) | of_thread(row)
        return
    about = {"host": row.host or LOCAL, "id": bare(row.host, row.id), "label": row.label}
    if row.tokens != old.tokens:
        yield event("tokens_spent", view) | about | {"tokens": row.tokens, "cost_usd": cost(row)}
    known = {file.path for file in old.files}
    for file in row.files:
        if file.path not in known:
            yield event("file_written", view) | about | {"path": file.path}
    if row.state != old.state:
        yield event("state_changed", view) | about | {"state": row.state, "was": old.state, "reason": row.reason}
