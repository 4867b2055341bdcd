"""This module sums up this machine's view and the remote hosts in one short line.

It holds no agent's text, since tmux would read markup and commands in it.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, Self

from msgspec import Struct

from tower.core.alerts.kinds import URGENCY, Kind
from tower.core.orders.scope import EVERYTHING
from tower.core.orders.types import Pause
from tower.core.states import BRIEF, ENDED, State
from tower.core.text import short
from tower.core.view.hosts import LOCAL
from tower.core.view.types import View

_MAX_ALERT_KINDS = 2
_MAX_NAMED_HOSTS = 2

Reach = Literal["connecting", "up", "down", "unwatched"]
"""An unwatched host may well be up, but it cannot be followed until the operator does something, such as log in."""


class Tally(Struct, frozen=True):
    """A Tally holds the counts that the line needs of one host's view."""

    is_paused: bool
    alerts: dict[Kind, int]
    states: dict[State, int]
    is_reading: bool
    tokens_per_minute: int

    @classmethod
    def of(cls, view: View) -> Self:
        overview = view.overview
        return cls(
            any(isinstance(entry.order, Pause) and entry.order.scope == EVERYTHING for entry in overview.orders),
            dict(Counter(alert.kind for alert in overview.alerts)),
            dict(Counter([row.state for row in view.rows.values() if not row.unread])),
            overview.unread > 0,
            sum([row.burn[-1] for row in view.rows.values()]),
        )


class WatchList(Struct, frozen=True):
    """A WatchList names the remote hosts that the daemon wants a status of, and says how to reach them."""

    hosts: list[str]
    system_ssh: bool


class RemoteStatus(Struct, frozen=True):
    """A RemoteStatus is what the daemon knows of a remote host. Only a host that is up has a tally."""

    host: str
    reach: Reach = "connecting"
    was_up: bool = False
    trouble: str = ""
    tally: Tally | None = None


def one_line(view: View, remotes: Sequence[RemoteStatus] = ()) -> str:
    tallies = {LOCAL: Tally.of(view)} | {remote.host: remote.tally for remote in remotes if remote.tally}
    alerts: Counter[Kind] = Counter()
    states: Counter[State] = Counter()
    for tally in tallies.values():
        alerts.update(tally.alerts)
        states.update(tally.states)

    def hosts_that_are(reach: Reach) -> list[str]:
        return [remote.host for remote in remotes if remote.reach == reach]

    parts = []
    if paused := [host for host, tally in tallies.items() if tally.is_paused]:
        parts.append("PAUSED" if len(paused) == 1 + len(remotes) else f"PAUSED on {_hosts(paused)}")
    if down := hosts_that_are("down"):
        parts.append(f"!{_hosts(down)} down")
    if alerts:
        parts.append(_alerts(alerts))
    live = [f"{states[state]} {word}" for state, word in BRIEF.items() if states[state] and state not in ENDED]
    parts.append(" ".join(live) or ("reading" if any(tally.is_reading for tally in tallies.values()) else "idle"))
    if burn := sum(tally.tokens_per_minute for tally in tallies.values()):
        parts.append(f"{short(burn)}/min")
    for reach in ("unwatched", "connecting"):
        if missing := hosts_that_are(reach):
            parts.append(f"{_hosts(missing)} {reach}")
    return " | ".join(parts)


def _hosts(names: list[str]) -> str:
    return ", ".join(names) if len(names) <= _MAX_NAMED_HOSTS else f"{len(names)} hosts"


def _alerts(alerts: Counter[Kind]) -> str:
    kinds = [kind for kind in URGENCY if alerts[kind]]
    words = [f"{alerts[kind]} {kind}" for kind in kinds[:_MAX_ALERT_KINDS]]
    if others := sum(alerts[kind] for kind in kinds[_MAX_ALERT_KINDS:]):
        words.append(f"+{others}")
    return "!" + " ".join(words)
