"""This module sums a view up in one short line.

It holds no agent's text, since tmux would read markup and commands in it.
"""

from collections import Counter

from tower.core.orders.scope import EVERYTHING
from tower.core.orders.types import Pause
from tower.core.states import BRIEF, ENDED
from tower.core.text import short
from tower.core.view.types import View

_MAX_ALERT_KINDS = 2


def one_line(view: View) -> str:
    overview = view.overview
    parts = []
    if any(isinstance(entry.order, Pause) and entry.order.scope == EVERYTHING for entry in overview.orders):
        parts.append("PAUSED")
    if overview.alerts:
        parts.append(_alerts(view))
    states = Counter([row.state for row in view.rows.values() if not row.unread])
    live = [f"{states[state]} {word}" for state, word in BRIEF.items() if states[state] and state not in ENDED]
    parts.append(" ".join(live) or ("reading" if overview.unread else "idle"))
    if burn := sum([row.burn[-1] for row in view.rows.values()]):
        parts.append(f"{short(burn)}/min")
    return " | ".join(parts)


def _alerts(view: View) -> str:
    kinds = list(Counter(alert.kind for alert in view.overview.alerts).items())
    words = [f"{number} {kind}" for kind, number in kinds[:_MAX_ALERT_KINDS]]
    if others := sum(number for _, number in kinds[_MAX_ALERT_KINDS:]):
        words.append(f"+{others}")
    return "!" + " ".join(words)
