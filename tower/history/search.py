"""This module searches the logs of this machine."""

import os
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import cast

from tower.config import Config
from tower.core.search import Hit, HitKind, Query
from tower.core.text import count as counted
from tower.core.text import line
from tower.core.transcript import Entry
from tower.history import text_index, text_indexer
from tower.history.logs import with_logs
from tower.history.text_index import open_text_index
from tower.ingest.indexer import Progress
from tower.ingest.listing import IndexedLog, Listing
from tower.paths import Paths
from tower.runtimes import base
from tower.runtimes.base import Rewritten

_TITLE = -1
"""This stands for a thread's title among the rows that match in its log."""


def search(
    environ: Mapping[str, str], config: Config, text: str, limit: int, progress: Progress, warn: Callable[[str], None]
) -> tuple[list[Hit], int]:
    """Returns at most `limit` hits, newest first, and the number of further matches."""
    query = Query(text)
    if not query.words:
        return [], 0
    listing = with_logs(environ, config, lambda _, listing: listing, progress)
    matches = _Lookup(listing, query, progress, warn).run(Paths(environ), config.text_index)
    rows: dict[IndexedLog, list[int]] = {}
    for log in sorted(listing.logs, key=lambda log: -log.modified):
        own = matches.get(text_indexer.name_of(log), []) if matches else []
        if log.title and query.matches(log.title):
            own = [_TITLE, *own]
        if own:
            rows[log] = own
    hits: list[Hit] = []
    untried = sum(map(len, rows.values()))
    for log, row in _in_turns(rows):
        if len(hits) >= limit:
            break
        untried -= 1
        root = listing.roots[log.thread]
        for at, kind, found in _texts(log, row, query):
            hits.append(Hit(log.thread, root, at, kind, query.excerpt(found), _title(root, listing)))
    hits.sort(key=lambda hit: -hit.at)
    return hits[:limit], untried + len(hits[limit:])


class _Lookup:
    """A _Lookup asks the text index one question, whatever state its file is in."""

    def __init__(self, listing: Listing, query: Query, progress: Progress, warn: Callable[[str], None]) -> None:
        self._listing = listing
        self._query = query
        self._progress = progress
        self._warn = warn

    def run(self, paths: Paths, keeps_index: bool) -> dict[bytes, list[int]]:
        if keeps_index:
            try:
                return self._in_file(paths.text_index)
            except (sqlite3.Error, OSError) as error:
                self._warn(f"cannot use {paths.text_index}, so every log is read: {error}")
        return self._in(None)

    def _in_file(self, path: Path) -> dict[bytes, list[int]]:
        with text_index.locked(path):
            try:
                return self._in(path)
            except sqlite3.Error as error:
                # A full disk is no reason to give up what has been indexed.
                if getattr(error, "sqlite_errorname", "") == "SQLITE_FULL":
                    raise
            text_index.remove(path)
            return self._in(path)

    def _in(self, path: Path | None) -> dict[bytes, list[int]]:
        with open_text_index(path, _fingerprint()) as index:
            if failures := text_indexer.catch_up(index, self._listing, self._progress):
                self._warn(f"{counted(len(failures), 'log')} could not be searched: {failures[0]}")
            return index.find(self._query.fts_expression())


def _fingerprint() -> str:
    """Returns a text that changes when tower is installed again, since its readers may then find other texts."""
    return str(os.path.getmtime(base.__file__))


def _in_turns(rows: dict[IndexedLog, list[int]]) -> Iterator[tuple[IndexedLog, int]]:
    """Yields the first match of each log, then the second, and so on. One wordy log then crowds out no other."""
    waiting = list(rows.items())
    for turn in count():
        waiting = [(log, own) for log, own in waiting if turn < len(own)]
        if not waiting:
            return
        for log, own in waiting:
            yield log, own[turn]


def _texts(log: IndexedLog, row: int, query: Query) -> list[tuple[float, HitKind, str]]:
    """Fetches from the log what a row of the index stands for. Only what still matches is returned."""
    if row == _TITLE:
        return [(log.log.about.at, "title", log.title)]

    def matching(entries: list[Entry]) -> list[Entry]:
        searched = (entry for entry in entries if entry.position == position and text_indexer.is_searched(entry))
        return [entry for entry in searched if query.matches(entry.text)]

    position = text_index.position_of(row)
    found = []
    with suppress(OSError, Rewritten):
        transcript = log.runtime.transcript(log.log, brief=True)
        # Some records can be understood only together with those before them, which takes a whole page.
        found = matching(transcript.entries_at(position)) or matching(transcript.after(position).entries)
    return [(entry.at, cast(HitKind, entry.kind), entry.text) for entry in found]


def _title(root: str, listing: Listing) -> str:
    logs = listing.swarms[root]
    top = next((log for log in logs if log.thread == root), logs[0])
    about = top.log.about
    project = about.label or os.path.basename(about.cwd or "")
    if top.title in project:
        return line(project)
    return line(": ".join(filter(None, [project, top.title])))
