"""This module raises the alerts on a thread that is stuck: it repeats itself, or gives no sign of life."""

from collections.abc import Iterator

from tower.core.alerts.kinds import Alert
from tower.core.states import Status
from tower.core.text import age, line, short
from tower.core.thread import Thread
from tower.core.tree import Tree


def silence(thread: str, status: Status, heard_at: float, threshold: float, now: float) -> Iterator[Alert]:
    if status.state in ("running", "retrying") and 0 < threshold < now - heard_at:
        yield Alert("silent", thread, f"no sign of life for {age(now - heard_at)}, in {status.reason}", heard_at)


def loop(thread: Thread, status: Status, tree: Tree, burn: int, threshold: int, now: float) -> Iterator[Alert]:
    """`burn` is the tokens of all threads over the last minutes."""
    summary, repeats = thread.streak.longest()
    if status.state not in ("running", "waiting", "held") or not 0 < threshold <= len(repeats):
        return
    # A parent that polls gets on for as long as a thread below it does.
    progress_at = _last_progress_below(thread, tree)
    repeats = [repeat for repeat in repeats if repeat.at > progress_at]
    if len(repeats) < threshold:
        return
    words = f"`{line(summary, 60)}` {len(repeats)} times with no progress"
    words += f", {short(thread.tokens.total - repeats[0].spent)} tokens"
    if burn:
        words += f"; {sum(thread.burn.by_minute(now)) / burn:.0%} of all burn"
    yield Alert("loop", thread.id, words, repeats[0].at)


def _last_progress_below(parent: Thread, tree: Tree) -> float:
    """Returns when a descendant last did something other than repeat itself."""
    latest = 0.0
    pending = list(tree.unsorted_children(parent))
    while pending:
        thread = pending.pop()
        pending += tree.unsorted_children(thread)
        repeats = thread.streak.longest()[1] if thread.in_turn else []
        latest = max(latest, repeats[0].at if len(repeats) > 1 else thread.active_at)
    return latest
