"""This module lists the swarms of a host, each with its logs and with what the recordings hold of it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf

from tower.core import ancestry
from tower.core.errors import TowerError
from tower.core.orders import targets
from tower.core.text import harmless, line
from tower.ingest.follower import Follower
from tower.ingest.log_set import LogSet
from tower.journals import runtime as journals
from tower.runtimes import registry
from tower.runtimes.common.records import READ_ERRORS
from tower.store.recordings import StoredStream


@dataclass
class ArchivedSwarm:
    """An ArchivedSwarm is the list of the logs and the stored streams of one swarm, before any of them is read."""

    root: str
    logs: list[Follower] = field(default_factory=list)
    """The oldest comes first, so that an original is read before a fork that copies it."""
    stored: list[StoredStream] = field(default_factory=list)

    @property
    def _sources(self) -> list[Follower | StoredStream]:
        """These are the logs and the recordings of logs, without the daemon's notes."""
        return [*self.logs, *(stream for stream in self.stored if stream.key)]

    @property
    def threads(self) -> set[str]:
        return {source.thread for source in self._sources}

    @property
    def earliest_start(self) -> float:
        """The swarm did not begin before this time, which is known only if every thread still has its log."""
        has_all_logs = len(self.threads) == len({log.thread for log in self.logs})
        return self.logs[0].log.about.at if has_all_logs else -inf

    @property
    def modified(self) -> float:
        return max(source.modified for source in self._sources)

    @property
    def last_activity(self) -> float:
        """Unlike `modified`, this counts the daemon's notes, since a swarm that is held writes no log."""
        return max([self.modified, *(stream.modified for stream in self.stored)])


class Catalog:
    """A Catalog is the index of all the swarms that have a log or a recording on this host."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self.runtimes = [*registry.load(environ).values(), *journals.load(environ).values()]
        self._log_set = LogSet.for_listing(self.runtimes)
        self.swarms: dict[str, ArchivedSwarm] = {}
        self.by_thread: dict[str, ArchivedSwarm] = {}
        self.daemon: int | None = None
        """This is the pid of the running daemon, if there is one and it has just stored all that it knew."""

    def list_logs(self) -> Iterator[None]:
        return self._log_set.list_all()

    def group_into_swarms(self, stored: list[StoredStream]) -> None:
        """Sorts the stored streams, and the logs that have been listed, into swarms."""
        logs = sorted(self._log_set.followers(), key=lambda log: (log.log.about.at, log.modified))
        links = [(stream.thread, stream.above) for stream in stored] + [(log.thread, log.log.swarm) for log in logs]
        above = {thread: ancestor for thread, ancestor in links if thread != ancestor}
        swarms: dict[str, ArchivedSwarm] = {}

        def swarm_of(thread: str) -> ArchivedSwarm:
            root = ancestry.find_root(thread, above)
            return swarms.setdefault(root, ArchivedSwarm(root))

        for log in logs:
            swarm_of(log.thread).logs.append(log)
        for stream in stored:
            swarm_of(stream.thread).stored.append(stream)
        self.swarms = {root: swarm for root, swarm in swarms.items() if swarm.threads}
        self.by_thread = {name: swarm for swarm in self.swarms.values() for name in (swarm.root, *swarm.threads)}

    def find(self, target: str) -> ArchivedSwarm:
        """Returns the swarm that holds the thread which the target names."""
        if targets.broad(target):
            raise TowerError(
                f"{line(target)!r} is not one swarm: name any thread of it, by its id from `tower ls --all`"
            )
        with suppress(targets.UnknownTarget):
            return self.by_thread[targets.resolve(target, self.by_thread).name]
        owners = self.guest_owners()
        try:
            return self.by_thread[owners[targets.resolve(target, owners).name]]
        except targets.UnknownTarget:
            raise targets.UnknownTarget(f"no swarm matches {line(target)!r}: `tower ls --all` lists the ids") from None

    def guest_owners(self) -> dict[str, str]:
        """Maps each thread that is named only inside another's log to that other. This reads the logs."""
        owners: dict[str, str] = {}
        for swarm in self.swarms.values():
            for log in swarm.logs:
                with suppress(*READ_ERRORS):
                    owners |= dict.fromkeys(log.runtime.guests(log.log), log.thread)
        return owners

    def is_recorded(self, log: Follower, stored: StoredStream | None) -> bool:
        """Tells whether the stored stream holds all that the log did when it was listed."""
        if stored is None:
            return False
        if stored.modified != log.modified:
            return stored.daemon == self.daemon and stored.modified > log.modified
        try:
            # An archived log has kept its time, but not its size.
            return stored.size == log.size() or log.log.path.is_relative_to(log.runtime.paths.archive)
        except OSError:
            return True


def stream_name(source: Follower | StoredStream) -> tuple[str, str]:
    """Returns a name that is the same for a log and for its stored stream."""
    key = source.key if isinstance(source, StoredStream) else source.log.key
    return harmless(source.thread), harmless(key)
