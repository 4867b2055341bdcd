"""What all the JSON that commands print has in common."""

import sys
from datetime import UTC, datetime
from typing import Any

import msgspec

from tower.cli import invocation
from tower.core.hosts import LOCAL

JSON_VERSION = 1


def host_field(host: str = "") -> dict[str, str]:
    """What is of one host alone names none."""
    return {"host": host or invocation.seen_as or LOCAL}


def iso(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="seconds")


def print_json(fields: dict[str, Any]) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode({"version": JSON_VERSION} | fields)) + b"\n")
