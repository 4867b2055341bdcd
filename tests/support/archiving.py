"""This module archives and restores the swarms of a home without starting a command, and compares the files."""

import os
import stat
from math import inf
from pathlib import Path

import pytest

from tower.clean import survey, swarm_archive
from tower.clean.mover import Mover
from tower.runtimes import registry

ARCHIVE = ".local/share/tower/archive"


def archivable(home):
    return [runtime for runtime in registry.load({"HOME": str(home)}).values() if runtime.archivable]


def candidates(home, before=inf):
    return survey.survey(archivable(home), before, (), pytest.fail)


def clean(home, before=inf, advance=lambda amount: None):
    """Archives all that may be, and returns the moves."""
    runtimes = archivable(home)
    swarm_archive.recover_all(runtimes, pytest.fail)
    return Mover(runtimes, advance).move([swarm for swarm in candidates(home, before) if not swarm.obstacle])


def archives(home):
    return [archive for runtime in archivable(home) for archive in swarm_archive.archives_of(runtime, pytest.fail)]


def restore_all(home):
    for archive in archives(home):
        assert archive.restore() == []


def agent_files(home):
    """Returns the content, mode and time of every file of the runtimes that can be archived, by its relative path."""
    found = {}
    for folder in (".codex", ".claude", ".dsh"):
        for path in Path(home, folder).rglob("*"):
            status = path.lstat()
            if stat.S_ISREG(status.st_mode):
                found[str(path.relative_to(home))] = path.read_bytes(), status.st_mode, status.st_mtime_ns
    return found


def make_old(folder, days=40):
    """Dates all that is in a folder back."""
    for path in (Path(folder), *Path(folder).rglob("*")):
        earlier = path.lstat().st_mtime_ns - days * 86_400 * 10**9
        os.utime(path, ns=(earlier, earlier), follow_symlinks=False)
