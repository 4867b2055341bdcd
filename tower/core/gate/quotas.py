"""A provider's work is held while its quota is spent. To go slower would not help, and to go on would fail."""

from collections.abc import Mapping
from math import inf

from msgspec import Struct

from tower.core import events as ev
from tower.core.gate.active_orders import ActiveOrders
from tower.core.gate.clock import SteadyClock
from tower.core.gate.subscriptions import Subscriptions
from tower.core.gate.waits import Candidate, Obstacle, Wait, wait_while
from tower.core.gate_status import QUOTA_PROBE_INTERVAL_S, SPENT_QUOTA_PREFIX, Outage, subscription_resets_at
from tower.core.orders.scope import Scope
from tower.core.orders.types import QuotaHold, of_kind
from tower.core.sharing import ProviderHold
from tower.core.text import age
from tower.core.thread import Thread

_LONGEST_REQUEST_S = 120.0
_RESET_TOLERANCE_S = 120.0


class _Provider(Struct):
    """A _Provider is what is known about the quota of one provider. Its times are on the gate's clock."""

    outage: Outage | None = None
    failed_at: float = -inf
    tried_at: float = -inf
    worked_at: float = -inf
    """The latest request that is known to have succeeded went out at this time."""
    resumed_at: float = -inf
    is_at_limit: bool = False
    """The outage comes from the user's limit, and not from a refusal."""
    limit_waived_until: float = -inf
    """The operator has let work go on past that limit, in the window that is reset at this time on the wall clock."""


class Quotas:
    """Quotas are the providers' outages. Logs are read in any order, so only the times in them are compared."""

    def __init__(self, orders: ActiveOrders, clock: SteadyClock) -> None:
        self._orders = orders
        self._clock = clock
        self._providers: dict[str, _Provider] = {}
        self._limits: dict[str, int] = {}
        self.subscriptions = Subscriptions(clock)

    def orders_changed(self) -> None:
        before = self._limits
        given = of_kind(self._orders.standing, QuotaHold)
        self._limits = {order.scope.name.casefold(): order.limit for order in given if order.limit}
        for name, provider in self._providers.items():
            if self._limits.get(name) != before.get(name):
                provider.limit_waived_until = -inf
                self._check_limit(name)

    def _check_limit(self, name: str) -> None:
        provider = self._providers[name]
        limit = self._limits.get(name)
        reached = self.subscriptions.reached(name, limit) if limit else None
        if reached is None or reached[1] <= provider.limit_waived_until:
            if provider.is_at_limit:
                provider.outage = None
                provider.is_at_limit = False
        elif self._outage_of(name) is None:
            window, resets_at = reached
            period = f" for {age(60 * window.minutes)}" if window.minutes else ""
            words = f"{window.percent:.0f}% of its quota{period} is used, and your limit is {limit}%"
            self._begin_outage(name, self.subscriptions.latest[name].thread, words, resets_at, self._clock.wall_now)
            provider.is_at_limit = True

    def _begin_outage(self, name: str, thread: str, error: str, resets_at: float | None, at: float) -> None:
        provider = self._providers[name]
        order = QuotaHold(Scope("provider", name), f"provider:{name}", at, source="tower")
        provider.outage = Outage(order, thread, error, resets_at)
        provider.failed_at = provider.tried_at = self._clock.from_wall(at)
        provider.is_at_limit = False

    def forecasts(self) -> dict[str, float]:
        """Returns when each subscription will be used up, or reach the user's limit, if that is before its reset."""
        moments = {
            name: self.subscriptions.runs_out_at(name, self._limits.get(name, 100))
            for name in self.subscriptions.latest
        }
        return {name: moment for name, moment in moments.items() if moment}

    def holds(self) -> dict[str, ProviderHold]:
        return {outage.order.scope.name: ProviderHold(outage.resets_at) for outage in self.outages()}

    def take_over(self, holds: Mapping[str, ProviderHold | None]) -> None:
        """Begins or ends the holds that another host has begun or ended."""
        for name, hold in holds.items():
            provider = self._providers.setdefault(name, _Provider())
            outage = self._outage_of(name)
            if hold and outage:
                provider.outage = outage._replace(resets_at=hold.resets_at)
            elif hold:
                self._begin_outage(name, "", "its quota is spent on another host", hold.resets_at, self._clock.wall_now)
            elif outage and not provider.is_at_limit:
                self.resume(outage.ref)

    def observe(self, event: ev.Event, thread: Thread, sent_at: float | None) -> None:
        """`sent_at` is when the gate granted the request that the event is about, if it did."""
        name = _provider_name(thread)
        if not name:
            return
        if name not in self._providers:
            self._providers[name] = _Provider()
        match event:
            case ev.RequestEnded():
                self._note_reply(self._providers[name], event, thread, sent_at)
            case ev.PlanUsed():
                self.subscriptions.observe(name, event)
                self._check_limit(name)
            case ev.RequestRetried(trouble="quota") | ev.TurnEnded(trouble="quota"):
                self._note_refusal(name, event, sent_at)

    def _note_reply(self, provider: _Provider, event: ev.RequestEnded, thread: Thread, sent_at: float | None) -> None:
        at = self._clock.from_wall(event.at)
        # A reply that cost nothing may be an error that the runtime wrote itself.
        if self._clock.from_wall(thread.spent_at) < (at if sent_at is None else sent_at):
            return
        worked_at = at - _LONGEST_REQUEST_S if sent_at is None else sent_at
        provider.worked_at = max(provider.worked_at, worked_at)
        if worked_at > provider.failed_at and not provider.is_at_limit:
            provider.outage = None

    def _note_refusal(self, name: str, event: ev.RequestRetried | ev.TurnEnded, sent_at: float | None) -> None:
        provider = self._providers[name]
        at = self._clock.from_wall(event.at)
        resets_at = event.resets_at or subscription_resets_at(self.subscriptions.latest.get(name), event.at)
        if known := self._outage_of(name):
            # A runtime may word the end of the turn itself, without the time that the provider's error gave.
            resets_at = resets_at or known.resets_at
        predates_resume = (at if sent_at is None else sent_at) <= provider.resumed_at
        is_outdated = at <= provider.worked_at or (provider.outage is not None and at < provider.tried_at)
        may_be_over = resets_at is None and self._clock.now - at >= QUOTA_PROBE_INTERVAL_S
        if not (predates_resume or is_outdated or may_be_over):
            self._begin_outage(name, event.thread, event.error, resets_at, event.at)

    def outages(self) -> list[Outage]:
        return [outage for name in self._providers if (outage := self._outage_of(name))]

    def _outage_of(self, name: str) -> Outage | None:
        outage = self._providers[name].outage if name in self._providers else None
        if outage and outage.resets_at is not None and self._clock.wall_now >= outage.resets_at:
            return None
        return outage

    def resume(self, ref: str) -> bool:
        """Ends an outage on the operator's word. Returns False if none has that reference."""
        for outage in self.outages():
            if outage.ref == ref:
                provider = self._providers[outage.order.scope.name]
                provider.outage = None
                provider.resumed_at = self._clock.now
                # The time of a reset can differ by some seconds from one report to the next.
                provider.limit_waived_until = (outage.resets_at or -inf) + _RESET_TOLERANCE_S
                return True
        return False

    def wait(self, candidate: Candidate) -> Wait | None:
        if candidate.ticket.step not in ("model", "spawn"):
            return None
        return wait_while(self._is_spent, _provider_name(candidate.thread))

    def outage_for(self, thread: Thread) -> Obstacle | None:
        return self._is_spent(_provider_name(thread))

    def _is_spent(self, name: str) -> Obstacle | None:
        outage = self._outage_of(name)
        if outage is None:
            return None
        if outage.resets_at is None and self._clock.now - self._providers[name].tried_at >= QUOTA_PROBE_INTERVAL_S:
            return None
        condition = "is at your limit" if self._providers[name].is_at_limit else "is spent"
        return Obstacle(outage.order, f"{SPENT_QUOTA_PREFIX} {outage.order.label} {condition}")

    def note_request(self, thread: Thread) -> None:
        if self._outage_of(_provider_name(thread)):
            self._providers[_provider_name(thread)].tried_at = self._clock.now


def _provider_name(thread: Thread) -> str:
    return (thread.provider or "").casefold()
