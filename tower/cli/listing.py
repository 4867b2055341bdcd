"""`tower ls`. It works with no daemon, and leaves none behind."""

from pathlib import Path
from typing import Any

from tower.cli import reaching
from tower.cli.output import host_field, print_json
from tower.core.events import Load
from tower.core.hosts import bare
from tower.core.views import Row, View
from tower.link import messages as msg


def threads(history: bool, as_json: bool, at: str | None, source: Path | None) -> None:
    view = _view(history, at, source)
    if as_json:
        print_json(_document(view))
    else:
        from tower.cli.tree import print_tree

        print_tree(view)
    reaching.report_missed([f"{link.host}: {link.trouble}" for link in view.overview.hosts if not link.is_up])


def _view(history: bool, at: str | None, source: Path | None) -> View:
    if at is None and source is None:
        return reaching.ask(msg.Look(history), msg.Update).onto(None)
    from tower.cli import past
    from tower.store import exports

    moment = None if at is None else past.moment(at)
    if source is None:
        return reaching.ask(msg.Look(history, moment), msg.Update).onto(None)
    reel = past.reel(exports.load(source))
    return reel.view(reel.last if moment is None else moment)


def _document(view: View) -> dict[str, Any]:
    return {
        "threads": [_thread(row) for row in view.rows.values()],
        "conflicts": [
            host_field(c.host) | {"path": c.path, "kind": c.kind, "threads": [bare(c.host, name) for name in c.threads]}
            for c in view.overview.conflicts
        ],
        "alerts": [
            host_field(a.host) | {"kind": a.kind, "thread": a.thread and bare(a.host, a.thread), "message": a.message}
            for a in view.overview.alerts
        ],
    }


def _thread(row: Row) -> dict[str, Any]:
    return {
        **host_field(row.host),
        "id": bare(row.host, row.id),
        "parent": row.parent and bare(row.host, row.parent),
        "runtime": row.runtime,
        "label": row.label,
        "state": row.state,
        "reason": row.reason,
        "controllable": row.control == "hooked",
        "model": row.model,
        "tokens": row.tokens,
        "cost_usd": None if row.cost is None else round(row.cost, 8),
        "files_written": [file.path for file in row.files],
        "log_bytes": row.log_bytes,
        "skipped_lines": row.skipped_lines,
    } | _occasional(row)


def _occasional(row: Row) -> dict[str, Any]:
    """The fields that a thread has only at times."""
    fields: dict[str, Any] = {"wave": row.wave} if row.wave else {}
    if row.verdicts:
        fields |= {"verdict": row.verdicts[0], "verdicts": row.verdicts}
    if row.fanout:
        fields["waves"] = {"current": row.fanout.number, "total": row.fanout.total, "queued": row.fanout.queued}
    for name, gauge in (("commands", row.load), ("process", row.host_load if row.pid else None)):
        if gauge:
            fields[name] = _load(gauge.now) | {"peak": _load(gauge.peak)}
    return fields


def _load(load: Load) -> dict[str, Any]:
    return {
        "cpu_percent": load.cpu,
        "memory_bytes": load.memory,
        "open_files": load.open_files,
        "processes": load.processes,
    }
