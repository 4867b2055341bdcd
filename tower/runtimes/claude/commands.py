"""This module tells which thread a shell process belongs to.

The process's environment does not say, so its command line is matched against the threads' calls. When two threads
of a session run the very same command, the second one's gets a comment that names its thread.
"""

import re
import shlex
from collections.abc import Sequence
from math import inf

from tower.core.thread import Call, Thread
from tower.runtimes.base import Command

_TAG = re.compile(r"\n# tower: agent (\S+)$")
_START_TIME_SLACK_S = 2.0
"""A process's start time is only known to about a second."""


def may_be_running(call: Call) -> bool:
    return call.command is not None and (call.ended is None or call.lasting)


def tag(command: str, thread: str) -> str:
    """Appends a comment that names the thread, and changes nothing for the shell."""
    return f"{command}\n# tower: agent {thread}" if re.fullmatch(r"[\w@.-]+", thread) else command


def owners(process: Command, threads: Sequence[Thread]) -> set[str]:
    script = _script(process.arguments())
    if script is None:
        return set()
    if tagged := _TAG.search(script):
        return {thread.id for thread in threads if thread.id == tagged.group(1)}
    normalized = _normalize(script)
    return {
        thread.id
        for thread in threads
        for call in thread.calls.values()
        if call.command and not call.tagged and _normalize(call.command) == normalized and _spans(call, process.started)
    }


def _spans(call: Call, started: float) -> bool:
    ended = inf if call.ended is None else call.ended
    return call.started - _START_TIME_SLACK_S <= started <= ended + _START_TIME_SLACK_S


def _script(arguments: list[str]) -> str | None:
    """Extracts the model's command, which Claude Code runs as `... && eval 'COMMAND' ...`."""
    found = re.search(r"(?:^|[&;\s])eval ", arguments[-1]) if arguments else None
    if found is None:
        return None
    words = shlex.shlex(arguments[-1][found.end() :], posix=True)
    words.whitespace_split = True
    words.commenters = ""
    try:
        return words.get_token()
    except ValueError:
        return None


def _normalize(script: str) -> str:
    """Drops quotes, spaces and a redirection of the input, all of which may change on the way to the shell."""
    return re.sub(r"< ?/dev/null|[\s'\"\\]", "", script)
