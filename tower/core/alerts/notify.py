"""Which alerts are new, and how the user wants to hear of them."""

from collections.abc import Container, Mapping
from typing import Literal

from msgspec import Struct

from tower.core.alerts.kinds import Alert, Kind
from tower.core.view.types import View

Kinds = Kind | Literal["all"]
Identity = tuple[str, Kind, str, str]

_RELAPSE, _NEXT_QUESTION = 60.0, 2.0
"""Seconds within which an alert that comes back is still the same trouble, such as one 429 after another."""


class Notify(Struct, frozen=True):
    bell: tuple[Kinds, ...] = ("all",)
    desktop: tuple[Kinds, ...] = ()
    commands: Mapping[Kinds, str] = {}

    def command(self, alert: Alert) -> str:
        return self.commands.get(alert.kind, self.commands.get("all", ""))


def of_kinds(alerts: list[Alert], kinds: Container[Kinds]) -> list[Alert]:
    return [alert for alert in alerts if "all" in kinds or alert.kind in kinds]


def identity(alert: Alert) -> Identity:
    """An alert has no id. Most messages hold an age or a count, and a conflict passes from one writer to the next."""
    who = "" if alert.kind == "conflict" else alert.thread or ""
    return alert.host, alert.kind, who, alert.about or ("" if who else alert.message)


def in_words(alert: Alert, view: View) -> str:
    row = view.rows.get(alert.thread or "")
    return f"{row.label}: {alert.message}" if row and alert.kind != "conflict" else alert.message


class Newcomers:
    """For one stream of views. What dates from before it, and only comes to light as it begins, is not new."""

    def __init__(self, began: float) -> None:
        self._began, self._is_catching_up = began, True
        self._standing: set[Identity] = set()
        self._gone: dict[Identity, float] = {}
        """Until when each is remembered."""

    def look_back(self) -> None:
        """The stream begins anew, perhaps with older swarms in it."""
        self._is_catching_up = True

    def take(self, view: View) -> list[Alert]:
        overview, now = view.overview, view.at
        present = {identity(alert): alert for alert in overview.alerts}
        self._gone = {known: until for known, until in self._gone.items() if until > now}
        new = [alert for known, alert in present.items() if known not in self._standing and known not in self._gone]
        for known in self._standing.difference(present):
            self._gone[known] = now + (_NEXT_QUESTION if known[1] == "asking" else _RELAPSE)
        self._standing = set(present)
        was_behind, self._is_catching_up = (
            self._is_catching_up,
            overview.unread > 0 or any(link.is_connecting for link in overview.hosts),
        )
        return [alert for alert in new if alert.at >= self._began or not was_behind]
