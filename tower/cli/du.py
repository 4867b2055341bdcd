"""This module is `tower du`. It only measures: `tower clean` is what gives the space back."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from tower import config
from tower.cli.common.output import host_field, print_json
from tower.core.text import age, count, line, size
from tower.folders import files_in
from tower.ingest.follower import Follower
from tower.ingest.log_set import LogSet
from tower.journals.runtime import SdkRuntime
from tower.link.documents import iso
from tower.paths import Paths
from tower.runtimes import registry
from tower.runtimes.common.records import READ_ERRORS


class _SwarmUsage(NamedTuple):
    """A _SwarmUsage is the disk space that one swarm's logs take. Its fields are those of `tower du --json`."""

    id: str
    runtime: str
    label: str
    threads: int
    log_bytes: int
    modified: float
    archived: bool


def report(as_json: bool) -> None:
    programs = SdkRuntime(os.environ)
    runtimes = [*registry.load(os.environ).values(), programs]
    log_set = LogSet.listed(runtimes)
    swarms = sorted(
        (_measure(*entry) for entry in log_set.swarms().items()), key=lambda swarm: (-swarm.log_bytes, swarm.id)
    )
    other_bytes = {}
    for runtime in runtimes:
        places = {*runtime.folders(), *(database.path for database in runtime.databases())}
        on_disk = sum(_bytes_at(place) + _bytes_at(Path(f"{place}-wal")) for place in places)
        on_disk += _bytes_at(runtime.archive) if runtime.archivable else 0
        in_swarms = sum(swarm.log_bytes for swarm in swarms if swarm.runtime == runtime.name)
        other_bytes[runtime.name] = max(0, on_disk - in_swarms)
    paths = Paths(os.environ)
    own = _bytes_at(paths.state) - _bytes_at(programs.home)
    recorded = _bytes_at(paths.recordings)
    archived = _bytes_at(paths.archive)
    limits = config.load(paths.config).recordings
    if as_json:
        recordings = {"bytes": recorded, "max_bytes": limits.size, "max_age_seconds": limits.age or None}
        figures = {"other_bytes": other_bytes, "tower_bytes": own, "archive_bytes": archived, "recordings": recordings}
        print_json({"swarms": list(map(_fields, swarms))} | figures)
        return
    print(*_table(swarms), sep="\n")
    for name, amount in other_bytes.items():
        if amount:
            print(f"{size(amount):>9}  stored by {name} outside any swarm's logs")
    if not limits.size:
        caps = "off"
    elif limits.age:
        caps = f"at most {size(limits.size)} and {age(limits.age)}"
    else:
        caps = f"at most {size(limits.size)}"
    print(f"{size(own):>9}  in tower's own store, of which recordings {size(recorded)} ({caps})")
    print(f"{size(own + sum(other_bytes.values()) + sum(swarm.log_bytes for swarm in swarms)):>9}  in total")
    if archived:
        print(f"{size(archived):>9}  of that in the archive, from which `tower restore SWARM` puts logs back")
    archivable = {runtime.name for runtime in runtimes if runtime.archivable}
    if any(swarm.runtime in archivable and not swarm.archived for swarm in swarms):
        print("`tower clean --older-than 30d` moves old logs into a compressed archive.")
    for path, why in log_set.failures.items():
        print(line(f"not read: {path}: {why}", 400))


def _measure(root: str, followers: list[Follower]) -> _SwarmUsage:
    total = 0
    for follower in followers:
        with suppress(OSError):
            total += follower.size()
    label = _label(root, followers)
    threads = {follower.thread for follower in followers}
    modified = max(follower.modified for follower in followers)
    runtime = followers[0].runtime
    if runtime.logs_whole_swarm:
        with suppress(*READ_ERRORS):
            threads |= runtime.guests(followers[0].log)
    archived = any(follower.log.path.is_relative_to(runtime.paths.archive) for follower in followers)
    return _SwarmUsage(root, runtime.name, line(label, 60), len(threads), total, modified, archived)


def _label(root: str, followers: list[Follower]) -> str:
    """Returns the root thread's label or the name of its folder. If the root has no log, another thread's is used."""
    of_root = [follower for follower in followers if follower.thread == root]
    for follower in of_root or followers[:1]:
        about = follower.log.about
        if label := about.label or os.path.basename(about.cwd or ""):
            return label
    return ""


def _bytes_at(place: Path) -> int:
    """Returns the size of a file, or of all the files below a folder."""
    total = 0
    paths = [place] if place.is_file() else map(Path, files_in(place))
    for path in paths:
        with suppress(OSError):
            if path.is_file():
                total += path.stat().st_size
    return total


def _fields(swarm: _SwarmUsage) -> dict[str, Any]:
    return host_field() | swarm._asdict() | {"modified": iso(swarm.modified)}


def _table(swarms: list[_SwarmUsage]) -> Iterator[str]:
    if not swarms:
        yield count(0, "swarm")
        return
    yield f"{'LOGS':>9}  {'THREADS':>7}  {'WRITTEN':>8}  {'RUNTIME':<8}  {'ID':<12}  SWARM"
    for swarm in swarms:
        written = f"{age(time.time() - swarm.modified)} ago"
        yield (
            f"{size(swarm.log_bytes):>9}  {swarm.threads:>7}  {written:>8}  {swarm.runtime:<8}  "
            f"{line(swarm.id)[-12:]:<12}  {swarm.label}{' (archived)' if swarm.archived else ''}"
        )
