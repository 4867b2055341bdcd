"""`tower du`. It only looks: a runtime cannot resume a thread whose log is gone."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from tower import config
from tower.cli.common.output import host_field, print_json
from tower.core.text import age, count, line, size
from tower.ingest.follower import Follower
from tower.ingest.log_set import LogSet
from tower.link.documents import iso
from tower.paths import Paths
from tower.runtimes import registry


class _Swarm(NamedTuple):
    id: str
    runtime: str
    label: str
    threads: int
    log_bytes: int
    modified: float


def report(as_json: bool) -> None:
    runtimes = registry.load(os.environ).values()
    log_set = LogSet.listed(runtimes)
    swarms = sorted(
        (_measure(*entry) for entry in log_set.swarms().items()), key=lambda swarm: (-swarm.log_bytes, swarm.id)
    )
    other = {}
    for runtime in runtimes:
        places = {*runtime.folders(), *(database.path for database in runtime.databases())}
        on_disk = sum(_bytes_at(place) + _bytes_at(Path(f"{place}-wal")) for place in places)
        other[runtime.name] = max(0, on_disk - sum(s.log_bytes for s in swarms if s.runtime == runtime.name))
    paths = Paths(os.environ)
    own, recorded, limits = _bytes_at(paths.state), _bytes_at(paths.recordings), config.load(paths.config).recordings
    if as_json:
        recordings = {"bytes": recorded, "max_bytes": limits.size, "max_age_seconds": limits.age or None}
        figures = {"other_bytes": other, "tower_bytes": own, "recordings": recordings}
        print_json({"swarms": list(map(_fields, swarms))} | figures)
        return
    print(*_table(swarms), sep="\n")
    for name in filter(other.get, other):
        print(f"{size(other[name]):>9}  beside {name}'s logs, and of no one swarm")
    caps = f"at most {size(limits.size)}{f' and {age(limits.age)}' if limits.age else ''}" if limits.size else "off"
    print(f"{size(own):>9}  in tower's own store, of which recordings {size(recorded)} ({caps})")
    print(f"{size(own + sum(other.values()) + sum(swarm.log_bytes for swarm in swarms)):>9}  in all")
    for path, why in log_set.failures.items():
        print(line(f"not read: {path}: {why}", 400))


def _measure(root: str, followers: list[Follower]) -> _Swarm:
    total = 0
    for follower in followers:
        with suppress(OSError):
            total += follower.size()
    own = [follower.log.about for follower in followers if follower.thread == root] or [followers[0].log.about]
    label = next((name for about in own if (name := about.label or os.path.basename(about.cwd or ""))), "")
    threads, modified = {follower.thread for follower in followers}, max(follower.modified for follower in followers)
    return _Swarm(root, followers[0].runtime.name, line(label, 60), len(threads), total, modified)


def _bytes_at(place: Path) -> int:
    total = 0
    for path in [place] if place.is_file() else place.rglob("*"):
        with suppress(OSError):
            total += path.stat().st_size if path.is_file() else 0
    return total


def _fields(swarm: _Swarm) -> dict[str, Any]:
    return host_field() | swarm._asdict() | {"modified": iso(swarm.modified)}


def _table(swarms: list[_Swarm]) -> Iterator[str]:
    yield (
        f"{'LOGS':>9}  {'THREADS':>7}  {'WRITTEN':>8}  {'RUNTIME':<8}  {'ID':<12}  SWARM"
        if swarms
        else count(0, "swarm")
    )
    for swarm in swarms:
        written = f"{age(time.time() - swarm.modified)} ago"
        yield (
            f"{size(swarm.log_bytes):>9}  {swarm.threads:>7}  {written:>8}  {swarm.runtime:<8}  "
            f"{line(swarm.id)[-12:]:<12}  {swarm.label}"
        )
