"""This module ends, freezes and thaws processes.

psutil compares a process's start time before each signal, so a reused pid is never hit.
"""

import signal
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import psutil

_GRACE_PERIOD_S = 2.0
_POLL_INTERVAL_S = 0.02


def send(processes: Iterable[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)


def _status(process: psutil.Process) -> str:
    """A process that has gone counts as a zombie, since both have ended."""
    with suppress(psutil.Error):
        if process.is_running():
            return process.status()
    return psutil.STATUS_ZOMBIE


def _wait_until(processes: list[psutil.Process], reached: Callable[[str], bool]) -> list[psutil.Process]:
    """Waits for each process to reach a status, and returns those that have not done so in time.

    `psutil.wait_procs` is not used, because it counts a zombie as alive.
    """
    deadline = time.monotonic() + _GRACE_PERIOD_S
    while True:
        processes = [process for process in processes if not reached(_status(process))]
        if not processes or time.monotonic() >= deadline:
            return processes
        time.sleep(_POLL_INTERVAL_S)


def end(processes: list[psutil.Process]) -> list[psutil.Process]:
    """Sends SIGTERM, and SIGKILL after a grace period. Returns the processes that outlast both."""
    survivors = processes
    for number in (signal.SIGTERM, signal.SIGKILL):
        # A shell that saw its child die before it got its own signal would run its next command.
        send(survivors, signal.SIGSTOP)
        send(survivors, number)
        send(survivors, signal.SIGCONT)
        survivors = _wait_until(survivors, lambda status: status == psutil.STATUS_ZOMBIE)
    return survivors


def freeze(processes: list[psutil.Process]) -> list[psutil.Process]:
    """Stops the processes, and returns those that did not stop."""
    send(processes, signal.SIGSTOP)
    return _wait_until(processes, lambda status: status in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE))


def thaw(processes: list[psutil.Process]) -> list[psutil.Process]:
    """Continues the processes in reverse order, and returns those that are still stopped."""
    send(reversed(processes), signal.SIGCONT)
    return _wait_until(processes, lambda status: status != psutil.STATUS_STOPPED)
