"""This module adds up what the indexed logs spent, by thread, model and time."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, groupby
from math import inf
from typing import Any, NamedTuple

from msgspec import Struct, msgpack

from tower.config import Price
from tower.core.events import Tokens
from tower.core.recent_spend import PERIOD_S
from tower.ingest.index import Header, Index
from tower.ingest.listing import Listing
from tower.ingest.packing import decompress


def cost_of(tokens: Tokens, long_cache_write: int, price: Price) -> float:
    """Returns dollars. `long_cache_write` is the part of the cache writes that is kept for an hour."""
    uncached, cache_read, cache_write, output, long_write = price
    micro_usd = (
        tokens.input * uncached
        + tokens.cache_read * cache_read
        + (tokens.cache_write - long_cache_write) * cache_write
        + tokens.output * output
        + long_cache_write * long_write
    )
    return micro_usd / 1e6


class RequestColumns(Struct, array_like=True, gc=False):
    """RequestColumns are the times, the counts and the costs of some requests of one thread to one model."""

    thread: str
    model: str | None
    times: Sequence[float]
    input: Sequence[int]
    cache_read: Sequence[int]
    cache_write: Sequence[int]
    output: Sequence[int]
    costs: Sequence[float] | None = None
    doubt: str = ""
    price: Price | None = None
    """Requests that all have one price keep that and their long cache writes, in the place of their costs."""
    long_cache_write: Sequence[int] = ()

    def tokens(self) -> Tokens:
        return Tokens(sum(self.input), sum(self.cache_read), sum(self.cache_write), sum(self.output))

    def sums(self) -> tuple[Tokens, float | None]:
        """Returns the tokens and the cost of all the requests. The cost is None if they have no price."""
        tokens = self.tokens()
        if self.price:
            return tokens, cost_of(tokens, sum(self.long_cache_write), self.price)
        return tokens, None if self.costs is None else sum(self.costs)

    def __getitem__(self, part: slice) -> "RequestColumns":
        costs = self.costs and self.costs[part]
        return RequestColumns(
            self.thread, self.model, self.times[part], self.input[part], self.cache_read[part], self.cache_write[part],
            self.output[part], costs, self.doubt, self.price, self.long_cache_write[part],
        )  # fmt: skip

    def within(self, since: float, until: float) -> "RequestColumns":
        wanted = [since <= at < until for at in self.times]
        columns = self.times, self.input, self.cache_read, self.cache_write, self.output, self.long_cache_write
        kept: list[list[Any]] = [list(compress(column, wanted)) for column in columns]
        times, uncached, read, written, output, long_written = kept
        costs = self.costs and list(compress(self.costs, wanted))
        return RequestColumns(
            self.thread, self.model, times, uncached, read, written, output, costs, self.doubt, self.price, long_written
        )


class PeriodSpend(NamedTuple):
    """A PeriodSpend is the sum of one thread's requests to one model within one quarter of an hour."""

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
    doubt: str = ""
    """This says why the cost is only an estimate."""


class PeriodSum(Struct, array_like=True, gc=False):
    """A PeriodSum is a PeriodSpend as a log's header holds it."""

    thread: str
    model: str | None
    first_at: float
    last_at: float
    tokens: Tokens
    cost: float
    unpriced: int
    doubt: str = ""


_REQUESTS_DECODER = msgpack.Decoder(list[RequestColumns])
_SUMS_DECODER = msgpack.Decoder(list[PeriodSum])


def models_of(header: Header) -> set[str]:
    return {each.model for each in _SUMS_DECODER.decode(header.spend) if each.model}


def unpack_requests(data: bytes) -> list[RequestColumns]:
    return _REQUESTS_DECODER.decode(decompress(data))


def by_period(requests: Iterable[RequestColumns]) -> list[PeriodSum]:
    """Adds up the requests of each thread to each model in each quarter of an hour."""
    sums: dict[tuple[str, str | None, float], PeriodSum] = {}
    for columns in requests:
        for period, part, first_at, last_at in _split_by_period(columns):
            tokens, cost = part.sums()
            unpriced = tokens.total if cost is None else 0
            key = part.thread, part.model, period
            if total := sums.get(key):
                total.first_at = min(total.first_at, first_at)
                total.last_at = max(total.last_at, last_at)
                total.tokens += tokens
                total.cost += cost or 0.0
                total.unpriced += unpriced
                total.doubt = total.doubt or part.doubt
            else:
                sums[key] = PeriodSum(
                    part.thread, part.model, first_at, last_at, tokens, cost or 0.0, unpriced, part.doubt
                )
    return list(sums.values())


def _split_by_period(columns: RequestColumns) -> Iterator[tuple[float, RequestColumns, float, float]]:
    """Yields each quarter of an hour with its requests, and the times of the first and the last of those."""
    if not columns.times:
        return
    first_at, last_at = min(columns.times), max(columns.times)
    if first_at // PERIOD_S == last_at // PERIOD_S:
        yield first_at // PERIOD_S, columns, first_at, last_at
        return
    start = 0
    for period, run in groupby([at // PERIOD_S for at in columns.times]):
        part = columns[start : start + len(list(run))]
        start += len(part.times)
        yield period, part, min(part.times), max(part.times)


def spenders(header: Header) -> set[str]:
    """Returns the threads whose requests a log holds."""
    return {each.thread for each in _SUMS_DECODER.decode(header.spend)}


def between(index: Index, listing: Listing, since: float = -inf, until: float = inf) -> list[PeriodSpend]:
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
                sums = by_period(columns.within(since, until) for columns in requests)
            for each in sums:
                found.append(
                    PeriodSpend(
                        each.thread,
                        header.runtime,
                        folder,
                        each.model,
                        each.first_at,
                        each.tokens,
                        each.cost,
                        each.unpriced,
                        each.doubt,
                    )
                )
    return found
