"""This module lists what the logs of this machine have cost."""

from collections.abc import Callable, Mapping
from math import inf

from tower.config import Config
from tower.core.errors import TowerError
from tower.core.spend import Expense
from tower.history.logs import with_logs
from tower.ingest import spend
from tower.ingest.index import Index
from tower.ingest.indexer import Progress
from tower.ingest.listing import Listing
from tower.paths import Paths


def expenses(
    environ: Mapping[str, str],
    config: Config,
    since: float | None,
    until: float | None,
    progress: Progress,
    warn: Callable[[str], None],
) -> list[Expense]:
    """Returns the expenses from `since` up to but not including `until`. They add up as `tower ls --all` does."""
    start = -inf if since is None else since
    end = inf if until is None else until

    def read(index: Index, listing: Listing) -> tuple[list[spend.Spend], Listing]:
        return spend.between(index, listing, start, end), listing

    rows, listing = with_logs(environ, config, read, progress, start)
    found = [
        Expense(row.at, row.runtime, row.folder, row.model or "", row.tokens, row.cost, row.unpriced) for row in rows
    ]
    recordings = Paths(environ).recordings
    if recordings.exists():
        import asyncio

        from tower.history import recorded_spend

        try:
            found += asyncio.run(recorded_spend.expenses(recordings, listing, start, end))
        except TowerError as error:
            warn(str(error))
    return found
