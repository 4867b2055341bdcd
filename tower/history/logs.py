"""This module opens the index of this machine's logs for one question."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from math import inf
from typing import TypeVar

from tower.config import Config
from tower.history import text_index
from tower.ingest.index import Index, with_index
from tower.ingest.indexer import Progress, update
from tower.ingest.listing import Listing
from tower.paths import Paths
from tower.plans.runtime import PlanRuntime
from tower.runtimes import registry

T = TypeVar("T")


def with_logs(
    environ: Mapping[str, str],
    config: Config,
    work: Callable[[Index, Listing], T],
    progress: Progress,
    since: float = -inf,
) -> T:
    """Brings the index up to date for the swarms that were written to after `since`, and does some work on it."""
    paths = Paths(environ)
    if not config.text_index:
        with suppress(OSError):
            text_index.remove(paths.text_index)
    runtimes = [*registry.load(environ).values(), PlanRuntime(environ)]
    return with_index(paths, runtimes, config.prices, lambda index: work(index, update(index, since, progress)))
