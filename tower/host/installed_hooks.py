"""This module keeps track of which runtimes have tower's hooks installed, and when each was last heard."""

from msgspec.structs import replace

from tower.actions.attach import Attachments
from tower.core.control import HookStatus
from tower.host.change_signal import ChangeSignal


class InstalledHooks:
    """InstalledHooks is the status of every runtime's hooks, as of the last time that the settings were read."""

    def __init__(self, attachments: Attachments, listening_at: float | None, changed: ChangeSignal) -> None:
        """`listening_at` is when the daemon started, or None if this is no daemon."""
        self._attachments = attachments
        self._listening_at = listening_at
        self._changed = changed
        self._heard_at: dict[str, float] = {}
        self.statuses: list[HookStatus] = attachments.hook_statuses(listening_at)

    def refresh(self) -> None:
        found = self._attachments.hook_statuses(self._listening_at)
        statuses = [replace(status, heard_at=self._heard_at.get(status.runtime)) for status in found]
        if statuses != self.statuses:
            self.statuses = statuses
            self._changed.notify()

    def attached(self) -> set[str]:
        return {status.runtime for status in self.statuses if status.attached}

    def attached_at(self, runtime: str) -> float | None:
        return next((each.changed_at for each in self.statuses if each.runtime == runtime and each.attached), None)

    def note_call(self, runtime: str, now: float) -> None:
        self._heard_at[runtime] = now

    @property
    def last_call_at(self) -> float:
        return max(self._heard_at.values(), default=0.0)
