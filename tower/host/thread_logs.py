"""This module says which logs hold a thread's transcript. It reads none of them."""

from collections.abc import Callable, Iterable, Sequence

from tower.core.orders import targets
from tower.core.thread import Thread
from tower.core.tree import Tree
from tower.ingest.follower import Follower
from tower.ingest.log_set import LogSet
from tower.link import messages as msg


def find(target: str, tree: Tree, log_set: LogSet) -> msg.LogsFound:
    name = target
    if name not in tree.threads:
        name = targets.resolve(target, [*tree.threads, *log_set.threads()]).name
    thread = tree.threads.get(name)
    lineage = [name, *owners_above(thread, tree, log_set)] if thread else [name]
    logs = places(lineage, lambda owner: log_set.followers_of([owner]))
    return msg.LogsFound(name, logs, tree.messages.to(name))


def owners_above(thread: Thread, tree: Tree, log_set: LogSet) -> list[str]:
    """Returns the ancestor in whose logs a thread may have its lines, if there is one."""
    if thread.parent is None or thread.is_stand_in:
        return []
    session = tree.session(thread).id
    if any(follower.runtime.logs_whole_swarm for follower in log_set.followers_of([session])):
        return [session]
    # An agent that calls hooks is new enough to write a log of its own, if it writes any.
    return [thread.parent] if thread.is_planned or not thread.hooked_at else []


def places(lineage: Sequence[str], logs_of: Callable[[str], Iterable[Follower]]) -> list[msg.LogPlace]:
    """Returns the logs of the first thread, oldest first. One that has none may have lines in those of the next."""
    for owner in lineage:
        followers = [log for log in logs_of(owner) if log.runtime.has_transcript(log.log, lineage[0])]
        if followers:
            return [_place(follower) for follower in sorted(followers, key=lambda log: log.log.about.at)]
    return []


def _place(follower: Follower) -> msg.LogPlace:
    log = follower.log
    return msg.LogPlace(follower.runtime.name, str(log.path), log.key, log.about, log.swarm, log.framed)
