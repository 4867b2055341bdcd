"""This module chooses the swarms that a daemon may drop from memory. Their logs and recordings stay on disk."""

from collections.abc import Container

from tower.core.view.snapshot import Snapshot, Swarm


def evictable(snapshot: Snapshot, before: float, wanted: Container[str], blocked: set[str]) -> set[str]:
    """Returns all threads of the swarms that ended before that time and that nothing needs any more.

    `wanted` holds the roots that the operator has lately asked about. `blocked` holds the threads that wait in a
    hook: one that was killed counts as ended, but would be let go if it were evicted.
    """
    with_outage = {outage.thread for outage in snapshot.outages}
    ended = []
    oldest_user: dict[str, float] = {}
    for root, swarm in snapshot.by_root.items():
        is_wanted = root in wanted or swarm.active_at >= before or not with_outage.isdisjoint(swarm.members)
        if not is_wanted and _is_over(swarm) and blocked.isdisjoint(swarm.members):
            ended.append(swarm)
        else:
            _note_files(swarm, snapshot, oldest_user)
    return {name for swarm in ended if not _may_conflict(swarm, oldest_user) for name in swarm.members}


def _is_over(swarm: Swarm) -> bool:
    """An open session may be idle for days, and its children must keep their place for when it goes on."""
    return not (swarm.live or swarm.with_commands or any(thread.process for thread in swarm.members.values()))


def _note_files(swarm: Swarm, snapshot: Snapshot, oldest_user: dict[str, float]) -> None:
    """Notes, for each file that the swarm has read or written, when its oldest user was born."""
    for thread in swarm.members.values():
        for path in (*thread.files, *snapshot.tree.writes.paths_read_by(thread.id)):
            oldest_user[path] = min(thread.born, oldest_user.get(path, thread.born))


def _may_conflict(swarm: Swarm, oldest_user: dict[str, float]) -> bool:
    """A write still counts for conflicts and for `protect` if a thread that stays was alive then and uses the file."""
    for thread in swarm.members.values():
        if any(path in oldest_user and oldest_user[path] <= thread.edited_at for path in thread.files):
            return True
    return False
