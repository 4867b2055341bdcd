"""This module adds up what the indexed logs spent, by thread, model and time."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from math import inf
from typing import NamedTuple

from msgspec import Struct, msgpack

from tower.core.events import Tokens
from tower.ingest.index import Index
from tower.ingest.listing import Listing

_PERIOD_S = 900
"""Every time zone's midnight falls on a quarter of an hour."""

Request = tuple[str, str | None, float, int, int, int, int, float | None]
"""A Request is a thread, a model, a time, the four counts of Tokens and a cost. A plain tuple is fastest to make."""
_REQUESTS_DECODER = msgpack.Decoder(list[Request])


class Spend(NamedTuple):
    """A Spend is the sum of one thread's requests to one model within one quarter of an hour."""

    thread: str
    runtime: str
    folder: str
    """This is the working folder of the swarm's root."""
    model: str | None
    at: float
    tokens: Tokens
    cost: float
    """This is the cost of the tokens that have a price."""
    unpriced: int


class PeriodSum(Struct, array_like=True, gc=False):
    """A PeriodSum is a Spend as a log's header holds it."""

    thread: str
    model: str | None
    first_at: float
    last_at: float
    tokens: Tokens
    cost: float
    unpriced: int


_SUMS_DECODER = msgpack.Decoder(list[PeriodSum])


def unpack_requests(data: bytes) -> list[Request]:
    from tower.ingest.packing import decompress

    return _REQUESTS_DECODER.decode(decompress(data))


def by_period(requests: Iterable[Request]) -> Iterator[PeriodSum]:
    """Adds up each run of requests that agree in thread, model, quarter of an hour and whether they have a price."""
    runs = groupby(requests, lambda request: (request[0], request[1], request[2] // _PERIOD_S, request[7] is None))
    for (thread, model, _, is_unpriced), run in runs:
        _, _, times, uncached, read, written, output, costs = zip(*run, strict=True)
        tokens = Tokens(sum(uncached), sum(read), sum(written), sum(output))
        cost, unpriced = (0.0, tokens.total) if is_unpriced else (sum(costs), 0)
        yield PeriodSum(thread, model, min(times), max(times), tokens, cost, unpriced)


def between(index: Index, listing: Listing, since: float = -inf, until: float = inf) -> list[Spend]:
    """Returns the spend of the requests with `since <= time < until`. The listing must be up to date from `since`."""
    found = []
    for root, logs in listing.swarms.items():
        headers = [log.header for log in logs if log.header.read_stamp]
        folders = [header.folder for header in headers if header.thread == root] + [each.folder for each in headers]
        folder = next(filter(None, folders), "")
        for header in headers:
            sums = [
                each for each in _SUMS_DECODER.decode(header.spend) if since <= each.last_at and each.first_at < until
            ]
            if any(each.first_at < since or until <= each.last_at for each in sums):
                requests = unpack_requests(index.part(header, "requests"))
                sums = list(by_period(request for request in requests if since <= request[2] < until))
            for each in sums:
                found.append(
                    Spend(
                        each.thread,
                        header.runtime,
                        folder,
                        each.model,
                        each.first_at,
                        each.tokens,
                        each.cost,
                        each.unpriced,
                    )
                )
    return found
