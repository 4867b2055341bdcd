"""This module finds the root of a swarm before its threads have been read, from logs that each name some ancestor."""

from collections.abc import Mapping


def find_root(thread: str, above: Mapping[str, str]) -> str:
    """Follows `above`, which gives some ancestor of each thread, as far as it leads. A cycle ends the walk."""
    seen = {thread}
    while (ancestor := above.get(thread)) and ancestor not in seen:
        seen.add(ancestor)
        thread = ancestor
    return thread
