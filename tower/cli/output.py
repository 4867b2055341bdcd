"""What all the JSON that commands print has in common."""

import sys
from datetime import UTC, datetime
from typing import Any

import msgspec

JSON_VERSION = 1
HOST = "local"


def iso(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="seconds")


def print_json(fields: dict[str, Any]) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode({"version": JSON_VERSION} | fields)) + b"\n")
