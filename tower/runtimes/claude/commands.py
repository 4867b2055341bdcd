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
_POWERSHELL_EPILOGUE = "\n; $_ec = "
"""Claude Code appends this to a PowerShell command, to save its exit status."""
_START_TIME_SLACK_S = 2.0
"""A process's start time is only known to about a second."""


def may_be_running(call: Call) -> bool:
    return call.command is not None and (call.ended is None or call.lasting)


def tag(command: str, thread: str) -> str:
    """Appends a comment that names the thread, and changes nothing for the shell."""
    return f"{command}\n# tower: agent {thread}" if re.fullmatch(r"[\w@.-]+", thread) else command


def untagged(command: str) -> str:
    return _TAG.sub("", command)


def owners(process: Command, threads: Sequence[Thread]) -> set[str]:
    arguments = process.arguments()
    last_argument = arguments[-1] if arguments else ""
    is_powershell = _POWERSHELL_EPILOGUE in last_argument
    script = last_argument.rpartition(_POWERSHELL_EPILOGUE)[0] if is_powershell else _evaluated_script(last_argument)
    if script is None:
        return set()
    if tagged := _TAG.search(script):
        return {thread.id for thread in threads if thread.id == tagged.group(1)}
    normalized = _normalize(script)

    def is_same_command(command: str) -> bool:
        # In PowerShell some statements of Claude Code's own come before the command.
        return normalized == _normalize(command) or (is_powershell and normalized.endswith(f";{_normalize(command)}"))

    return {
        thread.id
        for thread in threads
        for call in thread.calls.values()
        if call.command and not call.tagged and _spans(call, process.started) and is_same_command(call.command)
    }


def _spans(call: Call, started: float) -> bool:
    ended = inf if call.ended is None else call.ended
    return call.started - _START_TIME_SLACK_S <= started <= ended + _START_TIME_SLACK_S


def _evaluated_script(shell_script: str) -> str | None:
    """Extracts the model's command, which Claude Code hands to bash as `... && eval 'COMMAND' ...`."""
    found = re.search(r"(?:^|[&;\s])eval ", shell_script)
    if found is None:
        return None
    words = shlex.shlex(shell_script[found.end() :], posix=True)
    words.whitespace_split = True
    words.commenters = ""
    try:
        return words.get_token()
    except ValueError:
        return None


def _normalize(script: str) -> str:
    """Drops quotes, spaces and a redirection of the input, all of which may change on the way to the shell."""
    return re.sub(r"< ?/dev/null|[\s'\"\\]", "", script)
