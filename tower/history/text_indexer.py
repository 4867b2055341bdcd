"""This module brings the text index up to date. It reads logs as transcripts, so a runtime needs no code for it."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple
from zlib import crc32

from tower.core.search import searchable
from tower.core.transcript import Entry
from tower.history.text_index import Bookmark, TextIndex
from tower.ingest import spend
from tower.ingest.indexer import Progress
from tower.ingest.listing import IndexedLog, Listing
from tower.runtimes.base import Rewritten, Transcript

_SEARCHED_KINDS = ("prompt", "said", "call")
_MAX_JOB_CHARS = 2 << 20
"""A log with more text than this takes several rounds, which bounds the memory of each process."""
_COMMIT_CHARS = 4 << 20
"""The index is committed after this much text, so that a command which is interrupted loses little."""


class TextSource(NamedTuple):
    """A TextSource is one thread's transcript in a log. Some old logs also hold those of the thread's children."""

    log: IndexedLog
    thread: str

    @property
    def name(self) -> bytes:
        """This is its name in the index, which stays the same when the log is archived or restored."""
        guest = "" if self.thread == self.log.thread else f"\0{self.thread}"
        return f"{self.log.runtime.name}/{self.log.key}{guest}".encode()

    def open(self) -> Transcript:
        return self.log.runtime.transcript(self.log.log, self.thread, brief=True)


class _Job(NamedTuple):
    """A _Job is a transcript to be read from its bookmark on."""

    source: TextSource
    bookmark: Bookmark

    @property
    def size(self) -> int:
        return max(1, self.source.log.size - self.bookmark.offset)


class _Reading(NamedTuple):
    """A _Reading is the outcome of a job: searchable texts, each with its position, and the log's new bookmark."""

    texts: list[tuple[int, str]]
    bookmark: Bookmark
    has_more: bool = False
    is_rewritten: bool = False
    failure: str = ""


def _every_source(listing: Listing) -> dict[bytes, TextSource]:
    """Returns each log's own transcript, and that of each thread which has its lines in it and has no log."""
    sources = []
    for log in listing.logs:
        sources.append(TextSource(log, log.thread))
        guests = log.header.guests or spend.spenders(log.header)
        sources += [TextSource(log, thread) for thread in guests if thread not in listing.roots]
    return {source.name: source for source in sources}


def by_source(found: dict[bytes, list[int]], listing: Listing) -> dict[TextSource, list[int]]:
    """Puts each transcript in the place of its name. This is much faster than to list them all."""
    logs = {(log.runtime.name, log.key): log for log in listing.logs} if found else {}
    sources = {}
    for name, rows in found.items():
        runtime, _, rest = name.decode().partition("/")
        key, _, guest = rest.partition("\0")
        if log := logs.get((runtime, key)):
            sources[TextSource(log, guest or log.thread)] = rows
    return sources


def is_searched(entry: Entry) -> bool:
    return entry.kind in _SEARCHED_KINDS


def catch_up(index: TextIndex, listing: Listing, progress: Progress) -> list[str]:
    """Indexes what is new in the logs. Returns a line for each that could not be read, and will be tried again."""
    if index.digest == listing.digest:
        return []
    # This takes longer to import than it takes to find that nothing has changed.
    from tower.ingest import workers

    sources = _every_source(listing)
    bookmarks = index.bookmarks()
    index.drop(bookmarks.keys() - sources.keys())
    index.refuse_if_wasteful()
    every_job = (_Job(source, bookmarks.get(name, Bookmark())) for name, source in sources.items())
    jobs = [job for job in every_job if job.bookmark.stamp != job.source.log.stamp]
    total_bytes = sum(job.size for job in jobs)
    done_bytes = 0
    uncommitted_chars = 0
    failures = []
    while jobs:
        unfinished = []
        for job, reading in workers.run(_read, jobs, [job.size for job in jobs]):
            if reading.failure:
                failures.append(f"{job.source.log.path}: {reading.failure}")
                continue
            if reading.is_rewritten:
                index.drop([job.source.name])
            index.add(job.source.name, reading.texts, reading.bookmark)
            done_bytes += job.size
            if reading.has_more:
                unfinished.append(_Job(job.source, reading.bookmark))
                done_bytes -= unfinished[-1].size
            progress(done_bytes, total_bytes)
            uncommitted_chars += sum(len(text) for _, text in reading.texts)
            if uncommitted_chars >= _COMMIT_CHARS:
                index.commit()
                uncommitted_chars = 0
        jobs = unfinished
    index.commit("" if failures else listing.digest)
    return failures


def _read(job: _Job) -> _Reading:
    """This may run in a worker process."""
    try:
        transcript = job.source.open()
        if _has_only_grown(job, transcript):
            with suppress(Rewritten):
                return _read_on(job.source.log, transcript, job.bookmark)
        transcript = job.source.open()
        return _read_on(job.source.log, transcript, Bookmark())._replace(is_rewritten=True)
    except OSError as error:
        return _Reading([], job.bookmark, failure=error.strerror or str(error))


def _has_only_grown(job: _Job, transcript: Transcript) -> bool:
    bookmark = job.bookmark
    # A file that has changed and kept its size was edited in place. A log in a database may have no size.
    if bookmark.stamp and 0 < job.source.log.size == bookmark.size:
        return False
    return _checksum(transcript, bookmark.last_position) == bookmark.last_checksum


def _checksum(transcript: Transcript, position: int) -> int:
    if position < 0:
        return 0
    return crc32(_text_of(transcript.entries_at(position)).encode())


def _read_on(log: IndexedLog, transcript: Transcript, bookmark: Bookmark) -> _Reading:
    texts = []
    offset = bookmark.offset
    chars = 0
    has_more = True
    while has_more and chars < _MAX_JOB_CHARS:
        page = transcript.after(offset)
        for position, entries in groupby(page.entries, attrgetter("position")):
            if text := _text_of(entries):
                texts.append((position, searchable(text)))
                chars += len(text)
        offset = page.end
        has_more = page.has_later
    # A reply in a database that is still growing lies at or after the offset, and is indexed again the next time.
    settled = [position for position, _ in texts if position < offset]
    last_position = settled[-1] if settled else bookmark.last_position
    stamp = "" if has_more else log.stamp
    checksum = _checksum(transcript, last_position)
    moved = Bookmark(stamp, log.size, offset, last_position, checksum, bookmark.rows + len(settled))
    return _Reading(texts, moved, has_more)


def _text_of(entries: Iterable[Entry]) -> str:
    return "\n".join(entry.text for entry in entries if is_searched(entry))
