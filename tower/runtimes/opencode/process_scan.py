"""This module finds the process that hosts each OpenCode session, and the thread that each command belongs to."""

import shlex
from collections.abc import Mapping, Sequence
from math import inf

from tower.core.thread import Call, Thread
from tower.runtimes.base import Command, Machine, ProcessEvidence, ProcessScan
from tower.runtimes.common.plugin.client import PluginReply
from tower.runtimes.opencode import tools
from tower.runtimes.opencode.database import Session, SessionDatabase

_START_TIME_SLACK_S = 2.0
"""A process's start time is known only to about a second."""


def scan(machine: Machine, databases: list[SessionDatabase], plugins: dict[int, PluginReply]) -> ProcessScan:
    """Places sessions by what the plugins say. The database names no process, so the rest are placed by folder."""
    sessions: dict[str, Session] = {}
    for database in databases:
        # Another thread may be adding to these.
        sessions |= database.sessions.copy()
    found = ProcessScan(complete=True)
    served = [(seen, pid, thread) for pid, reply in plugins.items() for thread, seen in reply.threads.items()]
    # The process that served a swarm last wins.
    for _, pid, thread in sorted(served):
        found.evidence[_root(thread, sessions)] = ProcessEvidence(pid, direct=True)

    candidates = []
    for pid in {pid for _, pid in machine.holders([database.path for database in databases])}:
        # A plugin that was there from the start has named all its threads, and lists no folders.
        may_host_more = pid not in plugins or plugins[pid].folders
        if may_host_more and (process := machine.command(pid)):
            candidates.append(process)
    if candidates:
        _place_by_folder(found, sessions, candidates, plugins)
    return found


def _place_by_folder(
    found: ProcessScan, sessions: Mapping[str, Session], candidates: list[Command], plugins: dict[int, PluginReply]
) -> None:
    """Gives each root without a process to the only candidate that works in its folder and was there in time."""
    folders = {each.pid: plugins[each.pid].folders if each.pid in plugins else [each.folder()] for each in candidates}
    # A server can host the sessions of any folder.
    servers = {each.pid for each in candidates if each.pid not in plugins and {"serve", "web"} & set(each.arguments())}
    last_active: dict[str, float] = {}
    for id, session in sessions.items():
        root = _root(id, sessions)
        last_active[root] = max(last_active.get(root, 0), session.active_at)
    for root in last_active.keys() - found.evidence.keys():
        old_enough = [each.pid for each in candidates if each.started <= last_active[root] + _START_TIME_SLACK_S]
        in_folder = [pid for pid in old_enough if sessions[root].folder in folders[pid]]
        if len(in_folder) == 1:
            found.evidence[root] = ProcessEvidence(in_folder[0], direct=in_folder[0] in plugins)
        elif in_folder or servers.intersection(old_enough):
            found.unplaced.add(root)


def _root(id: str, sessions: Mapping[str, Session]) -> str:
    """Returns a session's highest known ancestor. A damaged database may hold a cycle, which ends the walk."""
    seen = {id}
    while id in sessions:
        parent = sessions[id].parent
        if parent is None or parent not in sessions or parent in seen:
            break
        seen.add(parent)
        id = parent
    return id


def monitor_owners(process: Command, threads: Sequence[Thread]) -> set[str]:
    """Returns the threads that may have started this process as a monitor of oh-my-openagent.

    A monitor's environment names no thread, so it is known by its arguments and by the time at which it started.
    """
    return {
        thread.id
        for thread in threads
        for call in thread.calls.values()
        if call.tool == tools.MONITOR and _was_started_by(process, call)
    }


def _was_started_by(process: Command, call: Call) -> bool:
    ended = inf if call.ended is None else call.ended
    if not call.started - _START_TIME_SLACK_S <= process.started <= ended + _START_TIME_SLACK_S:
        return False
    try:
        words = shlex.split(call.command or "")
    except ValueError:
        return False
    # The arguments of a script begin with its interpreter, and may hold the script's full path.
    tail = process.arguments()[-len(words) :]
    return bool(words and tail) and tail[1:] == words[1:] and _file_name(tail[0]) == _file_name(words[0])


def _file_name(path: str) -> str:
    return path.rpartition("/")[2]
