"""This module sends a local plan file along with a command for a remote host, and receives it there."""

import os
import sys
from hashlib import sha256
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec
import tomlkit

from tower.core.errors import TowerError
from tower.paths import Paths
from tower.plans import file
from tower.system import files

_OPTIONS_WITH_VALUES = ("--in", "--only", "--note", "--accept", "--drop")


class _Parcel(msgspec.Struct):
    """A _Parcel is a plan on its way to a host, with the folder in which it was given."""

    table: dict[str, Any]
    folder: str
    folder_in_home: str | None


def with_plan(words: list[str]) -> tuple[list[str], str]:
    """Returns a command for a remote host, and its standard input. A plan that is not here is taken to be there."""
    pairs = pairwise(words)
    name = next((word for before, word in pairs if word[:1] != "-" and before not in _OPTIONS_WITH_VALUES), "")
    if not os.path.isfile(name):
        return words, ""
    here, home = Path.cwd().resolve(), Paths(os.environ).home
    in_home = str(here.relative_to(home)) if here.is_relative_to(home) else None
    parcel = _Parcel(file.self_contained(Path(name)), str(here), in_home)
    return [*words, "--sent"], msgspec.json.encode(parcel).decode()


def receive(typed: Path, folder: Path | None) -> tuple[Path, Path]:
    """Stores the plan from standard input. Returns its file, and the folder in which it is to run."""
    try:
        parcel = msgspec.json.decode(sys.stdin.buffer.read(), type=_Parcel)
    except msgspec.DecodeError as error:
        raise TowerError(f"the plan did not arrive whole: {error}") from None
    paths = Paths(os.environ)
    if typed.is_file() and typed.resolve().is_relative_to(paths.home) and _holds(typed, parcel):
        return typed, (folder or typed.resolve().parent).expanduser()
    folder = (folder or _counterpart(parcel, paths.home)).expanduser().resolve()
    stored = paths.plans / "sent" / sha256(os.fsencode(folder)).hexdigest()[:8] / typed.name
    paths.prepare()
    files.replace(stored, tomlkit.dumps(parcel.table).encode())
    return stored, folder


def _holds(path: Path, parcel: _Parcel) -> bool:
    """Says whether this host has the same plan already, whose progress it may then have too."""
    try:
        return file.self_contained(path) == parcel.table
    except TowerError:
        return False


def _counterpart(parcel: _Parcel, home: Path) -> Path:
    candidates = [Path(parcel.folder)]
    if parcel.folder_in_home is not None:
        candidates.insert(0, home / parcel.folder_in_home)
    for candidate in candidates:
        if candidate.is_dir():
            return candidate
    raise TowerError(f"this host has no folder {candidates[0]}: say with --in where the plan is to run")
