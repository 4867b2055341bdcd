"""This module lists what the logs of this machine have cost."""

from collections.abc import Mapping
from functools import partial
from math import inf

from tower.config import Config
from tower.core.errors import TowerError
from tower.core.spend import Expense
from tower.history.logs import Warn, with_logs
from tower.ingest import spend
from tower.ingest.indexer import Progress
from tower.paths import Paths


def expenses(
    environ: Mapping[str, str],
    config: Config,
    since: float | None,
    until: float | None,
    progress: Progress,
    warn: Warn,
) -> list[Expense]:
    """Returns the expenses from `since` up to but not including `until`. They add up as `tower ls --all` does."""
    start = -inf if since is None else since
    end = inf if until is None else until
    rows, listing = with_logs(environ, config, partial(spend.between, since=start, until=end), progress, warn, start)
    found = [
        Expense(row.at, row.runtime, row.folder, row.model or "", row.tokens, row.cost, row.unpriced, row.doubt)
        for row in rows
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
