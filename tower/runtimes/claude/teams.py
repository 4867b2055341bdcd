"""This module finds the lead of a teammate that runs as a session of its own, whose lines name only its team."""

import re
from contextlib import suppress
from pathlib import Path

from tower.folders import matching
from tower.runtimes.common.records import READ_ERRORS, lines, loose, plain_path, text_at

LEAD_NAME = "team-lead"
_NAMED_AFTER_LEAD = re.compile(r"session-([0-9a-f]{8})")
_SPAWNED = b"teammate_spawned"
_MAX_SEARCHED_SESSIONS = 50
_CLOCK_SLACK_S = 60.0


def lead_of(transcript: Path, home: Path, team: str, name: str, born: float) -> str | None:
    """Returns the id of the lead's session. `transcript` is the teammate's, which began at the time `born`."""
    if named := _NAMED_AFTER_LEAD.fullmatch(team):
        pattern = f"{named[1]}*.jsonl*"
        # A teammate may work in another folder than its lead.
        found = sorted(transcript.parent.glob(pattern)) or sorted(matching(transcript.parents[1], f"*/{pattern}"))
        return plain_path(found[0]).stem if found else _configured_lead(home, team, born)
    return _configured_lead(home, team, born) or _spawner(transcript, team, name, born)


def _configured_lead(home: Path, team: str, born: float) -> str | None:
    """Reads the team's own file. It is deleted with the team, and a later team may take the same name."""
    with suppress(OSError, ValueError):
        config = loose((home / "teams" / Path(team).name / "config.json").read_bytes())
        created_ms = config.get("createdAt")
        if not isinstance(created_ms, int | float) or created_ms / 1000 <= born + _CLOCK_SLACK_S:
            return text_at(config, "leadSessionId") or None
    return None


def _spawner(transcript: Path, team: str, name: str, born: float) -> str | None:
    """Searches for the result of the spawn call, in the project's sessions that were written to soonest afterwards."""
    later = []
    for path in transcript.parent.glob("*.jsonl*"):
        with suppress(OSError):
            modified = path.stat().st_mtime
            if modified >= born - _CLOCK_SLACK_S and path != transcript and not path.name.startswith("agent-"):
                later.append((modified, path))
    for _, path in sorted(later)[:_MAX_SEARCHED_SESSIONS]:
        with suppress(*READ_ERRORS):
            results = (loose(line).get("toolUseResult") for line in lines(path) if _SPAWNED in line)
            if any(text_at(result, "agent_id", "teammate_id") == f"{name}@{team}" for result in results):
                return plain_path(path).stem
    return None
