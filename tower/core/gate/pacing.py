"""Limits that depend on what came before: requests a minute, and throttles that follow the provider."""

from collections import deque

from tower.core import events as ev
from tower.core.gate.active_orders import Obstacle, Rules
from tower.core.gate.adaptive_limit import START, AdaptiveLimit
from tower.core.orders.types import Key, Order
from tower.core.tickets import Ticket

_MINUTE = 61.0
"""With a second to spare, since requests do not all take equally long to reach the provider."""


class Pacing:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self.adaptive_limits: dict[Key, AdaptiveLimit] = {}
        self._sent: dict[Key, deque[float]] = {}
        self._attempts: dict[str, tuple[float, float]] = {}
        """When each thread's last two requests went out."""

    def orders_changed(self, before: list[Order]) -> None:
        """An `auto` that replaces a number starts from that number."""
        fixed = {order.key: order.limit for order in before}
        self.adaptive_limits = {
            order.key: self.adaptive_limits.get(order.key) or AdaptiveLimit(fixed.get(order.key) or START)
            for order in self._rules.orders
            if order.auto
        }
        self._sent = {o.key: self._sent.get(o.key, deque()) for o in self._rules.orders if o.kind == "rate"}

    def limit(self, order: Order) -> int:
        return self.adaptive_limits[order.key].limit if order.auto else order.limit or 1

    def pressed(self, order: Order) -> None:
        if order.auto:
            self.adaptive_limits[order.key].pressed = True

    def in_last_minute(self, order: Order, now: float) -> int:
        sent = self._sent[order.key]
        while sent and now - sent[0] >= _MINUTE:
            sent.popleft()
        return len(sent)

    def obstacle(self, ticket: Ticket, orders: list[Order], now: float) -> Obstacle | None:
        rates = (order for order in orders if order.kind == "rate" and ticket.step == "model")
        full = next((order for order in rates if self.in_last_minute(order, now) >= self.limit(order)), None)
        return Obstacle(full, keeps_floor=True) if full else None

    def sent(self, thread: str, orders: list[Order], now: float) -> None:
        self._attempts[thread] = self._attempts.get(thread, (0.0, 0.0))[1], now
        for order in orders:
            if order.kind == "rate":
                self._sent[order.key].append(now)

    def sent_at(self, event: ev.Event) -> float | None:
        """When the request went out that an event is about. News of one can come after the next was granted."""
        before, last = self._attempts.get(event.thread, (0.0, 0.0))
        return last if 0 < last <= event.at else before if 0 < before <= event.at else None

    def observe(self, event: ev.RequestEnded | ev.RequestRetried | ev.TurnEnded, now: float) -> None:
        if (sent_at := self.sent_at(event)) is None:
            return
        # Claude Code's children retry without logging why. Slowing down is the right answer to most causes.
        unexplained = isinstance(event, ev.RequestRetried) and not event.error
        for order in self._rules.on(event.thread, "throttle") if self.adaptive_limits else ():
            if order.auto and isinstance(event, ev.RequestEnded):
                self.adaptive_limits[order.key].succeeded()
            elif (
                order.auto and not isinstance(event, ev.RequestEnded) and (unexplained or event.trouble == "rate_limit")
            ):
                self.adaptive_limits[order.key].rejected(sent_at, now)
        if unexplained:
            self.sent(event.thread, self._rules.on(event.thread, "rate"), event.at)
