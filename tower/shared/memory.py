"""This module stores what a host last knew of the server, so that neither a restart nor an empty server loses it."""

import secrets
import socket
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct, field

from tower.shared.protocol import DaySums, Versioned
from tower.system import files

_FORMAT = 1


def _new_host_name() -> str:
    """Two machines can have one name, and one machine several users."""
    return f"{socket.gethostname()}-{secrets.token_hex(4)}"


class ServerMemory(Struct):
    """A ServerMemory is this host's copy of the server's records and of today's sums."""

    version: int = _FORMAT
    address: str = ""
    """This is the server's URL without its password."""
    host: str = field(default_factory=_new_host_name)
    hosts: int = 1
    records: dict[str, Versioned] = {}
    day: int = 0
    sums: dict[str, DaySums] = {}

    def add_sums(self, name: str, reported: DaySums) -> None:
        """A host's sum for a day never falls."""
        known = self.sums.setdefault(name, {})
        for host, amounts in reported.items():
            sums = known.setdefault(host, {})
            for measure, amount in amounts.items():
                sums[measure] = max(sums.get(measure, 0), amount)


def load(path: Path) -> ServerMemory:
    """A file that cannot be read counts as none, since the server or any other host has the same."""
    with suppress(OSError, msgspec.DecodeError):
        memory = msgspec.json.decode(path.read_bytes(), type=ServerMemory)
        if memory.version == _FORMAT:
            return memory
    return ServerMemory()


def save(path: Path, content: bytes) -> None:
    # Limits must hold on a full disk too.
    with suppress(OSError):
        files.replace(path, content, durable=False)
