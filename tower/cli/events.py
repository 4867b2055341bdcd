"""`tower events`."""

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
            for document in between(before, view):
                if as_json:
                    sys.stdout.buffer.write(msgspec.json.encode(document) + b"\n")
                else:
                    print(_words(document))
            sys.stdout.flush()
            before = view


def _words(event: Document) -> str:
    tokens = f"{short(event['tokens'].total)} tokens" if event["event"] == "tokens_spent" else ""
    facts = [event.get(name) for name in ("kind", "label", "state", "reason", "path", "message")]
    host = f"{event['host']} " * (event["host"] != LOCAL)
    told = "  ".join(line(fact, 400) for fact in (*facts, tokens) if fact)
    return f"{datetime.fromisoformat(event['at']).astimezone():%H:%M:%S} {host}{event['event']:<13} {told}"


def between(old: View | None, new: View) -> Iterator[Document]:
    """With no old one, everything is new."""
    rows, overview = (old.rows, old.overview) if old else ({}, Overview())
    for row in filter(None, map(new.rows.get, differing(rows, new.rows))):
        yield from _of_row(rows.get(row.id), row, new)
    had, has = ({_placing(s): s for s in each.orders} for each in (overview, new.overview))
    yield from (event("order_lifted", new) | of_order(s) for key, s in had.items() if key not in has)
    yield from (event("order_placed", new) | of_order(s) for key, s in has.items() if key not in had)
    stood, stand = ({identity(alert): alert for alert in each.alerts} for each in (overview, new.overview))
    yield from (event("alert_cleared", new) | of_alert(alert) for key, alert in stood.items() if key not in stand)
    yield from (alert_raised(alert, new) for key, alert in stand.items() if key not in stood)


def _placing(standing: OrderStatus) -> object:
    return standing.host, standing.order.key, str(standing.order)


def _of_row(old: Row | None, row: Row, view: View) -> Iterator[Document]:
    if row.unread:
        return
    if old is None or old.unread:
        yield event("thread_seen", view) | of_thread(row)
        return
    about = {"host": row.host or LOCAL, "id": bare(row.host, row.id), "label": row.label}
    if row.tokens != old.tokens:
        yield event("tokens_spent", view) | about | {"tokens": row.tokens, "cost_usd": cost(row)}
    known = {file.path for file in old.files}
    yield from (event("file_written", view) | about | {"path": f.path} for f in row.files if f.path not in known)
    if row.state != old.state:
        yield event("state_changed", view) | about | {"state": row.state, "was": old.state, "reason": row.reason}
