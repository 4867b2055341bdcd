"""This module works out which threads a message can reach, and the words that tell the operator so."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tower.core.errors import TowerError
from tower.core.messages import AgentMessage, QueuedSpawn
from tower.core.orders.types import Kill, covering, of_kind
from tower.core.text import line, listing
from tower.core.thread import Thread
from tower.core.tree import Tree
from tower.core.view.snapshot import Snapshot
from tower.runtimes.base import Runtime


class Audience(NamedTuple):
    """An Audience is the threads that one message is meant for."""

    reached: list[Thread]
    missed: dict[Thread, str]
    """These threads cannot get it, each for the reason given."""


def audience(target: str, alone: bool, snapshot: Snapshot) -> Audience:
    """Returns the live threads of a target. An idle session counts only if it is named, so `all` wakes none."""
    scope = snapshot.scope_of(target)
    top = scope.top(snapshot.tree)
    if alone and top is None:
        raise TowerError("--alone goes with one thread, not with a broad target")
    members = [top] if alone and top else scope.members(snapshot.tree)
    meant = [each for each in members if snapshot.is_live(each) or (each is top and each.client is not None)]
    meant = [thread for thread in meant if not thread.is_planned]
    if not meant:
        raise TowerError(f"nothing was sent: {_why_nobody(top, line(str(scope)), snapshot)}")
    missed = {thread: obstacle for thread in meant if (obstacle := _obstacle(thread, snapshot))}
    if len(missed) == len(meant):
        raise TowerError(f"nothing was sent to {meant[0].name}: {missed[meant[0]]}")
    return Audience([thread for thread in meant if thread not in missed], missed)


def _why_nobody(top: Thread | None, scope: str, snapshot: Snapshot) -> str:
    if top is None:
        return f"no thread in {scope} is at work"
    return f"{top.name} has no agent at work" if snapshot.is_live(top) else f"{top.name} has ended"


def _obstacle(thread: Thread, snapshot: Snapshot) -> str:
    if _is_killed(thread, snapshot):
        return "it was killed"
    if thread.direct or snapshot.obeys(thread, "tell"):
        return ""
    return f"tower can only watch it ({snapshot.control_reason(thread)})"


def _is_killed(thread: Thread, snapshot: Snapshot) -> bool:
    return bool(covering(of_kind(snapshot.orders, Kill), snapshot.tree, thread))


def takes_direct_call(thread: Thread, message: AgentMessage, snapshot: Snapshot, runtime: Runtime) -> bool:
    if thread.frozen or not runtime.can_tell(thread) or not _will_go_on(thread, snapshot):
        return False
    # Only the operator's word starts a turn.
    return thread.in_turn or message.sender == "operator"


def _will_go_on(thread: Thread, snapshot: Snapshot) -> bool:
    """Says whether the thread can still take a step: it is live, or it is an open session."""
    return (thread.client is not None or snapshot.is_live(thread)) and not _is_killed(thread, snapshot)


def queued_spawn(thread: Thread, tree: Tree) -> QueuedSpawn | None:
    """Describes a stand-in by what its child will show, unless a sibling that is also queued would show the same."""
    parent = tree.parent(thread)
    if parent is None or not thread.is_stand_in:
        return None
    alike = [child for child in tree.unsorted_children(parent) if child.is_stand_in and child.label == thread.label]
    return QueuedSpawn(parent.id, thread.label) if len(alike) == 1 else None


def started_child(message: AgentMessage, tree: Tree) -> Thread | None:
    """Finds the child that has come of a message's queued spawn. Only some runtimes name the spawn's call."""
    if child := tree.spawned_by(message.thread):
        return child
    if message.spawn is None or message.thread in tree.threads or message.spawn.parent not in tree.threads:
        return None
    later = [child for child in tree.children(tree.threads[message.spawn.parent]) if child.born > message.sent_at]
    return next((child for child in later if child.label == message.spawn.label and not child.is_stand_in), None)


def why_stranded(name: str, snapshot: Snapshot) -> str:
    """Says why a message that waits for this thread will never be delivered. It is empty while it still may be."""
    thread = snapshot.tree.threads.get(name)
    if thread is None:
        return "its thread is gone, or never began"
    if _is_killed(thread, snapshot):
        return "it was killed"
    return "" if _will_go_on(thread, snapshot) else "it ended first"


def caveats(threads: Sequence[Thread], runtimes: Mapping[str, Runtime]) -> dict[str, str]:
    """Says for each thread why its message may be late. Each runtime is asked once, since it reads its settings."""
    found: dict[str, str] = {}
    for name in {thread.runtime for thread in threads}:
        found |= runtimes[name].message_caveats([thread for thread in threads if thread.runtime == name])
    return {thread.id: found.get(thread.id, "") for thread in threads}


def report(sent: Sequence[AgentMessage], tree: Tree) -> list[str]:
    """Returns a line for each outcome, with the threads that share it."""
    groups: dict[tuple[str, str], list[str]] = {}
    for message in sent:
        thread = tree.threads.get(message.thread)
        groups.setdefault((message.state, message.reason), []).append(thread.name if thread else message.thread)
    lines = []
    for (state, reason), names in groups.items():
        if state == "waiting":
            words = f"sent to {listing(names)}, waiting for {'its' if len(names) == 1 else 'their'} next step"
        else:
            words = f"{state} to {listing(names)}"
        lines.append(f"{words}: {reason}" if reason else words)
    return lines
