"""This module reads a home's logs into a bare tree, with no gate and no process probes."""

import asyncio
import time

from tower.host.changes import Evicted, Logged
from tower.host.model import HostModel
from tower.ingest.index_access import IndexAccess
from tower.ingest.log_set import LogSet
from tower.ingest.prices import Prices
from tower.ingest.read_queue import Priority
from tower.paths import Paths
from tower.runtimes import registry


class Reading:
    """A Reading is a LogSet together with the tree that its events build."""

    def __init__(self, home):
        self.runtimes = registry.load({"HOME": str(home)})
        self.model = HostModel(has_gate=False)
        self.tree = self.model.tree
        self.index = IndexAccess(Paths({"HOME": str(home)}), self.runtimes.values(), Prices({}))
        self.log_set = LogSet(self.runtimes.values(), self._apply, self._forget, self.index)
        self.since = time.time() - 3600

    def _apply(self, batch, log):
        if batch.kind in ("read", "skimmed"):
            self.model.apply(Logged(batch.events), time.time())

    def _forget(self, thread):
        self.model.apply(Logged([], rewritten=[thread]), time.time())

    def update(self, since=None):
        since = self.since if since is None else since
        list(self.log_set.discover(since))
        asyncio.run(self.log_set.refresh(since))
        return self.read()

    def read(self):
        while self.log_set.step(Priority.RECORDING):
            pass
        return self

    def close(self, *threads):
        self.log_set.close(threads)
        self.model.apply(Evicted(threads), time.time())

    def tokens(self):
        return {id: thread.tokens.total for id, thread in self.tree.threads.items()}
