"""What all the JSON that commands print has in common."""

import sys
from typing import Any

import msgspec

from tower.cli.common import invocation
from tower.core.view.hosts import LOCAL
from tower.link.documents import VERSION


def host_field(host: str = "") -> dict[str, str]:
    """What is of one host alone names none."""
    return {"host": host or invocation.seen_as or LOCAL}


def print_json(fields: dict[str, Any]) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode({"version": VERSION} | fields)) + b"\n")
