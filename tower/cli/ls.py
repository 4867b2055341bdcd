"""This module is `tower ls`. It works with no daemon, and leaves none behind."""

from pathlib import Path
from typing import Any

from tower.cli.common import connections
from tower.cli.common.output import host_field, print_json
from tower.core.conflicts import Conflict
from tower.core.view.hosts import bare
from tower.core.view.types import View
from tower.link import documents
from tower.link import messages as msg


def print_threads(history: bool, as_json: bool, at: str | None = None, source: Path | None = None) -> None:
    view = _view(history, at, source)
    if as_json:
        print_json(_document(view))
    else:
        from tower.cli.ls_tree import print_tree

        print_tree(view)
    connections.report_missed([f"{link.host}: {link.trouble}" for link in view.overview.hosts if not link.is_up])


def _view(history: bool, at: str | None, source: Path | None) -> View:
    if at is None and source is None:
        return connections.ask(msg.Look(history), msg.Update).onto(None)
    from tower.cli.common import recordings
    from tower.store import exports

    moment = None if at is None else recordings.parse_time(at)
    if source is None:
        return connections.ask(msg.Look(history, moment), msg.Update).onto(None)
    events = exports.load(source)
    timeline = recordings.timeline(events if moment is None else [event for event in events if event.at <= moment])
    return timeline.view(timeline.last if moment is None else moment)


def _conflict_fields(conflict: Conflict) -> dict[str, Any]:
    threads = [bare(conflict.host, thread) for thread in conflict.threads]
    return host_field(conflict.host) | {"path": conflict.path, "kind": conflict.kind, "threads": threads}


def _document(view: View) -> dict[str, Any]:
    return {
        "threads": [documents.of_thread(row) for row in view.rows.values()],
        "conflicts": list(map(_conflict_fields, view.overview.conflicts)),
        "alerts": list(map(documents.of_alert, view.overview.alerts)),
    }
