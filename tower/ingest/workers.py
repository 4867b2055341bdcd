"""Skims many logs on every core at once, into the index. Only a process that has no threads yet may fork."""

import asyncio
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NoReturn

import msgspec

from tower.ingest.index import DIGESTS, Digest, Index
from tower.ingest.skimming import BULK, SkimFollower
from tower.runtimes.base import Runtime
from tower.runtimes.common.records import READ_ERRORS

_MOST = 4
_BATCHES = 256
"""So that one byte names a batch."""
_SENT = 12
"""Digests in one message. More might not fit into the pipe."""

_Task = tuple[Runtime, Path]


async def fill(index: Index, runtimes: Iterable[Runtime], since: float, ready: Callable[[Path, Runtime], None]) -> None:
    """Whatever a worker fails to deliver is left to the feed, which reads it and reports what is wrong."""
    sized = list(_unindexed(index, runtimes, since))
    if sum(size for size, _ in sized) < BULK or threading.active_count() > 1:
        return
    # Dealt out by size, so that the batches are alike and the largest logs are not left for last.
    ordered = [task for _, task in sorted(sized, key=lambda entry: -entry[0])]
    batches = [ordered[start::_BATCHES] for start in range(min(_BATCHES, len(ordered)))]
    tasks = {os.fsencode(path): (path, runtime) for _, (runtime, path) in sized}
    workers: dict[int, BinaryIO] = {}
    try:
        with suppress(OSError), _queue(len(batches)) as queue:
            for _ in range(min(_MOST, os.cpu_count() or 1, len(batches))):
                pid, pipe = _start((batches[n] for (n,) in iter(lambda: queue.read(1), b"")), workers.values())
                workers[pid] = pipe
        await asyncio.gather(*(_collect(pipe, index, lambda path: ready(*tasks[path])) for pipe in workers.values()))
    finally:
        for pid in workers:
            with suppress(ChildProcessError):
                if not os.waitpid(pid, os.WNOHANG)[0]:
                    os.kill(pid, signal.SIGKILL)
                    os.waitpid(pid, 0)


def _unindexed(index: Index, runtimes: Iterable[Runtime], since: float) -> Iterator[tuple[int, _Task]]:
    for runtime in (runtime for runtime in runtimes if runtime.skims):
        for path in runtime.logs():
            with suppress(OSError):
                if (
                    (stat := path.stat()).st_size
                    and stat.st_mtime >= since
                    and not index.find(path, stat.st_size, stat.st_mtime)
                ):
                    yield stat.st_size, (runtime, path)


def _queue(length: int) -> BinaryIO:
    """Of the numbers of batches. Each worker takes the next when it is free, so that all end together."""
    reading, writing = os.pipe()
    with open(writing, "wb") as file:
        file.write(bytes(range(length)))
    return open(reading, "rb", buffering=0)


def _start(batches: Iterator[list[_Task]], others: Iterable[BinaryIO]) -> tuple[int, BinaryIO]:
    reading, writing = os.pipe()
    if (pid := os.fork()) == 0:
        # So that a write fails, and ends the worker, once its parent has gone.
        for descriptor in (reading, *(pipe.fileno() for pipe in others)):
            os.close(descriptor)
        _work(batches, writing)
    os.close(writing)
    return pid, open(reading, "rb", buffering=0)


def _work(batches: Iterator[list[_Task]], pipe: int) -> NoReturn:
    try:
        os.set_blocking(pipe, False)
        # Once it has freed a block this large, glibc stops returning each chunk's pages only to fault them in again.
        bytes(24 << 20)
        unsent = bytearray()
        for tasks in (batch[at : at + _SENT] for batch in batches for at in range(0, len(batch), _SENT)):
            digests = {os.fsencode(task[1]): found for task in tasks if (found := _skim(*task))}
            body = msgspec.msgpack.encode(digests)
            unsent += len(body).to_bytes(8) + body
            # The parent may be busy loading prices, and that must not hold up the work.
            with suppress(BlockingIOError):
                del unsent[: os.write(pipe, unsent)]
        os.set_blocking(pipe, True)
        with open(pipe, "wb") as file:
            file.write(unsent)
    finally:
        os._exit(0)


def _skim(runtime: Runtime, path: Path) -> Digest | None:
    with suppress(*READ_ERRORS):
        if log := runtime.identify(path):
            follower = SkimFollower(runtime, log, 0, 0)
            return follower.digest([event for events in follower.skim() for event in events])
    return None


async def _collect(pipe: BinaryIO, index: Index, ready: Callable[[bytes], None]) -> None:
    reader = asyncio.StreamReader()
    protocol = asyncio.StreamReaderProtocol(reader)
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, pipe)
    try:
        with suppress(asyncio.IncompleteReadError):
            while size := int.from_bytes(await reader.readexactly(8)):
                for path, digest in DIGESTS.decode(await reader.readexactly(size)).items():
                    index.add(path, digest)
                    ready(path)
    finally:
        transport.close()
