"""This module is `tower clean`, which lists what it would archive or remove, asks, and then does that."""

import os
import re
import sys
import time
from collections.abc import Iterator
from functools import cache

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

from tower.clean import durable, swarm_archive, worktrees
from tower.clean.mover import Move, Mover
from tower.clean.survey import ListedSwarm, survey
from tower.clean.worktrees import LeftWorktree
from tower.cli.common import connections, consent
from tower.core import units
from tower.core.errors import TowerError
from tower.core.states import ENDED
from tower.core.text import age, count, line, size
from tower.journals import runtime as journals
from tower.link import messages as msg
from tower.paths import Paths
from tower.runtimes import registry
from tower.runtimes.base import Runtime

_RESUME_NOTICE = "A runtime cannot resume an archived session until you run `tower restore SWARM`."


def clean(older_than: str, yes: bool, dry_run: bool) -> None:
    seconds = 0.0 if re.fullmatch(r"0+[smhd]?", older_than.strip()) else units.duration(older_than)
    before = time.time() - seconds
    paths = Paths(os.environ)
    every_runtime = [*registry.load(os.environ).values(), *journals.load(os.environ).values()]
    runtimes = [runtime for runtime in every_runtime if runtime.archivable]
    swarms = _survey(runtimes, before)
    folders = worktrees.survey(paths, before)
    for text in _listing(swarms, folders):
        print(text)
    swarms = [swarm for swarm in swarms if not swarm.obstacle]
    folders = [worktree for worktree in folders if not worktree.obstacle]
    if not (swarms or folders):
        print(f"Nothing that is older than {line(older_than)} can be archived or removed.")
        return
    summary = list(_summary(swarms, folders, paths))
    if yes or dry_run:
        print(*summary, sep="\n", flush=True)
    else:
        consent.ask(summary)
    if dry_run:
        return
    # The worktrees go first, since to remove them takes no room and makes some.
    failures = _remove_worktrees(paths, folders)
    if swarms:
        failures += _archive(paths, runtimes, before, {(swarm.runtime, swarm.root) for swarm in swarms})
    if failures:
        raise TowerError("\n".join(failures), is_report=True)


@cache
def _warn_once(warning: str) -> None:
    connections.operator.warn(warning)


def _survey(runtimes: list[Runtime], before: float) -> list[ListedSwarm]:
    view = connections.run(connections.local().ask(msg.Look(False), msg.Update)).onto(None)
    return survey(runtimes, before, {row.id for row in view.rows.values() if row.state not in ENDED}, _warn_once)


def _listing(swarms: list[ListedSwarm], folders: list[LeftWorktree]) -> Iterator[str]:
    now = time.time()
    if movable := [swarm for swarm in swarms if not swarm.obstacle]:
        width = max(len(line(swarm.root)) for swarm in movable)
        yield f"{'SIZE':>8}  {'AGE':>4}  {'RUNTIME':<7}  {'ID':<{width}}  SWARM"
        for swarm in movable:
            figures = f"{size(swarm.size):>8}  {age(now - swarm.modified):>4}"
            yield f"{figures}  {swarm.runtime.name:<7}  {line(swarm.root):<{width}}  {swarm.label}"
    if spent := [worktree for worktree in folders if not worktree.obstacle]:
        yield f"{'SIZE':>8}  {'AGE':>4}  WORKTREE"
        for worktree in spent:
            yield f"{size(worktree.size):>8}  {age(now - worktree.modified):>4}  {line(str(worktree.folder), 400)}"
    for swarm in swarms:
        if swarm.obstacle:
            yield line(f"Keeping {swarm.root}: {swarm.obstacle}.", 600)
    for worktree in folders:
        if worktree.obstacle:
            yield line(f"Keeping {worktree.folder}: {worktree.obstacle}.", 600)


def _summary(swarms: list[ListedSwarm], folders: list[LeftWorktree], paths: Paths) -> Iterator[str]:
    yield ""
    if folders:
        amount = size(sum(worktree.size for worktree in folders))
        yield f"To remove: {count(len(folders), 'worktree')} with no unmerged work, {amount}. Ignored files go too."
    if swarms:
        amount = size(sum(swarm.size for swarm in swarms))
        yield f"To archive: {count(len(swarms), 'swarm')}, {amount}, in {line(str(paths.archive), 400)}"
        yield "Totals, search and replay stay as they are."
        yield _RESUME_NOTICE


def _remove_worktrees(paths: Paths, folders: list[LeftWorktree]) -> list[str]:
    """Returns a line for each failure."""
    failures = []
    removed = []
    for worktree in folders:
        try:
            worktrees.remove(paths, worktree.folder)
            removed.append(worktree)
        except (OSError, TowerError) as error:
            # Another `tower clean` may have been quicker.
            if worktree.folder.exists():
                failures.append(f"{worktree.folder} was not removed: {durable.cause(error)}")
    if removed:
        print(f"Removed {count(len(removed), 'worktree')}, which frees {size(sum(one.size for one in removed))}.")
    return failures


def _archive(paths: Paths, runtimes: list[Runtime], before: float, agreed: set[tuple[Runtime, str]]) -> list[str]:
    """Archives those of the agreed swarms that still qualify. Returns a line for each failure."""
    try:
        with swarm_archive.locked(paths, connections.operator.warn):
            swarm_archive.recover_all(runtimes, _warn_once)
            # The question may have waited for long, and another command may have moved swarms since.
            swarms = [swarm for swarm in _survey(runtimes, before) if not swarm.obstacle]
            moves = _move(runtimes, [swarm for swarm in swarms if (swarm.runtime, swarm.root) in agreed])
    except OSError as error:
        if not durable.is_disk_full(error):
            raise
        return ["the disk is full, so nothing was archived.", _advice_on_room(paths)]
    connections.run(connections.local().note_moved_logs())
    _report(moves, unlisted=len(agreed) - len(moves))
    failures = [_failure(move) for move in moves if move.failure]
    if any(move.failure == durable.DISK_FULL for move in moves):
        return [*failures[:10], _advice_on_room(paths)]
    return failures


def _move(runtimes: list[Runtime], swarms: list[ListedSwarm]) -> list[Move]:
    columns = "Archiving", BarColumn(), DownloadColumn(binary_units=True), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("", total=sum(swarm.size for swarm in swarms))
        return Mover(runtimes, lambda amount: bar.advance(task, amount)).move(swarms)


def _report(moves: list[Move], unlisted: int) -> None:
    for move in moves:
        if move.was_resumed and not move.failure:
            print(f"Kept {line(move.swarm.root)}: it came into use meanwhile.")
    if unlisted:
        print(f"Skipped {count(unlisted, 'swarm')} that came into use or had been archived meanwhile.")
    whole = [move for move in moves if not (move.failure or move.was_resumed)]
    removed = sum(move.swarm.size_of(move.removed) for move in moves)
    stored = sum(move.stored_bytes for move in moves)
    freed = size(max(0, removed - stored))
    if removed:
        print(f"Archived {count(len(whole), 'swarm')}: {size(removed)} became {size(stored)}, which frees {freed}.")


def _failure(move: Move) -> str:
    outcome = "was archived only in part" if move.removed else "was not archived"
    return f"{move.swarm.root} {outcome}: {move.failure}"


def _advice_on_room(paths: Paths) -> str:
    return f"Nothing is lost. Free a little room, or move {paths.archive} to another disk and link it, and try again."
