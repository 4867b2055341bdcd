"""This module finds the alerts that are new, and holds how the user wants to hear of them."""

from collections.abc import Container, Mapping
from typing import Literal

from msgspec import Struct

from tower.core.alerts.kinds import Alert, Kind
from tower.core.view.hosts import LOCAL, bare
from tower.core.view.types import View

Kinds = Kind | Literal["all"]
Identity = tuple[str, Kind, str, str]

_SAME_ALERT_S = 60.0
"""An alert that comes back within this time is still the same trouble, such as one 429 after another."""
_SAME_ALERT_BY_KIND_S: dict[Kind, float] = {"asking": 2.0, "turn": 86_400.0}
"""The same question can soon be asked anew. Each turn is an alert of its own, and calls only once."""


class Notify(Struct, frozen=True):
    """Notify is the `[notify]` table of the config: which kinds of alert ring, pop up or run a command."""

    bell: tuple[Kinds, ...] = ("all",)
    desktop: tuple[Kinds, ...] = ()
    commands: Mapping[Kinds, str] = {}

    def command(self, alert: Alert) -> str:
        return self.commands.get(alert.kind, self.commands.get("all", ""))


def of_kinds(alerts: list[Alert], kinds: Container[Kinds]) -> list[Alert]:
    return [alert for alert in alerts if "all" in kinds or alert.kind in kinds]


def identity(alert: Alert) -> Identity:
    """An alert has no id. Most messages hold an age or a count, and a conflict passes from one writer to the next."""
    # This machine's ids gain their host's name when the first remote host is added, and its alerts stay the same.
    who = "" if alert.kind == "conflict" else bare(alert.host, alert.thread or "")
    return alert.host or LOCAL, alert.kind, who, alert.about or ("" if who else alert.message)


def in_words(alert: Alert, view: View) -> str:
    row = view.rows.get(alert.thread or "")
    return f"{row.label}: {alert.message}" if row and alert.kind != "conflict" else alert.message


class NewAlertFilter:
    """A NewAlertFilter picks the new alerts out of one stream of views.

    An alert that dates from before the stream, and only comes to light while the stream catches up, is not new.
    """

    def __init__(self, began: float) -> None:
        self._began = began
        self._is_catching_up = True
        self._standing: set[Identity] = set()
        self._remembered_until: dict[Identity, float] = {}

    def look_back(self) -> None:
        """Notes that the stream begins anew, perhaps with older swarms in it."""
        self._is_catching_up = True

    def take(self, view: View) -> list[Alert]:
        overview = view.overview
        present = {identity(alert): alert for alert in overview.alerts}
        self._remembered_until = {key: until for key, until in self._remembered_until.items() if until > view.at}
        known = self._standing | self._remembered_until.keys()
        new = [alert for key, alert in present.items() if key not in known]
        for key in self._standing.difference(present):
            _, kind, _, _ = key
            self._remembered_until[key] = view.at + _SAME_ALERT_BY_KIND_S.get(kind, _SAME_ALERT_S)
        self._standing = set(present)
        # It can take longer to find that a session is open than to read its log.
        new = [alert for alert in new if alert.at >= self._began or not (self._is_catching_up or alert.kind == "turn")]
        self._is_catching_up = overview.unread > 0 or any(link.is_connecting for link in overview.hosts)
        return new
