"""Holds a provider's work while its quota is spent. Going slower would not help, and going on would fail it all."""

from dataclasses import dataclass

from tower.core import events as ev
from tower.core.gate.active_orders import Obstacle
from tower.core.orders.types import Order, Scope
from tower.core.thread import Thread
from tower.core.tickets import Ticket

PROBE = 900.0
"""Where the time of the reset is not known, one request is let through this often to find out."""
_LONGEST_REQUEST = 120.0


@dataclass(slots=True)
class Outage:
    order: Order
    thread: str
    error: str
    resets_at: float | None
    tried_at: float

    @property
    def ref(self) -> str:
        return f"quota {self.order.scope.name}"


class Quotas:
    def __init__(self) -> None:
        self.plans: dict[str, ev.PlanUsed] = {}
        """The latest word on each provider's plan."""
        self._outages: dict[str, Outage] = {}
        self._worked_at: dict[str, float] = {}
        """When the latest request went out that is known to have succeeded."""
        self._resumed_at: dict[str, float] = {}

    def observe(self, event: ev.Event, thread: Thread, sent_at: float | None, now: float) -> None:
        """Logs are read in any order, and again after a restart, so only the times in them are compared."""
        if not (provider := (thread.provider or "").casefold()):
            return
        match event:
            case ev.PlanUsed() if event.at >= self.plans.get(provider, event).at:
                self.plans[provider] = event
            case ev.RequestEnded() if thread.spent_at >= (sent_at or event.at):
                self._worked(provider, sent_at or event.at - _LONGEST_REQUEST)
            case ev.RequestRetried(trouble="quota") | ev.TurnEnded(trouble="quota"):
                known, resets_at = self._outages.get(provider), event.resets_at or self.reset_of(provider, event.at)
                # An answer to a request from before the operator's resume is no news.
                is_news = (sent_at or event.at) > self._resumed_at.get(provider, 0)
                is_news = is_news and event.at > self._worked_at.get(provider, 0)
                if is_news and (resets_at or now - event.at < PROBE) and not (known and known.tried_at > event.at):
                    order = Order(
                        "quota", Scope("provider", provider), f"provider:{provider}", event.at, source="tower"
                    )
                    self._outages[provider] = Outage(order, thread.id, event.error, resets_at, event.at)

    def reset_of(self, provider: str, moment: float) -> float | None:
        plan = self.plans.get(provider.casefold())
        full = (window.resets_at for window in (plan.windows if plan else ()) if window.percent >= 100)
        return max((at for at in full if at and at > moment), default=None)

    def _worked(self, provider: str, at: float) -> None:
        self._worked_at[provider] = max(at, self._worked_at.get(provider, 0))
        if (outage := self._outages.get(provider)) and at > outage.order.placed_at:
            del self._outages[provider]

    def outages(self, now: float) -> list[Outage]:
        return [outage for outage in self._outages.values() if outage.resets_at is None or now < outage.resets_at]

    def release(self, outage: Outage, now: float) -> None:
        self._resumed_at[outage.order.scope.name] = now
        del self._outages[outage.order.scope.name]

    def _of(self, thread: Thread, now: float) -> Outage | None:
        provider = (thread.provider or "").casefold()
        return next((outage for outage in self.outages(now) if outage.order.scope.name == provider), None)

    def obstacle(self, ticket: Ticket, thread: Thread, now: float) -> Obstacle | None:
        outage = self._of(thread, now) if ticket.step in ("model", "spawn") else None
        if outage is None or (outage.resets_at is None and now - outage.tried_at >= PROBE):
            return None
        return Obstacle(outage.order, f"the quota of {outage.order.label} is spent")

    def sent(self, thread: Thread, now: float) -> None:
        if outage := self._of(thread, now):
            outage.tried_at = now
