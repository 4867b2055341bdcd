"""This module searches the logs of this machine."""

import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import cast

from tower.config import Config
from tower.core.errors import TowerError
from tower.core.search import Hit, HitKind, Query
from tower.core.text import line
from tower.core.transcript import Entry
from tower.history import text_index, text_indexer
from tower.history.logs import Warn, warn_of_unread, with_logs
from tower.history.text_indexer import TextSource
from tower.ingest.index_files import profile_name, source_fingerprint
from tower.ingest.indexer import Progress
from tower.ingest.listing import Listing
from tower.paths import Paths
from tower.runtimes.base import Rewritten

Matches = dict[TextSource, list[int]]
"""Matches are rows of the text index, by the transcript that they belong to."""

_TITLE = -1
"""This stands for a thread's title among the rows that match in its log."""


def search(
    environ: Mapping[str, str], config: Config, text: str, limit: int, progress: Progress, warn: Warn
) -> tuple[list[Hit], int]:
    """Returns at most `limit` hits, newest first, and the number of further matches."""
    query = Query(text)
    if not query.words:
        return [], 0
    profile, listing = with_logs(
        environ, config, lambda index, _: profile_name(index.runtimes.values()), progress, warn
    )
    lookup = _Lookup(listing, query, progress, warn)
    matches = lookup.on_disk(Paths(environ), profile) if config.text_index else lookup.in_memory()
    for log in listing.logs:
        if log.title and query.matches(log.title):
            matches.setdefault(TextSource(log, log.thread), []).insert(0, _TITLE)
    hits: list[Hit] = []
    untried = sum(map(len, matches.values()))
    for source, row in _in_turns(matches):
        if len(hits) >= limit:
            break
        untried -= 1
        root = listing.roots[source.log.thread]
        for at, kind, found in _texts(source, row, query):
            hits.append(Hit(source.thread, root, at, kind, query.excerpt(found), _title(root, listing)))
    hits.sort(key=lambda hit: -hit.at)
    return hits[:limit], untried + len(hits[limit:])


class _Lookup:
    """A _Lookup asks the text index one question, whatever state its file is in."""

    def __init__(self, listing: Listing, query: Query, progress: Progress, warn: Warn) -> None:
        self._listing = listing
        self._query = query
        self._progress = progress
        self._warn = warn

    def in_memory(self) -> Matches:
        return self._ask(None)

    def on_disk(self, paths: Paths, profile: str) -> Matches:
        path = paths.text_indexes / f"{profile}.db"
        try:
            paths.prepare()
            path.parent.mkdir(0o700, exist_ok=True)
            with text_index.locked(path):
                return self._ask_or_rebuild(path)
        except (sqlite3.Error, OSError, TowerError) as error:
            self._warn(f"cannot use {path}, so every log is read: {error}")
        return self.in_memory()

    def _ask_or_rebuild(self, path: Path) -> Matches:
        try:
            return self._ask(path)
        except (sqlite3.Error, UnicodeDecodeError) as error:
            # A full disk is no reason to give up what has been indexed.
            if getattr(error, "sqlite_errorname", "") == "SQLITE_FULL":
                raise
        text_index.remove(path)
        return self._ask(path)

    def _ask(self, path: Path | None) -> Matches:
        with text_index.open_text_index(path, str(source_fingerprint())) as index:
            warn_of_unread(text_indexer.catch_up(index, self._listing, self._progress), self._warn)
            return text_indexer.by_source(index.find(self._query.fts_expression()), self._listing)


def _in_turns(matches: Matches) -> Iterator[tuple[TextSource, int]]:
    """Yields the first match of each log, newest log first, then the second, and so on. So none crowds out another."""
    waiting = sorted(matches.items(), key=lambda item: -item[0].log.modified)
    for turn in count():
        waiting = [(source, rows) for source, rows in waiting if turn < len(rows)]
        if not waiting:
            return
        for source, rows in waiting:
            yield source, rows[turn]


def _texts(source: TextSource, row: int, query: Query) -> list[tuple[float, HitKind, str]]:
    """Fetches from the log what a row of the index stands for. Only what still matches is returned."""
    if row == _TITLE:
        return [(source.log.log.about.at, "title", source.log.title)]

    def matching(entries: list[Entry]) -> list[Entry]:
        searched = (entry for entry in entries if entry.position == position and text_indexer.is_searched(entry))
        return [entry for entry in searched if query.matches(entry.text)]

    position = text_index.position_of(row)
    found = []
    with suppress(OSError, Rewritten):
        transcript = source.open()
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
