"""Which swarms there are, and for each its logs and its recorded tracks."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from math import inf

from tower.core import ancestry
from tower.core.errors import TowerError
from tower.core.orders import targets
from tower.core.replay.summaries import Summary
from tower.core.text import harmless, line
from tower.ingest.follower import Follower
from tower.ingest.log_set import LogSet
from tower.plans.runtime import PlanRuntime
from tower.runtimes import registry
from tower.store.recordings import StoredStream


@dataclass
class Swarm:
    root: str
    logs: list[Follower] = field(default_factory=list)
    """Oldest first, so that an original is read before a fork that copies it."""
    entries: list[StoredStream] = field(default_factory=list)

    @property
    def _sources(self) -> list[Follower | StoredStream]:
        return [*self.logs, *(entry for entry in self.entries if entry.key)]

    @property
    def threads(self) -> set[str]:
        return {source.thread for source in self._sources}

    @property
    def born(self) -> float:
        """Or earlier."""
        return self.logs[0].log.about.at if len(self.threads) == len({log.thread for log in self.logs}) else -inf

    @property
    def modified(self) -> float:
        return max(source.modified for source in self._sources)

    @property
    def touched(self) -> float:
        """A swarm that is held writes no log, but notes are taken of it."""
        return max([self.modified, *(entry.modified for entry in self.entries)])

    @property
    def stamp(self) -> str:
        """Changes whenever its summary may have."""
        return f"{len(self.logs)} {len(self.threads)} {self.modified}"

    def sketch(self) -> Summary:
        """As far as the first line of each log tells."""
        if not (own := [log for log in self.logs if log.thread == self.root] or self.logs):
            return Summary(self.root, "", "", "", self.modified, self.modified, len(self.threads), logs_gone=True)
        about = own[0].log.about
        label = about.label or os.path.basename(about.cwd or "")
        return Summary(
            self.root, own[0].runtime.name, label, about.cwd or "", about.at, self.modified, len(self.threads)
        )


class Catalog:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self.runtimes = [*registry.load(environ).values(), PlanRuntime(environ)]
        self._log_set = LogSet.for_listing(self.runtimes)
        self.swarms: dict[str, Swarm] = {}
        self.by_thread: dict[str, Swarm] = {}
        self.daemon: int | None = None
        """The pid of the one that is running, and has just stored all that it knew."""

    def list_logs(self) -> Iterator[None]:
        return self._log_set.list_all()

    def add(self, entries: list[StoredStream]) -> None:
        """Sorts these and the logs into swarms."""
        logs = sorted(self._log_set.followers(), key=lambda log: (log.log.about.at, log.modified))
        links = [*((e.thread, e.above) for e in entries), *((log.thread, log.log.swarm) for log in logs)]
        above = {thread: ancestor for thread, ancestor in links if thread != ancestor}
        swarms: dict[str, Swarm] = {}

        def swarm_of(thread: str) -> Swarm:
            return swarms.setdefault(root := ancestry.top(thread, above), Swarm(root))

        for log in logs:
            swarm_of(log.thread).logs.append(log)
        for entry in entries:
            swarm_of(entry.thread).entries.append(entry)
        self.swarms = {root: swarm for root, swarm in swarms.items() if swarm.threads}
        self.by_thread = {name: swarm for swarm in self.swarms.values() for name in (swarm.root, *swarm.threads)}

    def find(self, target: str) -> Swarm:
        if targets.broad(target):
            raise TowerError(
                f"{line(target)!r} is not one swarm: name any thread of it, by its id from `tower ls --all`"
            )
        try:
            return self.by_thread[targets.resolve(target, self.by_thread).name]
        except targets.UnknownTarget:
            raise targets.UnknownTarget(f"no swarm matches {line(target)!r}: `tower ls --all` lists the ids") from None

    def is_recorded(self, log: Follower, entry: StoredStream | None) -> bool:
        """The track holds all that the log did when it was listed."""
        if entry is None or entry.modified != log.modified:
            return bool(entry and entry.daemon == self.daemon and entry.modified > log.modified)
        try:
            return entry.size == log.size()
        except OSError:
            return True


def name_of(source: Follower | StoredStream) -> tuple[str, str]:
    """The same for a log and its track."""
    return harmless(source.thread), harmless(source.key if isinstance(source, StoredStream) else source.log.key)
