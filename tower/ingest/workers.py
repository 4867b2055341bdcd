"""This module does many jobs on logs at once, in worker processes.

The workers are forked, since a new interpreter would take longer to start than most logs take to read. They only save
time: a job that no worker delivers is done by the caller's own process.
"""

import logging
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

J = TypeVar("J")
R = TypeVar("R")

PARALLEL_THRESHOLD_BYTES = 16 << 20
"""Workers pay once the jobs add up to this size."""
_MAX_WORKERS = 8
_JOBS_PER_BATCH = 24
_MIN_BATCHES = 64
"""A batch is full when it has this fraction of all the bytes, so that the workers end at about the same time."""
_BATCHES_AHEAD = 4
"""Each worker is given this many batches at a time, so that it does not wait while the caller is busy."""
_MALLOC_WARM_UP_BYTES = 24 << 20

log = logging.getLogger(__name__)


def run(
    function: Callable[[J], R], jobs: Sequence[J], sizes: Sequence[int], meanwhile: Callable[[], object] | None = None
) -> Iterator[tuple[J, R]]:
    """Yields each job with its result, in any order. `sizes` are the bytes that each reads. Results must pickle.

    It uses no worker if there is little to do, or if this process has started a thread, which makes a fork unsafe.
    If it uses workers, it calls `meanwhile` once they have their first jobs.
    """
    return run_in_batches(lambda batch: list(map(function, batch)), jobs, sizes, meanwhile)


def run_in_batches(
    function: Callable[[list[J]], list[R]],
    jobs: Sequence[J],
    sizes: Sequence[int],
    meanwhile: Callable[[], object] | None = None,
) -> Iterator[tuple[J, R]]:
    """Works like `run`, for a function that takes several jobs and returns their results in the same order."""
    batches = [[jobs[place] for place in places] for places in _batches(sizes)]
    left = dict.fromkeys(range(len(batches)))
    can_share = len(jobs) > 1 or meanwhile is not None
    if can_share and sum(sizes) >= PARALLEL_THRESHOLD_BYTES and threading.active_count() == 1:
        try:
            for number, results in _in_workers(lambda number: function(batches[number]), len(batches), meanwhile):
                del left[number]
                yield from zip(batches[number], results, strict=True)
            if left:
                log.warning("tower: a worker process failed, so its logs are read again without it")
        except OSError as error:
            # The system may have no process or descriptor to spare.
            log.warning("tower: cannot read logs in parallel (%s), so they are read one by one", error)
    for number in left:
        yield from zip(batches[number], function(batches[number]), strict=True)


def _batches(sizes: Sequence[int]) -> list[list[int]]:
    """Groups the jobs in their order. The largest come first and alone, so that none of them is left for last."""
    share = sum(sizes) / _MIN_BATCHES
    large = [place for place, size in enumerate(sizes) if size > share]
    batches = [[place] for place in sorted(large, key=lambda place: -sizes[place])]
    batch: list[int] = []
    batch_size = 0
    for place, size in enumerate(sizes):
        if size <= share:
            batch.append(place)
            batch_size += size
        if len(batch) == _JOBS_PER_BATCH or batch_size > share:
            batches.append(batch)
            batch, batch_size = [], 0
    return [*batches, batch] if batch else batches


def _in_workers(
    function: Callable[[int], R], batches: int, meanwhile: Callable[[], object] | None
) -> Iterator[tuple[int, R]]:
    """Yields the number of each batch that a worker delivers, with what the function returns for it."""
    # This takes longer to import than a listing with nothing to read takes to run.
    import multiprocessing.connection

    context = multiprocessing.get_context("fork")
    waiting = list(reversed(range(batches)))
    given: dict[Connection, int] = {}

    def give(connection: "Connection") -> None:
        if waiting:
            connection.send(waiting.pop())
            given[connection] += 1

    # All the workers are killed before any is waited for, since each takes a while to free its memory.
    with ExitStack() as joins, ExitStack() as stack:
        lifeline = os.pipe()
        for end in lifeline:
            stack.callback(os.close, end)
        for _ in range(min(_MAX_WORKERS, _cores(), batches)):
            ours, theirs = context.Pipe()
            stack.enter_context(ours)
            with theirs:
                worker = context.Process(target=_work, args=(function, theirs, *lifeline))
                worker.start()
            joins.callback(worker.join)
            stack.callback(worker.kill)
            given[ours] = 0
        for connection in list(given) * min(_BATCHES_AHEAD, 1 + batches // _MIN_BATCHES):
            give(connection)
        if meanwhile:
            meanwhile()
        while busy := [connection for connection, count in given.items() if count]:
            ready: list[Any] = multiprocessing.connection.wait(busy)
            for connection in ready:
                try:
                    delivered = connection.recv()
                    given[connection] -= 1
                    give(connection)
                except (EOFError, OSError):
                    given[connection] = 0
                    continue
                yield delivered


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _work(function: Callable[[int], R], parent: "Connection", lifeline_read: int, lifeline_write: int) -> None:
    """Runs in a worker until the parent ends it. On any fault it exits, and the parent meets the same fault itself."""
    try:
        # Ctrl-C reaches the whole process group, and it is the parent's to handle.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.set_wakeup_fd(-1)
        os.close(lifeline_write)
        threading.Thread(target=_exit_with_parent, args=(lifeline_read,), daemon=True).start()
        # Once it has freed a block this large, glibc stops returning each chunk's pages only to fault them in again.
        bytes(_MALLOC_WARM_UP_BYTES)
        while True:
            number = parent.recv()
            parent.send((number, function(number)))
    finally:
        os._exit(1)


def _exit_with_parent(lifeline_read: int) -> None:
    """Ends the worker when its parent dies, even in the middle of a long job."""
    os.read(lifeline_read, 1)
    os._exit(1)
