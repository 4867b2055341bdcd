"""This module reconciles the tokens in a session's messages with the total that version 2 keeps for the session."""

from typing import NamedTuple

from msgspec.structs import replace

from tower.core import events as ev


class SessionTotal(NamedTuple):
    """A SessionTotal is what version 2 has summed up for a session. It includes titles and compactions."""

    tokens: ev.Tokens
    cost: float | None
    has_origin: bool
    """The session is a fork that names the session from which it was copied."""
    updated_at: float


class SpendReconciler:
    """A SpendReconciler makes one session's spend add up to its total, and counts no token twice."""

    def __init__(self, thread: str) -> None:
        self._thread = thread
        self._copied: dict[str, ev.Tokens] = {}
        self._in_messages = ev.Tokens()
        self._reported = ev.Tokens()
        self._reported_cost = 0.0
        self._model: str | None = None
        self._provider: str | None = None

    def note_copy(self, message: str, tokens: ev.Tokens) -> None:
        """Notes the tokens of a message that a fork has copied from its origin."""
        self._copied[message] = tokens

    def reconcile(self, total: SessionTotal, events: list[ev.Event]) -> list[ev.Event]:
        """Returns the events with only the spend that is new, and with what the total has beyond the messages."""
        # A fork from before the upgrade has no link to its origin, and its total still includes the copy.
        includes_copies = bool(self._copied) and not total.has_origin
        tokens = total.tokens
        if includes_copies:
            tokens = tokens.beyond(sum(self._copied.values(), ev.Tokens()))
        spends = [event for event in events if isinstance(event, ev.TokensSpent)]
        self._in_messages = sum((spent.tokens for spent in spends), self._in_messages)
        # The total may run ahead of the messages, so a message adds only what the total has not already brought.
        larger_of_both = self._in_messages + tokens.beyond(self._in_messages)
        unreported = larger_of_both.beyond(self._reported)
        self._reported += unreported

        reconciled = [event for event in events if not isinstance(event, ev.TokensSpent)]
        for spent in spends:
            self._model = spent.model or self._model
            self._provider = spent.provider or self._provider
            already_reported = spent.tokens.beyond(unreported)
            share = spent.tokens.beyond(already_reported)
            cost = spent.cost * share.total / spent.tokens.total if spent.cost else spent.cost
            unreported = unreported.beyond(share)
            self._reported_cost += cost or 0
            reconciled.append(replace(spent, tokens=share, cost=cost))
        if unreported.total:
            cost = max(0.0, total.cost - self._reported_cost) if total.cost and not includes_copies else None
            self._reported_cost += cost or 0
            at = spends[-1].at if spends else total.updated_at
            reconciled.append(
                ev.TokensSpent(self._thread, at, unreported, self._model, side=True, cost=cost, provider=self._provider)
            )
        return reconciled
