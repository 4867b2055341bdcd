"""Which thread a shell process belongs to. Its environment does not say, so its command line is matched."""

import re
import shlex
from collections.abc import Sequence
from math import inf

from tower.core.thread import Thread
from tower.core.tree import Tree
from tower.runtimes.base import Command

_TAG = re.compile(r"\n# tower: agent (\S+)$")
_SLACK = 2.0
"""A process's start time is only known to about a second."""


def has_twin(command: str, thread: str, session: str, tree: Tree) -> bool:
    """Another thread of the session is running the very same command."""
    others = tree.subtree(tree.threads[session]) if session in tree.threads else []
    return any(call.command == command for other in others if other.id != thread for call in other.open_calls())


def tag(command: str, thread: str) -> str:
    """A comment that changes nothing for the shell, and tells twins apart."""
    return f"{command}\n# tower: agent {thread}" if re.fullmatch(r"[\w@.-]+", thread) else command


def _script(arguments: list[str]) -> str | None:
    """Claude Code runs a command as `... && eval 'COMMAND' ...`."""
    found = re.search(r"(?:^|[&;\s])eval ", arguments[-1]) if arguments else None
    if found is None:
        return None
    words = shlex.shlex(arguments[-1][found.end() :], posix=True)
    words.whitespace_split, words.commenters = True, ""
    try:
        return words.get_token()
    except ValueError:
        return None


def _bare(script: str) -> str:
    """On its way to the shell a command may be requoted, and gain a redirection of its input."""
    return re.sub(r"< ?/dev/null|[\s'\"\\]", "", script)


def owners(process: Command, threads: Sequence[Thread]) -> set[str]:
    script = _script(process.arguments())
    if script is None:
        return set()
    if tagged := _TAG.search(script):
        return {thread.id for thread in threads if thread.id == tagged.group(1)}
    bare = _bare(script)
    return {
        thread.id
        for thread in threads
        for call in thread.calls.values()
        if call.command and not call.tagged and _bare(call.command) == bare
        if call.started - _SLACK <= process.started <= (inf if call.ended is None else call.ended + _SLACK)
    }
