"""This module keeps the alerts about tower's own files and commands, which no thread's state would show."""

import time

from tower.core.alerts.kinds import Alert
from tower.core.text import line
from tower.host.change_signal import ChangeSignal

_MAX_MESSAGE_LENGTH = 600


class Troubles:
    """Troubles are the current faults of tower's own parts. A fault in a part must alert, and never stop the gate."""

    def __init__(self, changed: ChangeSignal) -> None:
        self._changed = changed
        self._by_part: dict[str, Alert] = {}
        self._lapses: list[Alert] = []

    def report(self, part: str, message: str, about: str = "") -> None:
        self.set(part, Alert("unreadable", None, line(message, _MAX_MESSAGE_LENGTH), time.time(), about=about))

    def set(self, part: str, alert: Alert | None) -> None:
        """None says that the part works again."""
        if alert == self._by_part.get(part):
            return
        if alert:
            self._by_part[part] = alert
        else:
            del self._by_part[part]
        self._changed.notify()

    def report_lapse(self, message: str) -> None:
        """Notes a time in which the standing orders were not enforced."""
        self._lapses.append(Alert("unguarded", None, message, time.time()))
        self._changed.notify()

    def alerts(self, since: float) -> list[Alert]:
        return [*(alert for alert in self._lapses if alert.at > since), *self._by_part.values()]
