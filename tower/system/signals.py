"""Stopping processes. psutil compares a process's start time before each signal, so a reused pid is never hit."""

import signal
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import psutil

GRACE = 2.0


def send(processes: Iterable[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)


def _status(process: psutil.Process) -> str:
    with suppress(psutil.Error):
        if process.is_running():
            return process.status()
    return psutil.STATUS_ZOMBIE


def _until(processes: list[psutil.Process], reached: Callable[[str], bool]) -> list[psutil.Process]:
    """Those that have not got there in time. `psutil.wait_procs` would count a zombie as alive."""
    deadline = time.monotonic() + GRACE
    while (processes := [p for p in processes if not reached(_status(p))]) and time.monotonic() < deadline:
        time.sleep(0.02)
    return processes


def end(processes: list[psutil.Process]) -> list[psutil.Process]:
    """Asks, then insists. Returns those that are still there."""
    send(processes, signal.SIGTERM)
    # A stopped process cannot act on the request until it runs again.
    send(processes, signal.SIGCONT)
    stubborn = _until(processes, lambda status: status == psutil.STATUS_ZOMBIE)
    send(stubborn, signal.SIGKILL)
    return _until(stubborn, lambda status: status == psutil.STATUS_ZOMBIE)


def freeze(processes: list[psutil.Process]) -> list[psutil.Process]:
    send(processes, signal.SIGSTOP)
    return _until(processes, lambda status: status in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE))


def thaw(processes: list[psutil.Process]) -> list[psutil.Process]:
    send(reversed(processes), signal.SIGCONT)
    return _until(processes, lambda status: status != psutil.STATUS_STOPPED)
