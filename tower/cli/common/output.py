"""This module holds what the JSON of all commands has in common."""

import sys
from typing import Any

import msgspec

from tower.cli.common import invocation
from tower.core.view.hosts import LOCAL
from tower.link.documents import VERSION


def host_field(host: str = "") -> dict[str, str]:
    """Returns the `host` field. An empty host means this machine, under the name by which the caller knows it."""
    return {"host": host or invocation.seen_as or LOCAL}


def print_json(fields: dict[str, Any]) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode({"version": VERSION} | fields)) + b"\n")
