"""Finds a swarm before its threads have been read, from logs that each name some ancestor."""

from collections.abc import Mapping


def top(thread: str, above: Mapping[str, str]) -> str:
    seen = {thread}
    while (ancestor := above.get(thread)) and ancestor not in seen:
        seen.add(thread := ancestor)
    return thread
