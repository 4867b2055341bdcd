"""This module replaces the many events of a log by a few with sums. Only the thread's list of calls is lost by that."""

import time
from collections.abc import Iterable
from itertools import groupby

from msgspec import msgpack
from msgspec.structs import replace

from tower.core import events as ev
from tower.core.burn import BUCKET_S, WINDOW_MINUTES
from tower.core.text import harmless
from tower.ingest import real_paths
from tower.ingest.enrich import enrich, priced
from tower.ingest.prices import Prices, Quote
from tower.ingest.spend import Request

_FILE_EVENTS = frozenset({ev.FileRead, ev.FileWritten})
_STEP_EVENTS = frozenset(
    {ev.ToolStarted, ev.ToolEnded, ev.ToolsSettled, ev.RequestStarted, ev.RequestEnded, ev.StepsFolded}
)


class Condenser:
    """A Condenser takes the events of one log in order, prices them, and sums up each run of ordinary steps.

    The events of other threads than the log's own, such as a plan's tasks, are kept as they are.
    """

    def __init__(self, thread: str, prices: Prices, requests: list[Request], is_resumed: bool) -> None:
        self.requests = requests
        """Each request is added to this list."""
        self._thread = thread
        self._prices = prices
        self._keeps_steps = is_resumed
        """A step may be what answers a question or ends a retry, so the steps after one are kept until a reply ends."""
        self._kept_calls: set[str] = set()
        self._events: list[ev.Event] = []
        self._accesses: list[ev.FileRead | ev.FileWritten] = []
        self._check: ev.Event | None = None
        self._begin_run()

    def _begin_run(self) -> None:
        self._spent: list[ev.TokensSpent] = []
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
            elif kind in _FILE_EVENTS:
                self._accesses.append(event)  # type: ignore[arg-type]
            elif kind is ev.CheckRan:
                self._check = event
            elif kind in _STEP_EVENTS and not self._keeps_steps:
                self._add_step(event)
            elif kind is ev.PlanUsed:
                self._keep(event)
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
        (event,) = enrich([event], self._prices)
        self._events.append(event)
        if isinstance(event, ev.TokensSpent):
            self.requests += _requests([event], [(event.cost, event.doubt)])

    def _keep_own(self, event: ev.Event) -> None:
        match event:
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
                self._accesses = []
                self._check = None
                if event.spend_too:
                    self.requests[:] = [request for request in self.requests if request[0] != self._thread]
        self._keep(event)

    def _end_run(self) -> None:
        spent = self._spent
        if not (spent or self._at):
            return
        quotes = list(map(self._prices.quote, spent))
        requests = _requests(spent, quotes)
        self.requests += requests
        at = max(self._at, max([request[2] for request in requests], default=0.0))
        before_last = self._replies[-2] if len(self._replies) > 1 else None
        sums = tuple(self._sums(spent, requests, quotes))
        self._events.append(ev.StepsFolded(self._thread, at, sums, _burn(requests, at), before_last, self._calls))
        if self._replies:
            self._events.append(ev.RequestEnded(self._thread, self._replies[-1]))
        if self._open_request:
            self._events.append(self._open_request)
        self._begin_run()

    def _sums(self, spent: list[ev.TokensSpent], requests: list[Request], quotes: list[Quote]) -> list[ev.TokensSpent]:
        """Keeps the first request, which is the cost of starting, and the last, which gives the size of the context.

        Those between them are summed. A sum is marked as a side call, since it says nothing about the conversation.
        """
        own = [place for place, each in enumerate(spent) if not each.side]
        singles = sorted({*own[:1], *own[-1:]})
        sums = [priced(spent[place], self._prices) for place in singles]
        rest = [request + quotes[place] for place, request in enumerate(requests) if place not in singles]
        for (is_unpriced, doubt), run in groupby(rest, lambda request: (request[8] is None, request[9])):
            _, _, times, uncached, read, written, output, _, costs, _ = zip(*run, strict=True)
            tokens = ev.Tokens(sum(uncached), sum(read), sum(written), sum(output))
            cost = None if is_unpriced else sum(costs)
            sums.append(ev.TokensSpent(self._thread, max(times), tokens, side=True, cost=cost, doubt=doubt))
        return sums

    def flush(self) -> list[ev.Event]:
        """Returns the condensed events of all that was added since the last flush. A LogRead stays the last."""
        self._end_run()
        events = _without_old_texts(self._events, self._thread)
        report = [events.pop()] if events and type(events[-1]) is ev.LogRead else []
        if self._check:
            events.append(self._check)
        if self._accesses:
            events.append(_files_used(self._accesses))
        self._events = []
        self._accesses = []
        self._check = None
        return events + report


def _requests(spent: list[ev.TokensSpent], quotes: Iterable[Quote]) -> list[Request]:
    """Spend counts the tokens of a request whose cost is only an estimate as unpriced."""
    return [
        (
            each.thread,
            each.model,
            each.at,
            (used := each.tokens).input,
            used.cache_read,
            used.cache_write,
            used.output,
            None if doubt else cost,
        )
        for each, (cost, doubt) in zip(spent, quotes, strict=True)
    ]


def _burn(requests: list[Request], last_at: float) -> dict[int, int]:
    """Returns the tokens that still count towards the burn rate, by slice of time."""
    horizon = time.time() - 60 * WINDOW_MINUTES - BUCKET_S
    burn: dict[int, int] = {}
    for _, _, at, uncached, read, written, output, _ in requests if last_at > horizon else ():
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


def _files_used(accesses: list[ev.FileRead | ev.FileWritten]) -> ev.FilesUsed:
    reads: dict[str, list[float]] = {}
    writes: dict[str, list[ev.FileWritten]] = {}
    for access in accesses:
        path = real_paths.cached_real(access.path)
        if isinstance(access, ev.FileRead):
            reads.setdefault(path, []).append(access.at)
        else:
            # The thread and the path are stored once, beside the writes.
            writes.setdefault(path, []).append(replace(access, thread="", path=""))
    written = []
    for path, of_path in writes.items():
        times = [write.at for write in of_path]
        inferred = all(write.inferred for write in of_path)
        shared = real_paths.shared(path)
        packed = msgpack.encode(of_path)
        written.append(
            ev.PackedWrites(path, None if shared == path else shared, min(times), max(times), inferred, packed)
        )
    return ev.FilesUsed(accesses[0].thread, max([access.at for access in accesses]), reads, tuple(written))
