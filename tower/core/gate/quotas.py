"""A provider's work is held while its quota is spent. To go slower would not help, and to go on would fail."""

from dataclasses import dataclass
from math import inf

from tower.core import events as ev
from tower.core.gate.clock import SteadyClock
from tower.core.gate.waits import Candidate, Obstacle, Wait, wait_while
from tower.core.gate_status import QUOTA_PROBE_INTERVAL_S, SPENT_QUOTA_PREFIX, Outage, subscription_resets_at
from tower.core.orders.scope import Scope
from tower.core.orders.types import QuotaHold
from tower.core.thread import Thread

_LONGEST_REQUEST_S = 120.0


@dataclass(slots=True)
class _Provider:
    """A _Provider is what is known about the quota of one provider. Its times are on the gate's clock."""

    outage: Outage | None = None
    failed_at: float = -inf
    tried_at: float = -inf
    worked_at: float = -inf
    """The latest request that is known to have succeeded went out at this time."""
    resumed_at: float = -inf


class Quotas:
    """Quotas are the providers' outages. Logs are read in any order, so only the times in them are compared."""

    def __init__(self, clock: SteadyClock) -> None:
        self._clock = clock
        self._providers: dict[str, _Provider] = {}
        self.subscription_usage: dict[str, ev.PlanUsed] = {}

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
                known = self.subscription_usage.get(name, event)
                if self._clock.from_wall(event.at) >= self._clock.from_wall(known.at):
                    self.subscription_usage[name] = event
            case ev.RequestRetried(trouble="quota") | ev.TurnEnded(trouble="quota"):
                self._note_refusal(name, event, sent_at)

    def _note_reply(self, provider: _Provider, event: ev.RequestEnded, thread: Thread, sent_at: float | None) -> None:
        at = self._clock.from_wall(event.at)
        # A reply that cost nothing may be an error that the runtime wrote itself.
        if self._clock.from_wall(thread.spent_at) < (at if sent_at is None else sent_at):
            return
        worked_at = at - _LONGEST_REQUEST_S if sent_at is None else sent_at
        provider.worked_at = max(provider.worked_at, worked_at)
        if worked_at > provider.failed_at:
            provider.outage = None

    def _note_refusal(self, name: str, event: ev.RequestRetried | ev.TurnEnded, sent_at: float | None) -> None:
        provider = self._providers[name]
        at = self._clock.from_wall(event.at)
        resets_at = event.resets_at or subscription_resets_at(self.subscription_usage.get(name), event.at)
        if known := self._outage_of(name):
            # A runtime may word the end of the turn itself, without the time that the provider's error gave.
            resets_at = resets_at or known.resets_at
        predates_resume = (at if sent_at is None else sent_at) <= provider.resumed_at
        is_outdated = at <= provider.worked_at or (provider.outage is not None and at < provider.tried_at)
        may_be_over = resets_at is None and self._clock.now - at >= QUOTA_PROBE_INTERVAL_S
        if not (predates_resume or is_outdated or may_be_over):
            order = QuotaHold(Scope("provider", name), f"provider:{name}", event.at, source="tower")
            provider.outage = Outage(order, event.thread, event.error, resets_at)
            provider.failed_at = at
            provider.tried_at = at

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
        return Obstacle(outage.order, f"{SPENT_QUOTA_PREFIX} {outage.order.label} is spent")

    def note_request(self, thread: Thread) -> None:
        if self._outage_of(_provider_name(thread)):
            self._providers[_provider_name(thread)].tried_at = self._clock.now


def _provider_name(thread: Thread) -> str:
    return (thread.provider or "").casefold()
