"""This module skims many logs at once, in a pool of worker processes, and puts the results into the index.

The workers are forked, since a new interpreter would take longer to start than most logs take to skim. The pool only
saves time: a log that no worker delivers is read by the LogSet, which also reports what is wrong with it.
"""

import asyncio
import fcntl
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, NamedTuple

from msgspec import msgpack

from tower.ingest import skim_follower
from tower.ingest.index import ENTRIES_DECODER, Index, IndexEntry
from tower.ingest.skim_follower import SkimFollower
from tower.runtimes.base import Runtime
from tower.runtimes.common.records import READ_ERRORS

_MAX_WORKERS = 4
_LOGS_PER_BATCH = 12
_MIN_BATCHES = 64
"""A few large logs are spread over at least this many batches, so that the workers end at about the same time."""
_MALLOC_WARM_UP_BYTES = 24 << 20
_THREAD_SWITCH_INTERVAL_S = 0.0002
"""The pool hands out work from threads of this process. At the usual 5 ms the workers would wait while it is busy."""

log = logging.getLogger(__name__)


class _LogFile(NamedTuple):
    """A _LogFile is a log that the index does not hold yet."""

    runtime: Runtime
    path: Path
    size: int


class _Work(NamedTuple):
    """A _Work is all that a worker inherits from its parent."""

    batches: list[list[_LogFile]]
    results: IO[bytes]
    """The workers append their results to this nameless file, and send only offsets through the pool's pipe.

    A message that short is written atomically. The pool would wait forever for the rest of a longer one if its worker
    died, and a full pipe would stop the workers whenever the parent is busy.
    """


_work: _Work
"""This is set in worker processes only."""


async def fill(index: Index, runtimes: Iterable[Runtime], since: float, ready: Callable[[Path, Runtime], None]) -> None:
    """Skims the logs written after `since` that the index lacks, and calls `ready` for each once it is indexed.

    It does nothing if there is little to read, or if this process has started a thread, which makes a fork unsafe.
    """
    files = _unindexed(index, runtimes, since)
    if sum(file.size for file in files) < skim_follower.SKIM_THRESHOLD_BYTES or threading.active_count() > 1:
        return
    try:
        await _skim_in_pool(_batches(files), index, ready)
    except (OSError, NotImplementedError) as error:
        # The system may have no process, semaphore or temporary space to spare.
        log.warning("tower: cannot read logs in parallel (%s), so they are read one by one", error)


def _unindexed(index: Index, runtimes: Iterable[Runtime], since: float) -> list[_LogFile]:
    files = []
    for runtime in runtimes:
        if not runtime.skims:
            continue
        for path in runtime.logs():
            with suppress(OSError):
                stat = path.stat()
                if stat.st_size and stat.st_mtime >= since and not index.find(path, stat.st_size, stat.st_mtime):
                    files.append(_LogFile(runtime, path, stat.st_size))
    return files


def _batches(files: list[_LogFile]) -> list[list[_LogFile]]:
    """Deals the logs out by size, so that the batches are alike and the largest logs are not left for last."""
    largest_first = sorted(files, key=lambda file: -file.size)
    count = max(min(len(files), _MIN_BATCHES), len(files) // _LOGS_PER_BATCH)
    return [largest_first[start::count] for start in range(count)]


async def _skim_in_pool(batches: list[list[_LogFile]], index: Index, ready: Callable[[Path, Runtime], None]) -> None:
    # These take longer to import than a listing with nothing to skim takes to run.
    import multiprocessing
    import tempfile
    from concurrent.futures import ProcessPoolExecutor

    async def collect(number: int) -> Exception | None:
        try:
            offset, size = await asyncio.wrap_future(pool.submit(_skim_batch, number))
        except Exception as error:
            return error
        entries = ENTRIES_DECODER.decode(os.pread(results.fileno(), size, offset))
        for file in batches[number]:
            if entry := entries.get(os.fsencode(file.path)):
                index.add(file.path, entry)
                ready(file.path, file.runtime)
        return None

    with ExitStack() as stack:
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(_THREAD_SWITCH_INTERVAL_S)
        results = stack.enter_context(tempfile.TemporaryFile(buffering=0))
        lifeline_read, lifeline_write = os.pipe()
        stack.callback(os.close, lifeline_read)
        lifeline = stack.enter_context(open(lifeline_write, "wb"))
        pool = ProcessPoolExecutor(
            min(_MAX_WORKERS, os.cpu_count() or 1, len(batches)),
            multiprocessing.get_context("fork"),
            _start_worker,
            (_Work(batches, results), lifeline_read, lifeline_write),
        )
        stack.callback(pool.shutdown)
        try:
            outcomes = await asyncio.gather(*map(collect, range(len(batches))))
        except BaseException:
            # This ends the workers at once. A shutdown alone would wait for the logs that they are reading.
            lifeline.close()
            raise
    if failure := next(filter(None, outcomes), None):
        log.warning("tower: a worker process failed, so its logs are read again without it: %r", failure)


def _start_worker(work: _Work, lifeline_read: int, lifeline_write: int) -> None:
    global _work
    _work = work
    # Ctrl-C reaches the whole process group, and it is the parent's to handle.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.set_wakeup_fd(-1)
    os.close(lifeline_write)
    threading.Thread(target=_exit_with_parent, args=(lifeline_read,), daemon=True).start()
    # Once it has freed a block this large, glibc stops returning each chunk's pages only to fault them in again.
    bytes(_MALLOC_WARM_UP_BYTES)


def _exit_with_parent(lifeline_read: int) -> None:
    """Ends the worker when its parent closes the pipe or dies. The pool's own workers would wait for work forever."""
    os.read(lifeline_read, 1)
    os._exit(1)


def _skim_batch(number: int) -> tuple[int, int]:
    """Skims one batch in a worker. Returns the offset and size of its index entries in the file of results."""
    entries = {}
    for file in _work.batches[number]:
        if entry := _skim(file):
            entries[os.fsencode(file.path)] = entry
    encoded = msgpack.encode(entries)
    results = _work.results
    # All workers share the file's position.
    fcntl.lockf(results, fcntl.LOCK_EX)
    try:
        offset = results.seek(0, os.SEEK_END)
        if results.write(encoded) < len(encoded):
            raise OSError("there is no space for a temporary file")
    finally:
        fcntl.lockf(results, fcntl.LOCK_UN)
    return offset, len(encoded)


def _skim(file: _LogFile) -> IndexEntry | None:
    with suppress(*READ_ERRORS):
        if found := file.runtime.identify(file.path):
            follower = SkimFollower(file.runtime, found, 0, 0)
            return follower.index_entry([event for events in follower.skim() for event in events])
    return None
