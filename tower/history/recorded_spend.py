"""This module lists what was spent by threads whose logs are gone, as far as their recordings remain."""

from pathlib import Path

from tower.core import ancestry
from tower.core import events as ev
from tower.core.spend import Expense
from tower.ingest.listing import Listing
from tower.store.recordings import open_recordings


async def expenses(path: Path, listing: Listing, since: float, until: float) -> list[Expense]:
    async with open_recordings(path) as recordings:
        streams = [stream for stream in await recordings.streams() if stream.key]
        above = {stream.thread: stream.above for stream in streams if stream.above != stream.thread}
        gone = {stream.thread for stream in streams if stream.thread not in listing.roots and stream.modified >= since}
        roots = {thread: ancestry.find_root(thread, above) for thread in gone}
        chunks = await recordings.chunks(gone | set(roots.values()))
        recorded = [(stream.thread, recordings.unpack(parts)) for stream, parts in chunks.items() if stream.key]
    described = [event for _, events in recorded for event in events if isinstance(event, ev.ThreadDescribed)]
    # The first folder that a thread was in counts.
    folders = {about.thread: about.cwd for about in reversed(described) if about.cwd}
    runtimes = {about.thread: about.runtime for about in described if about.runtime}
    found = []
    for thread, events in recorded:
        if thread in gone:
            folder = folders.get(roots[thread]) or folders.get(thread, "")
            own = (spent for spent in _own_spend(events) if since <= spent.at < until)
            found += [_expense(spent, runtimes.get(thread, ""), folder) for spent in own]
    return found


def _own_spend(events: list[ev.Event]) -> list[ev.TokensSpent]:
    """Leaves out what a fork has only copied from another thread's history."""
    spent: list[ev.TokensSpent] = []
    for event in events:
        if isinstance(event, ev.TokensSpent):
            spent.append(event)
        elif isinstance(event, ev.HistoryInherited) and event.spend_too:
            spent = []
    return spent


def _expense(spent: ev.TokensSpent, runtime: str, folder: str) -> Expense:
    unpriced = spent.tokens.total if spent.cost is None else 0
    return Expense(spent.at, runtime, folder, spent.model or "", spent.tokens, spent.cost or 0.0, unpriced, spent.doubt)
