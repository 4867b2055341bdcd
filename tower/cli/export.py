"""This module is `tower export`, which writes the recording of a swarm to one file."""

import sys
from pathlib import Path

from tower.cli.common.recordings import recording
from tower.core.errors import TowerError
from tower.core.replay.merge_streams import in_order
from tower.core.replay.redaction import redact
from tower.core.text import count, line, size
from tower.store import exports
from tower.system import files


def export(swarm: str, path: Path, with_text: bool) -> None:
    _, recorded = recording(swarm)
    events = in_order(recorded)
    data = exports.dumps(events if with_text else redact(events))
    try:
        if path.exists() and not path.is_file():
            # A device such as /dev/stdout must be written to, and not replaced.
            path.write_bytes(data)
        else:
            files.replace(path, data)
    except OSError as error:
        raise TowerError(f"cannot write {path}: {error.strerror}") from None
    holds = "with tasks, answers and commands" if with_text else "with no prompts, answers or commands"
    summary = f"wrote {line(str(path))}: {count(len(events), 'event')} in {size(len(data))}, {holds}"
    # If the export itself went to standard output, the summary must stay out of it.
    print(summary, file=sys.stdout if path.is_file() else sys.stderr)
