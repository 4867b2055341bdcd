"""This module builds the public JSON: what commands print with `--json`, and what a notification command is handed."""

from datetime import datetime
from functools import lru_cache
from time import gmtime, strftime
from typing import Any

from tower.core.alerts.kinds import Alert
from tower.core.events import Load
from tower.core.states import ENDED
from tower.core.transcript import Entry
from tower.core.view.hosts import LOCAL, bare
from tower.core.view.types import OrderStatus, Row, View

VERSION = 1
_MAX_TIMESTAMP_S = 253_402_300_799
"""This is the end of the year 9999, the last that can be written. Earlier releases stored orders that last longer."""

Document = dict[str, Any]


def iso(moment: float) -> str:
    return _iso_second(int(min(max(moment, 0), _MAX_TIMESTAMP_S)))


@lru_cache(maxsize=1024)
def _iso_second(second: int) -> str:
    """Thousands of threads of one swarm start and end within the same few minutes."""
    return strftime("%Y-%m-%dT%H:%M:%S+00:00", gmtime(second))


def of_alert(alert: Alert) -> Document:
    thread = alert.thread and bare(alert.host, alert.thread)
    return {"host": alert.host or LOCAL, "kind": alert.kind, "thread": thread, "message": alert.message}


def alert_raised(alert: Alert, view: View) -> Document:
    row = view.rows.get(alert.thread or "")
    return event("alert_raised", view) | of_alert(alert) | {"label": row and row.label}


def event(name: str, view: View) -> Document:
    """Returns the fields that every event of `tower events` starts with."""
    return {"version": VERSION, "event": name, "at": iso(view.at)}


def of_entry(entry: Entry) -> Document:
    return {"version": VERSION, "at": iso(entry.at), "kind": entry.kind, "text": entry.full_text}


def entry_as_text(entry: Entry) -> str:
    """Returns an entry as `tower log` prints it, and as the pager gets it. Its further lines are indented."""
    label = f"{datetime.fromisoformat(iso(entry.at)).astimezone():%H:%M:%S} {entry.kind:<8}"
    return (label + entry.full_text.replace("\n", "\n" + " " * len(label))).rstrip()


def cost(row: Row) -> float | None:
    return None if row.cost is None or row.cost_doubt else round(row.cost, 8)


def of_thread(row: Row) -> Document:
    return {
        "host": row.host or LOCAL,
        "id": bare(row.host, row.id),
        "parent": row.parent and bare(row.host, row.parent),
        "runtime": row.runtime,
        "label": row.label,
        "state": row.state,
        "reason": row.reason,
        "controllable": row.control == "hooked",
        "title": row.title or None,
        "folder": row.cwd or None,
        "branch": row.branch or None,
        "started_at": iso(row.born),
        "active_at": iso(row.active_at),
        "ended_at": iso(row.since) if row.state in ENDED else None,
        "model": row.model,
        "tokens": row.tokens,
        "cost_usd": cost(row),
        "files_written": [file.path for file in row.files],
        "log_bytes": row.log_bytes,
        "skipped_lines": row.skipped_lines,
    } | _optional_fields(row)


def _optional_fields(row: Row) -> Document:
    """Returns the fields that only some threads have."""
    fields: Document = {"wave": row.wave} if row.wave else {}
    if row.is_open:
        fields["open"] = True
    if row.cost_doubt and row.cost is not None:
        fields["cost_estimate"] = {"usd": round(row.cost, 8), "reason": row.cost_doubt}
    if row.verdicts:
        fields |= {"verdict": row.verdicts[0], "verdicts": row.verdicts}
    if row.fanout:
        fields["waves"] = {"current": row.fanout.number, "total": row.fanout.total, "queued": row.fanout.queued}
    gauges = {"commands": row.load, "process": row.host_load if row.pid else None}
    for name, gauge in gauges.items():
        if gauge:
            fields[name] = _load(gauge.now) | {"peak": _load(gauge.peak)}
    return fields


def _load(load: Load) -> Document:
    return {
        "cpu_percent": load.cpu,
        "memory_bytes": load.memory,
        "open_files": load.open_files,
        "processes": load.processes,
    }


def of_order(status: OrderStatus) -> Document:
    order = status.order
    return {
        "host": status.host or LOCAL,
        "kind": order.kind,
        "target": str(order.scope),
        "label": order.label,
        "limit": status.limit,
        "placed_at": iso(order.placed_at) if order.placed_at else None,
        "until": None if order.until is None else iso(order.until),
        "source": order.source,
        "note": status.note,
        **order.json_terms(),
        **({"shared": True} if order.is_shared else {}),
    }
