"""Adds to events what only this machine knows: prices, real paths and time zones."""

from collections.abc import Iterator

from msgspec.structs import replace

from tower.core import events as ev
from tower.ingest import places
from tower.ingest.prices import Prices
from tower.ingest.resets import reset_time


def enrich(events: list[ev.Event], prices: Prices) -> Iterator[ev.Event]:
    for event in events:
        if isinstance(event, ev.TokensSpent):
            window = prices.context_window(event.model) if event.model else None
            yield replace(event, cost=prices.cost(event), listed_window=window)
        elif isinstance(event, ev.FileWritten):
            path = places.real(event.path)
            yield replace(event, path=path, shared=places.shared(path))
        elif isinstance(event, ev.FileRead):
            yield replace(event, path=places.real(event.path))
        elif isinstance(event, ev.RequestRetried | ev.TurnEnded) and event.trouble == "quota":
            yield replace(event, resets_at=event.resets_at or reset_time(event.error, event.at))
        else:
            yield event
