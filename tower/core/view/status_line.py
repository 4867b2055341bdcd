"""A view in one short line. It holds no text of an agent's, since tmux would read markup and commands in it."""

from collections import Counter

from tower.core.states import BRIEF, ENDED
from tower.core.text import short
from tower.core.view.types import View

_MOST_KINDS = 2


def one_line(view: View) -> str:
    overview = view.overview
    kinds = Counter(alert.kind for alert in overview.alerts)
    alerts = [f"{number} {kind}" for kind, number in list(kinds.items())[:_MOST_KINDS]]
    alerts += [f"+{sum(list(kinds.values())[_MOST_KINDS:])}"] * (len(kinds) > _MOST_KINDS)
    states = Counter([row.state for row in view.rows.values() if not row.unread])
    live = [f"{states[state]} {word}" for state, word in BRIEF.items() if states[state] and state not in ENDED]
    burn = sum([row.burn[-1] for row in view.rows.values()])
    is_paused = any(s.order.kind == "pause" and s.order.scope.kind == "all" for s in overview.orders)
    parts = [
        "PAUSED" * is_paused,
        f"!{' '.join(alerts)}" if alerts else "",
        " ".join(live) or ("reading" if overview.unread else "idle"),
        f"{short(burn)}/min" if burn else "",
    ]
    return " | ".join(filter(None, parts))
