"""Two limits depend on what came before: requests a minute, and throttles that follow the provider."""

from collections import deque
from collections.abc import Iterable, Mapping
from math import inf

from tower.core import events as ev
from tower.core.gate.active_orders import ActiveOrders
from tower.core.gate.adaptive_limit import INITIAL_LIMIT, AdaptiveLimit
from tower.core.gate.clock import SteadyClock
from tower.core.orders.types import RATE_WINDOW_S, Key, Order, Rate, Throttle, of_kind
from tower.core.sharing import AdaptiveState


class Pacing:
    """Pacing is the history of recent requests, and the current limit of each order that depends on it."""

    def __init__(self, orders: ActiveOrders, clock: SteadyClock) -> None:
        self._orders = orders
        self._clock = clock
        self._adaptive: dict[Key, AdaptiveLimit] = {}
        self._sent: dict[Key, deque[float]] = {}
        self._last_two_requests: dict[str, tuple[float, float]] = {}

    def orders_changed(self, before: list[Order]) -> None:
        """An `auto` that replaces a number starts from that number."""
        numbers = {order.key: order.fixed_limit for order in before}
        self._adaptive = {
            order.key: self._adaptive.get(order.key) or AdaptiveLimit(numbers.get(order.key) or INITIAL_LIMIT)
            for order in self._orders.standing
            if order.is_adaptive
        }
        self._sent = {rate.key: self._sent.get(rate.key, deque()) for rate in of_kind(self._orders.standing, Rate)}

    def limit(self, order: Order) -> int:
        return self._adaptive[order.key].limit if order.is_adaptive else order.fixed_limit or 1

    def learned(self, order: Throttle) -> AdaptiveState:
        return self._adaptive[order.key].learned()

    def take_over(self, states: Mapping[Key, AdaptiveState]) -> None:
        for key in states.keys() & self._adaptive.keys():
            self._adaptive[key].take_over(states[key], self._clock.now)

    def last_move(self, order: Order) -> str:
        return self._adaptive[order.key].why if order.is_adaptive else ""

    def note_demand(self, order: Order) -> None:
        if order.is_adaptive:
            self._adaptive[order.key].note_demand()

    def sent_in_last_minute(self, rate: Rate) -> int:
        sent = self._sent[rate.key]
        while sent and self._clock.now - sent[0] >= RATE_WINDOW_S:
            sent.popleft()
        return len(sent)

    def note_request(self, name: str, rates: list[Rate], at: float) -> None:
        _, previous = self._last_two_requests.get(name, (inf, inf))
        self._last_two_requests[name] = previous, at
        for rate in rates:
            self._sent[rate.key].append(at)

    def sent_at(self, event: ev.Event) -> float | None:
        """Returns when the request went out that an event is about. The event can come after the next grant."""
        if event.thread not in self._last_two_requests:
            return None
        at = self._clock.from_wall(event.at)
        return next((sent for sent in reversed(self._last_two_requests[event.thread]) if sent <= at), None)

    def observe(self, event: ev.RequestEnded | ev.RequestRetried | ev.TurnEnded, sent_at: float) -> None:
        # Claude Code's children retry without logging why. To slow down is the right answer to most causes.
        is_unexplained_retry = isinstance(event, ev.RequestRetried) and not event.error
        for limit in self._adaptive_limits_on(event.thread):
            if isinstance(event, ev.RequestEnded):
                limit.succeeded()
            elif is_unexplained_retry or event.trouble == "rate_limit":
                limit.rejected(sent_at, self._clock.now)
        # Such a retry passes no hook, so this is the only chance to count it.
        if is_unexplained_retry:
            rates = self._orders.of_kind_on(event.thread, Rate)
            self.note_request(event.thread, rates, self._clock.from_wall(event.at))

    def _adaptive_limits_on(self, name: str) -> list[AdaptiveLimit]:
        if not self._adaptive:
            return []
        return [self._adaptive[order.key] for order in self._orders.of_kind_on(name, Throttle) if order.auto]

    def forget(self, names: Iterable[str]) -> None:
        for name in names:
            self._last_two_requests.pop(name, None)
