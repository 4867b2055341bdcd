"""This module keeps the providers' reports on the user's subscriptions, and foretells when one will be used up."""

from tower.core import events as ev
from tower.core.gate.clock import SteadyClock

_PACE_WINDOW_S = 1800.0
_SHORTEST_PACE_WINDOW_S = 60.0
"""Usage is often reported in whole percents, so two reports that are close together say little about the pace."""
_IDLE_AFTER_S = 600.0
_LEAST_SAMPLE_GAP_S = 30.0


class Subscriptions:
    """Subscriptions are the latest report on each provider's subscription, and a few from the last half hour."""

    def __init__(self, clock: SteadyClock) -> None:
        self._clock = clock
        self.latest: dict[str, ev.PlanUsed] = {}
        self._samples: dict[str, dict[float, ev.PlanUsed]] = {}

    def observe(self, provider: str, report: ev.PlanUsed) -> None:
        known = self.latest.get(provider, report)
        if self._clock.from_wall(report.at) >= self._clock.from_wall(known.at):
            self.latest[provider] = report
        horizon = self._clock.wall_now - _PACE_WINDOW_S
        if report.at > horizon:
            samples = {slot: old for slot, old in self._samples.get(provider, {}).items() if old.at > horizon}
            samples.setdefault(report.at // _LEAST_SAMPLE_GAP_S, report)
            self._samples[provider] = samples

    def reached(self, provider: str, percent: float) -> tuple[ev.Window, float] | None:
        """Of the windows that are at least so full, returns the one that is reset last, and when that is."""
        report = self.latest.get(provider)
        if report is None:
            return None
        full = [(window, report.end_of(window)) for window in report.windows if window.percent >= percent]
        current = [(window, ends_at) for window, ends_at in full if ends_at > self._clock.wall_now]
        return max(current, key=lambda pair: pair[1], default=None)

    def runs_out_at(self, provider: str, percent: float) -> float | None:
        """Returns when a window will be so full at the present pace, unless every window is reset before that."""
        report = self.latest[provider]
        if self._clock.wall_now - report.at > _IDLE_AFTER_S:
            return None
        moments = []
        for window in report.windows:
            pace = self._pace(provider, report, window)
            if pace > 0 and window.percent < percent:
                moment = report.at + (percent - window.percent) / pace
                if moment < report.end_of(window):
                    moments.append(moment)
        return min(moments, default=None)

    def _pace(self, provider: str, report: ev.PlanUsed, window: ev.Window) -> float:
        """Returns the percent that a window gains in a second. A report from before its last reset does not count."""
        for earlier in sorted(self._samples.get(provider, {}).values(), key=lambda sample: sample.at):
            seconds = report.at - earlier.at
            for before in earlier.windows:
                is_same = before.minutes == window.minutes and earlier.end_of(before) > report.at
                if is_same and seconds >= _SHORTEST_PACE_WINDOW_S:
                    return (window.percent - before.percent) / seconds
        return 0.0
