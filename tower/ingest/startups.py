"""What a runtime's agents have lately taken to start, read from the head of its newest logs."""

from collections.abc import Iterator
from itertools import islice

from tower.core import events as ev
from tower.core.thread import Startup
from tower.ingest.follower import Follower
from tower.ingest.log_set import LogSet
from tower.ingest.prices import Prices
from tower.runtimes.base import Runtime

_SAMPLES, _TRIES = 5, 20


def typical(runtime: Runtime, prices: Prices) -> Startup | None:
    """The median first request of its last few root threads."""
    feed = LogSet.listed([runtime])
    roots = [follower for root, swarm in feed.swarms().items() for follower in swarm if follower.thread == root]
    newest = sorted(roots, key=lambda follower: -follower.modified)[:_TRIES]
    firsts = (first for follower in newest for first in islice(_requests(follower), 1))
    found = sorted(islice(firsts, _SAMPLES), key=lambda spent: spent.tokens.total)
    middle = found[len(found) // 2] if found else None
    return Startup(middle.tokens.total, prices.cost(middle)) if middle else None


def _requests(follower: Follower) -> Iterator[ev.TokensSpent]:
    return (
        event for events in follower.poll() for event in events if isinstance(event, ev.TokensSpent) and not event.side
    )
