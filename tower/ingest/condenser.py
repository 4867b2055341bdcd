"""This module replaces the many events of a log by a few with sums. Only the thread's list of calls is lost by that."""

import time
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Any

from msgspec import msgpack
from msgspec.structs import astuple, replace

from tower.core import events as ev
from tower.core.burn import BUCKET_S, WINDOW_MINUTES
from tower.core.text import harmless
from tower.ingest import real_paths
from tower.ingest.enrich import enriched, priced
from tower.ingest.prices import Prices
from tower.ingest.spend import RequestColumns
from tower.runtimes.common.request_run import RequestRun

_SHORTEST_SUMMED_RUN = 3
_PATH = attrgetter("path")
_TIME = attrgetter("at")
_PATH_AND_TIME = attrgetter("path", "at")
_STEP_EVENTS = frozenset(
    {ev.ToolStarted, ev.ToolEnded, ev.ToolsSettled, ev.RequestStarted, ev.RequestEnded, ev.StepsFolded}
)


class Condenser:
    """A Condenser takes the events of one log in order, prices them, and sums up each run of ordinary steps.

    The events of other threads than the log's own, such as a plan's tasks, are kept as they are.
    """

    def __init__(
        self, thread: str, prices: Prices, requests: list[RequestColumns], is_resumed: bool, is_brief: bool
    ) -> None:
        self.requests = requests
        """Each request is added to this list."""
        self.has_turn_ended = False
        """This says that a turn has ended, and that no other has begun since."""
        self._thread = thread
        self._prices = prices
        self._is_brief = is_brief
        self._keeps_steps = is_resumed
        """A step may be what answers a question or ends a retry, so the steps after one are kept until a reply ends."""
        self._in_turn = False
        self._described: ev.Event | None = None
        self._kept_calls: set[str] = set()
        self._events: list[ev.Event] = []
        self._reads: list[ev.FileRead] = []
        self._writes: list[ev.FileWritten] = []
        self._check: ev.Event | None = None
        self._begin_run()

    def _begin_run(self) -> None:
        self._spent: list[ev.TokensSpent] = []
        self._summed: list[RequestColumns] = []
        self._replies: list[float] = []
        self._open_request: ev.Event | None = None
        self._calls = 0
        self._at = 0.0

    def add(self, events: Iterable[ev.Event]) -> None:
        own = self._thread
        for event in events:
            kind = type(event)
            if event.thread != own:
                self._keep(event)
            elif type(event) is ev.TokensSpent:
                self._spent.append(event)
            elif type(event) is ev.FileRead:
                self._reads.append(event)
            elif type(event) is ev.FileWritten:
                self._writes.append(event)
            elif type(event) is RequestRun:
                self._add_run(event)
            elif kind is ev.CheckRan:
                self._check = event
            elif kind in _STEP_EVENTS and not self._keeps_steps:
                self._add_step(event)
            elif kind is ev.PlanUsed:
                self._keep(event)
            elif kind is ev.TurnStarted and self._in_turn:
                # OpenCode repeats this and the model's name at each reply.
                self._add_step(event)
            elif type(event) is ev.ThreadDescribed and not event.task and replace(event, at=0) == self._described:
                continue
            else:
                self._end_run()
                self._keep_own(event)

    def _add_step(self, event: ev.Event) -> None:
        if event.at > self._at:
            self._at = event.at
        kind = type(event)
        if type(event) is ev.ToolEnded:
            if event.call in self._kept_calls:
                self._keep(event)
            else:
                self._calls += 1
        elif kind is ev.RequestEnded:
            self._replies.append(event.at)
            self._open_request = None
        elif kind is ev.RequestStarted:
            self._open_request = event
        elif isinstance(event, ev.StepsFolded):
            self._calls += event.calls

    def _keep(self, event: ev.Event) -> None:
        event = enriched(event, self._prices)
        self._events.append(event)
        if isinstance(event, ev.TokensSpent):
            self.requests.append(_columns_of(event))

    def _keep_own(self, event: ev.Event) -> None:
        match event:
            case ev.TurnStarted() | ev.TurnEnded():
                self._in_turn = isinstance(event, ev.TurnStarted)
                self.has_turn_ended = not self._in_turn
            case ev.ThreadDescribed():
                self._described = replace(event, at=0)
            case ev.QuestionAsked() | ev.RequestRetried():
                self._keeps_steps = True
            case ev.RequestEnded():
                self._keeps_steps = False
            case ev.ToolStarted():
                self._kept_calls.add(event.call)
            case ev.ToolEnded() if event.call not in self._kept_calls:
                # A thread counts the end of a call only if it has seen the start.
                self._add_step(event)
            case ev.LogRead():
                # A file's name need not be valid text.
                event = replace(event, path=harmless(event.path))
            case ev.HistoryInherited():
                self._in_turn = False
                self._reads, self._writes = [], []
                self._check = None
                if event.spend_too:
                    self.requests[:] = [request for request in self.requests if request.thread != self._thread]
        self._keep(event)

    def _add_run(self, run: RequestRun) -> None:
        """Sums the requests at once, apart from those that `_end_run` may keep as the first and the last."""
        count = len(run.times)
        price = self._prices.price_of(run) if count > _SHORTEST_SUMMED_RUN else None
        if price is None:
            self._spent += map(run.single, range(count))
            return
        is_first = all(each.side for each in self._spent)
        if is_first:
            self._spent.append(run.single(0))
        self._spent.append(run.single(-1))
        columns = RequestColumns(
            run.thread, run.like.model, run.times, run.input, run.cache_read, run.cache_write, run.output,
            price=price, long_cache_write=run.long_cache_write,
        )  # fmt: skip
        self._summed.append(columns[1:-1] if is_first else columns[:-1])

    def _end_run(self) -> None:
        """Keeps the first request, which is the cost of starting, and the last, which gives the size of the context.

        Those between them are summed. A sum is marked as a side call, since it says nothing about the conversation.
        """
        if not (self._spent or self._at):
            return
        own = [place for place, each in enumerate(self._spent) if not each.side]
        singles = [
            priced(self._spent.pop(place), self._prices) for place in sorted({*own[:1], *own[-1:]}, reverse=True)
        ]
        spent = singles[::-1]
        requests = list(map(_columns_of, spent))
        for columns in [*self._summed, *self._grouped(self._spent)]:
            requests.append(columns)
            tokens, cost = columns.sums()
            at = max(columns.times)
            spent.append(ev.TokensSpent(self._thread, at, tokens, side=True, cost=cost, doubt=columns.doubt))
        self.requests += requests
        at = max([self._at, *map(_TIME, spent)])
        before_last = self._replies[-2] if len(self._replies) > 1 else None
        self._events.append(
            ev.StepsFolded(self._thread, at, tuple(spent), _burn(requests, at), before_last, self._calls)
        )
        if self._replies:
            self._events.append(ev.RequestEnded(self._thread, self._replies[-1]))
        if self._open_request:
            self._events.append(self._open_request)
        self._begin_run()

    def _grouped(self, spent: list[ev.TokensSpent]) -> Iterator[RequestColumns]:
        """Prices single requests. Yields those that can be summed together."""
        groups: dict[tuple[str | None, bool, str], list[tuple[Any, ...]]] = {}
        for each in spent:
            cost, doubt = self._prices.quote(each)
            groups.setdefault((each.model, cost is None, doubt), []).append((each.at, *astuple(each.tokens), cost))
        for (model, is_unpriced, doubt), rows in groups.items():
            times, uncached, read, written, output, costs = zip(*rows, strict=True)
            known = None if is_unpriced else costs
            yield RequestColumns(self._thread, model, times, uncached, read, written, output, known, doubt)

    def flush(self) -> list[ev.Event]:
        """Returns the condensed events of all that was added since the last flush. A LogRead stays the last."""
        self._end_run()
        events = _without_old_texts(self._events, self._thread)
        report = [events.pop()] if events and type(events[-1]) is ev.LogRead else []
        if self._check:
            events.append(self._check)
        if self._reads or self._writes:
            events.append(_files_used(self._reads, self._writes, self._is_brief))
        self._events = []
        self._reads, self._writes = [], []
        self._check = None
        return events + report


def _columns_of(spent: ev.TokensSpent) -> RequestColumns:
    tokens = spent.tokens
    costs = None if spent.cost is None else [spent.cost]
    return RequestColumns(
        spent.thread, spent.model, [spent.at], [tokens.input], [tokens.cache_read], [tokens.cache_write],
        [tokens.output], costs, spent.doubt,
    )  # fmt: skip


def _burn(requests: list[RequestColumns], last_at: float) -> dict[int, int]:
    """Returns the tokens that still count towards the burn rate, by slice of time."""
    horizon = time.time() - 60 * WINDOW_MINUTES - BUCKET_S
    burn: dict[int, int] = {}
    for each in requests if last_at > horizon else ():
        rows = zip(each.times, each.input, each.cache_read, each.cache_write, each.output, strict=True)
        for at, uncached, read, written, output in rows:
            if at > horizon:
                bucket = int(at // BUCKET_S)
                burn[bucket] = burn.get(bucket, 0) + uncached + read + written + output
    return burn


def _without_old_texts(events: list[ev.Event], thread: str) -> list[ev.Event]:
    """A thread shows only its first prompt, its last prompt and its last answer."""
    prompts: list[int] = []
    ends: list[int] = []
    for place, event in enumerate(events):
        if event.thread != thread:
            continue
        if type(event) is ev.ThreadDescribed and event.task:
            prompts.append(place)
        elif type(event) is ev.TurnEnded:
            ends.append(place)
        elif type(event) is ev.HistoryInherited:
            for inherited in prompts:
                events[inherited] = replace(events[inherited], task=None)
            prompts = []
    for place in prompts[1:-1]:
        events[place] = replace(events[place], task=None)
    for place in ends[:-1]:
        events[place] = replace(events[place], answer="")
    return events


def _files_used(reads: list[ev.FileRead], writes: list[ev.FileWritten], is_brief: bool) -> ev.FilesUsed:
    accesses: list[ev.FileRead | ev.FileWritten] = [*reads, *writes]
    if moved := real_paths.resolve_all(set(map(_PATH, accesses))):
        reads = [replace(read, path=moved.get(read.path, read.path)) for read in reads]
        writes = [replace(write, path=moved.get(write.path, write.path)) for write in writes]
    written: dict[str, ev.WrittenFile] = {}
    for write in writes:
        if file := written.get(write.path):
            file.first_at = min(file.first_at, write.at)
            file.last_at = max(file.last_at, write.at)
            file.inferred = file.inferred and write.inferred
        else:
            shared = real_paths.shared(write.path)
            own = None if shared == write.path else shared
            written[write.path] = ev.WrittenFile(write.path, own, write.at, write.at, write.inferred)
    packed_reads = msgpack.encode(list(map(_PATH_AND_TIME, reads))) if reads and not is_brief else b""
    packed_writes = msgpack.encode(writes) if writes and not is_brief else b""
    return ev.FilesUsed(
        accesses[0].thread, max(map(_TIME, accesses)), tuple(written.values()), packed_reads, packed_writes, is_brief
    )
