"""This module adds to events what only this machine knows: prices, real paths and time zones."""

from msgspec.structs import replace

from tower.core import events as ev
from tower.ingest import real_paths
from tower.ingest.prices import Prices
from tower.ingest.resets import reset_time

_ENRICHED_TYPES = frozenset({ev.TokensSpent, ev.FileWritten, ev.FileRead, ev.RequestRetried, ev.TurnEnded})


def enrich(events: list[ev.Event], prices: Prices) -> list[ev.Event]:
    """Returns the events with their costs, their files' real paths, and the times at which spent quotas reset."""
    return [enriched(event, prices) if type(event) in _ENRICHED_TYPES else event for event in events]


def enriched(event: ev.Event, prices: Prices) -> ev.Event:
    if type(event) not in _ENRICHED_TYPES:
        return event
    if isinstance(event, ev.TokensSpent):
        return priced(event, prices)
    if isinstance(event, ev.FileWritten):
        path = real_paths.real(event.path)
        return replace(event, path=path, shared=real_paths.shared(path))
    if isinstance(event, ev.FileRead):
        return replace(event, path=real_paths.real(event.path))
    if isinstance(event, ev.RequestRetried | ev.TurnEnded) and event.trouble == "quota":
        return replace(event, resets_at=event.resets_at or reset_time(event.error, event.at))
    return event


def priced(spent: ev.TokensSpent, prices: Prices) -> ev.TokensSpent:
    cost, doubt = prices.quote(spent)
    return replace(spent, cost=cost, doubt=doubt, listed_window=prices.context_window(spent))
