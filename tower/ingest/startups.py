"""This module estimates what it costs to start an agent, from the first lines of a runtime's newest logs."""

from tower.core import events as ev
from tower.core.thread import Startup
from tower.ingest.follower import Follower
from tower.ingest.log_set import LogSet
from tower.ingest.prices import Prices
from tower.runtimes.base import Runtime

_MAX_SAMPLES = 5
_MAX_LOGS_READ = 20


def typical(runtime: Runtime, prices: Prices) -> Startup | None:
    """Returns the median first request of the runtime's last few root threads."""
    swarms = LogSet.listed([runtime]).swarms()
    roots = [follower for root, swarm in swarms.items() for follower in swarm if follower.thread == root]
    roots.sort(key=lambda follower: -follower.modified)
    samples = []
    for follower in roots[:_MAX_LOGS_READ]:
        if request := _first_request(follower):
            samples.append(request)
        if len(samples) == _MAX_SAMPLES:
            break
    if not samples:
        return None
    samples.sort(key=lambda spent: spent.tokens.total)
    median = samples[len(samples) // 2]
    return Startup(median.tokens.total, prices.cost(median))


def _first_request(follower: Follower) -> ev.TokensSpent | None:
    for events in follower.poll():
        for event in events:
            if isinstance(event, ev.TokensSpent) and not event.side:
                return event
    return None
