"""What the commands that look back have in common, and `tower export`. None of them starts a daemon."""

import os
import sys
from datetime import datetime
from pathlib import Path

from tower.archive import developed
from tower.cli import reaching
from tower.core.errors import TowerError
from tower.core.events import Event
from tower.core.replay.redaction import Redactor
from tower.core.replay.timeline import Timeline
from tower.core.text import count, line, size
from tower.store import exports
from tower.system import files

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
    is_path = os.sep in swarm_or_file and swarm_or_file.partition(os.sep)[0] not in reaching.fleet().hosts
    if os.path.isfile(swarm_or_file) or is_path or swarm_or_file.endswith(exports.SUFFIX):
        return "", exports.load(Path(swarm_or_file))
    return reaching.run(reaching.fleet().recording(line(swarm_or_file)))


def timeline(events: list[Event]) -> Timeline:
    return reaching.run(developed(events, reaching.settings().alerts))


def export(swarm: str, path: Path, with_text: bool) -> None:
    _, events = recording(swarm)
    data = exports.dumps(events if with_text else list(map(Redactor(events).redact, events)))
    try:
        # Such as /dev/stdout, which must be written to and not replaced.
        path.write_bytes(data) if path.exists() and not path.is_file() else files.replace(path, data)
    except OSError as error:
        raise TowerError(f"cannot write {path}: {error.strerror}") from None
    holds = "with tasks, answers and commands" if with_text else "with no prompts, answers or commands"
    said = f"wrote {line(str(path))}: {count(len(events), 'event')} in {size(len(data))}, {holds}"
    print(said, file=sys.stdout if path.is_file() else sys.stderr)
