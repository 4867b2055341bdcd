"""`tower ls`. It works with no daemon, and leaves none behind."""

import asyncio
import os
from pathlib import Path
from typing import Any

from tower import config
from tower.cli.output import HOST, print_json
from tower.core.events import Load
from tower.core.views import Row, View
from tower.daemon import lifecycle
from tower.link import messages as msg
from tower.link.client import Client
from tower.paths import Paths


def threads(history: bool, as_json: bool, at: str | None, source: Path | None) -> None:
    view = _present(history) if at is None and source is None else _past(history, at, source)
    if as_json:
        print_json(_document(view))
    else:
        from tower.cli.tree import print_tree

        print_tree(view)


def _present(history: bool) -> View:
    view = asyncio.run(current_view(history))
    if not (history and Paths(os.environ).recordings.exists()):
        return view
    from tower.cli import past

    with past.archive() as archive:
        return asyncio.run(archive.complete(view))


def _past(history: bool, at: str | None, source: Path | None) -> View:
    from tower.cli import past
    from tower.store import exports

    moment = None if at is None else past.moment(at)
    if source:
        reel = past.reel(exports.load(source))
        return reel.view(reel.last if moment is None else moment)
    with past.archive() as archive:
        return asyncio.run(archive.view(moment or 0, history))


async def current_view(history: bool) -> View:
    from tower.runtimes import registry

    paths = Paths(os.environ)
    settings = config.load(paths.config)
    folders = tuple(str(folder) for runtime in registry.load(os.environ).values() for folder in runtime.folders())
    # A daemon that was started with another CODEX_HOME, say, cannot answer for this shell.
    if (welcome := await lifecycle.greet(paths)) and welcome.folders == folders:
        return (await Client(paths.socket).ask(msg.Look(history), msg.Update)).onto(None)

    from tower.daemon.observer import Observer

    observer = Observer(os.environ, settings)
    await observer.open_live_swarms()
    async with observer.inspector.opened(settings.copies, create=False):
        await observer.read_through(history)
    return observer.view(history)


def _document(view: View) -> dict[str, Any]:
    return {
        "threads": [_thread(row) for row in view.rows.values()],
        "conflicts": [
            {"host": HOST, "path": conflict.path, "kind": conflict.kind, "threads": conflict.threads}
            for conflict in view.overview.conflicts
        ],
        "alerts": [
            {"host": HOST, "kind": alert.kind, "thread": alert.thread, "message": alert.message}
            for alert in view.overview.alerts
        ],
    }


def _thread(row: Row) -> dict[str, Any]:
    return {
        "host": HOST,
        "id": row.id,
        "parent": row.parent,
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
