"""This module keeps `daemon.log` below a fixed size, whoever writes to it."""

import faulthandler
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tower.daemon.lock import is_same_file

MAX_LOG_BYTES = 1 << 20
_CHUNK_BYTES = 1 << 16
_DRAIN_TIMEOUT_S = 1.0
_STDOUT = 1
_STDERR = 2


def append(path: Path, text: bytes) -> None:
    """Adds text to the log. If it would not fit, the older half of the log is dropped first."""
    with path.open("a+b") as log:
        size = log.tell()
        if size + len(text) > MAX_LOG_BYTES:
            log.seek(max(0, size - MAX_LOG_BYTES // 2))
            _, _, whole_lines = log.read().partition(b"\n")
            log.truncate(0)
            log.write(whole_lines)
        log.write(text)


@contextmanager
def bounded_output(path: Path) -> Iterator[None]:
    """Sends this process's output, and that of its children, through a pipe whose reader bounds the log.

    Output that does not go to the log, as with `tower daemon run` in a terminal, is left alone.
    """
    if not is_same_file(path, os.fstat(_STDERR)):
        yield
        return
    log = os.dup(_STDERR)
    read_end, write_end = os.pipe()
    reader = threading.Thread(target=_copy, args=(read_end, path), name="log", daemon=True)
    reader.start()
    _redirect_output(write_end)
    os.close(write_end)
    # A fatal signal ends the reader too, so its report has to go straight to the file.
    faulthandler.enable(log)
    try:
        yield
    finally:
        _redirect_output(log)
        reader.join(_DRAIN_TIMEOUT_S)


def _redirect_output(descriptor: int) -> None:
    os.dup2(descriptor, _STDOUT)
    os.dup2(descriptor, _STDERR)


def _copy(pipe: int, path: Path) -> None:
    while text := os.read(pipe, _CHUNK_BYTES):
        # The pipe must be drained even on a full disk, or its writers would block.
        with suppress(OSError):
            append(path, text)
