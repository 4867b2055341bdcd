"""This module moves the operator's position in a replay. It reads no clock: the time that has passed is handed in."""

from bisect import bisect_left, bisect_right

from tower.core.replay.timeline import Mark, Timeline

SPEEDS: tuple[float, ...] = (0.5, 1, 2, 5, 10, 30, 100, 300, 1000)
_DEFAULT_SPEEDS: tuple[float, ...] = (1, 2, 5, 10, 30, 100)
_DEFAULT_PLAYING_TIME_S = 90
"""A replay opens at the slowest of the default speeds that shows all of it in this time, or else at the fastest."""
_MAX_IDLE_WAIT_S = 2.0
"""While idle time is skipped, the operator waits at most this long for the next event."""


class Playhead:
    """A Playhead is a position in a timeline, with the speed at which it moves and whether it is playing."""

    def __init__(self, timeline: Timeline, at: float) -> None:
        self.timeline = timeline
        self.at = timeline.start
        self.playing = False
        self.skips_idle = True
        needed = (timeline.end - timeline.start) / _DEFAULT_PLAYING_TIME_S
        self.speed = next((speed for speed in _DEFAULT_SPEEDS if speed >= needed), _DEFAULT_SPEEDS[-1])
        self.seek(at)

    def seek(self, at: float) -> None:
        self.at = min(max(at, self.timeline.start), self.timeline.end)

    def toggle(self) -> None:
        """Plays or pauses. At the end, it goes back to the start first."""
        if self.at >= self.timeline.end:
            self.at = self.timeline.start
        self.playing = not self.playing

    def change_speed(self, steps: int) -> None:
        index = SPEEDS.index(self.speed) + steps
        self.speed = SPEEDS[min(max(index, 0), len(SPEEDS) - 1)]

    def advance(self, seconds: float) -> None:
        """Plays for this many seconds of real time, and pauses at the end."""
        moments = self.timeline.moments
        goal = self.at + seconds * self.speed
        upcoming = bisect_right(moments, self.at)
        if self.skips_idle and upcoming < len(moments):
            goal = max(goal, moments[upcoming] - _MAX_IDLE_WAIT_S * self.speed)
        self.seek(goal)
        if self.at >= self.timeline.end:
            self.playing = False

    def step(self, forward: bool) -> None:
        """Pauses, and moves to the next event or to the one before."""
        self.playing = False
        moments = self.timeline.moments
        index = bisect_right(moments, self.at) if forward else bisect_left(moments, self.at) - 1
        if 0 <= index < len(moments):
            self.at = moments[index]

    def jump(self, forward: bool) -> Mark | None:
        """Pauses at the next mark or at the one before, and returns it. If there is none, nothing changes."""
        if forward:
            candidates = (mark for mark in self.timeline.marks if self.at < mark.at <= self.timeline.end)
        else:
            candidates = (mark for mark in reversed(self.timeline.marks) if mark.at < self.at)
        mark = next(candidates, None)
        if mark:
            self.playing = False
            self.seek(mark.at)
        return mark
