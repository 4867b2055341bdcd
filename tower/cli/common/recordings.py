"""This module loads past swarms for `replay`, `report`, `export` and `ls`. It never starts a daemon."""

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

_ROUNDING_MARGIN_S = 4e-7
"""One instant, read from a log and from the command line, can differ in the last bit."""


def parse_time(text: str) -> float:
    try:
        return datetime.fromisoformat(text.strip()).timestamp() + _ROUNDING_MARGIN_S
    except (ValueError, OverflowError, OSError):
        raise TowerError(
            f"{line(text, 40)!r} is not a time: write it like 2026-03-01T14:30, or with a zone, 2026-03-01T14:30:05Z"
        ) from None


def recording(swarm_or_file: str) -> tuple[str, list[Event]]:
    """Returns the name of a swarm's host, which is empty for a file, and the swarm's events."""
    is_path = os.sep in swarm_or_file and swarm_or_file.partition(os.sep)[0] not in connections.fleet().hosts
    if os.path.isfile(swarm_or_file) or is_path or swarm_or_file.endswith(exports.SUFFIX):
        return "", exports.load(Path(swarm_or_file))
    return connections.run(connections.fleet().recording(line(swarm_or_file)))


def timeline(events: list[Event]) -> Timeline:
    built = connections.run(timeline_of(events, connections.settings().alerts))
    # To free a large recording takes a tenth of a command's time. A cycle is never freed, since `main` freezes it.
    kept_until_exit: list[object] = [events, built]
    kept_until_exit.append(kept_until_exit)
    return built
