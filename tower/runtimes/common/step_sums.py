"""This module folds a log's requests and tool calls into sums. Only the thread's list of calls is lost by that."""

import time
from bisect import bisect_left
from collections.abc import Sequence
from operator import add

from msgspec.structs import replace

from tower.core import events as ev
from tower.core.burn import BUCKET_S, WINDOW_MINUTES

PRICE_STEPS = (32_000, 100_000, 128_000, 199_999, 200_000, 256_000, 272_000, 512_000, 524_288)
"""These are the prompt sizes, in tokens, above which some listed model costs more."""
DAY_S = 86_400
_UNORDERED_EVENTS = frozenset({ev.FileRead, ev.FileWritten, ev.CheckRan, ev.PlanUsed})
"""These events need not keep their place among the steps, so they do not end a fold."""
_CALL_EVENTS = frozenset({ev.ToolStarted, ev.ToolEnded, ev.ToolsSettled})


def price_class(prompt: int, at: float) -> tuple[int, float]:
    """Requests to one model that agree in this have one price, and can be added up before they are priced."""
    return bisect_left(PRICE_STEPS, prompt), at // DAY_S


def burn_horizon() -> float:
    """Returns the time after which spent tokens still count towards the burn rate."""
    return time.time() - 60 * WINDOW_MINUTES - BUCKET_S


class Fold:
    """A Fold collects one thread's events, and merges each run of ordinary steps into one StepsFolded event."""

    def __init__(self, thread: str) -> None:
        self._thread = thread
        self._events: list[ev.Event] = []
        self._begin()

    def _begin(self) -> None:
        self.calls = 0
        self._at = 0.0
        self.replies: list[float] = []
        self._spent: list[ev.TokensSpent] = []
        self._context: int | None = None
        self._burn: dict[int, int] = {}

    def take(self, event: ev.Event) -> None:
        kind = type(event)
        if kind in _UNORDERED_EVENTS:
            self._events.append(event)
        elif kind in _CALL_EVENTS:
            if kind is ev.ToolEnded:
                self.calls += 1
            self._at = max(self._at, event.at)
        elif kind is ev.RequestEnded:
            self.replies = [*self.replies[-1:], event.at]
            self._at = max(self._at, event.at)
        elif isinstance(event, ev.TokensSpent) and event.prompt == event.tokens.total - event.tokens.output:
            used = event.tokens
            self.add_requests(event.model, [event.at], [event.prompt], used.cache_read, used.cache_write, [used.output])
        else:
            self._close()
            self._events.append(event)

    def add_requests(
        self,
        model: str | None,
        times: list[float],
        prompts: Sequence[int],
        read: int,
        written: int,
        outputs: Sequence[int],
    ) -> None:
        """Adds requests of one price class. `times` covers the last of them, or all if they are recent."""
        tokens = ev.Tokens(sum(prompts) - read - written, read, written, sum(outputs))
        spent = ev.TokensSpent(self._thread, max(times), tokens, model, prompts[0])
        # The first request stays by itself, as the cost of starting.
        before = self._spent[-1] if len(self._spent) > 1 else None
        if (
            before
            and before.model == model
            and price_class(before.prompt, before.at) == price_class(prompts[0], spent.at)
        ):
            self._spent[-1] = replace(before, at=max(before.at, spent.at), tokens=before.tokens + tokens)
        else:
            self._spent.append(spent)
        self._context = prompts[-1] + outputs[-1]
        self._at = max(self._at, spent.at)
        horizon = burn_horizon()
        if spent.at > horizon:
            burn = self._burn
            for at, amount in zip(times, map(add, prompts[-len(times) :], outputs[-len(times) :]), strict=True):
                if at > horizon:
                    index = int(at / BUCKET_S)
                    burn[index] = burn[index] + amount if index in burn else amount

    def flush(self) -> list[ev.Event]:
        self._close()
        events = self._events
        self._events = []
        return events

    def _close(self) -> None:
        if self._at:
            before = self.replies[-2] if len(self.replies) > 1 else None
            spent = tuple(self._spent)
            self._events.append(
                ev.StepsFolded(self._thread, self._at, spent, self._context, self._burn, before, self.calls)
            )
            if self.replies:
                self._events.append(ev.RequestEnded(self._thread, self.replies[-1]))
        self._begin()
