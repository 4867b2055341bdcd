"""What the commands that look back have in common, and `tower export`. None of them starts a daemon."""

import os
from datetime import datetime
from pathlib import Path

from tower.archive import timeline_of
from tower.cli.common import connections
from tower.core.errors import TowerError
from tower.core.events import Event
from tower.core.replay.timeline import Timeline
from tower.core.text import line
from tower.store import exports

_ROUNDING = 4e-7
"""One instant, read from a log and from the command line, can differ in the last bit."""


def moment(text: str) -> float:
    try:
        return datetime.fromisoformat(text.strip()).timestamp() + _ROUNDING
    except (ValueError, OverflowError, OSError):
        raise TowerError(
            f"{line(text, 40)!r} is not a time: write it like 2026-03-01T14:30, or with a zone, 2026-03-01T14:30:05Z"
        ) from None


def recording(swarm_or_file: str) -> tuple[str, list[Event]]:
    """With the name of its host, unless it is from a file."""
    is_path = os.sep in swarm_or_file and swarm_or_file.partition(os.sep)[0] not in connections.fleet().hosts
    if os.path.isfile(swarm_or_file) or is_path or swarm_or_file.endswith(exports.SUFFIX):
        return "", exports.load(Path(swarm_or_file))
    return connections.run(connections.fleet().recording(line(swarm_or_file)))


def timeline(events: list[Event]) -> Timeline:
    return connections.run(timeline_of(events, connections.settings().alerts))
