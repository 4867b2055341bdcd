"""This module finds the agent process that ran a command hook.

It serves the threads that leave no lock or pid file where tower looks: those that keep no log, and those of another
profile. The functions read the process table, so they must run off the event loop.
"""

from tower.core import events as ev
from tower.runtimes.base import Machine

_MAX_WRAPPERS = 8


def agent_process(machine: Machine, client_pid: int | None, hook_command: str) -> ev.Process | None:
    """Returns the nearest ancestor of the hook client that is not a shell running the hook's command line."""
    current = machine.command(client_pid) if client_pid else None
    for _ in range(_MAX_WRAPPERS):
        current = machine.command(current.parent) if current else None
        if current is None:
            return None
        if not any(hook_command in argument for argument in current.arguments()):
            return machine.process(current.pid, None, None)
    return None
