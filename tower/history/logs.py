"""This module opens the index of this machine's logs for one question."""

from collections.abc import Callable, Mapping
from math import inf
from typing import TypeVar

from tower.config import Config
from tower.core.text import count
from tower.ingest.index import Index
from tower.ingest.index_files import with_index
from tower.ingest.indexer import Progress, update
from tower.ingest.listing import Listing
from tower.journals import runtime as journals
from tower.paths import Paths
from tower.runtimes import registry

T = TypeVar("T")
Warn = Callable[[str], None]


def with_logs(
    environ: Mapping[str, str],
    config: Config,
    work: Callable[[Index, Listing], T],
    progress: Progress,
    warn: Warn,
    since: float = -inf,
) -> tuple[T, Listing]:
    """Brings the index up to date for the swarms that were written to after `since`, and does some work on it."""
    paths = Paths(environ)
    if not config.text_index and paths.text_indexes.exists():
        from shutil import rmtree

        rmtree(paths.text_indexes, ignore_errors=True)

    def update_and_work(index: Index) -> tuple[T, Listing]:
        listing = update(index, since, progress)
        return work(index, listing), listing

    runtimes = [*registry.load(environ).values(), *journals.load(environ).values()]
    result, listing = with_index(paths, runtimes, config.prices, update_and_work)
    warn_of_unread([f"{path}: {why}" for path, why in listing.failures.items()], warn)
    return result, listing


def warn_of_unread(failures: list[str], warn: Warn) -> None:
    if failures:
        warn(f"{count(len(failures), 'log')} could not be read, so something may be missing: {failures[0]}")
