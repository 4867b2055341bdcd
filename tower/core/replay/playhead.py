"""Where in a timeline the operator is, and how that moves. The time that has passed is handed in."""

from bisect import bisect_left, bisect_right

from tower.core.replay.timeline import Mark, Timeline

SPEEDS: tuple[float, ...] = (0.5, 1, 2, 5, 10, 30, 100, 300, 1000)
_IDLE = 2.0
"""Seconds of watching with nothing happening, which is the most that skipping leaves."""


class Playhead:
    def __init__(self, timeline: Timeline, at: float) -> None:
        self.timeline, self.at = timeline, timeline.start
        self.playing, self.skips_idle = False, True
        # Fast enough to see the whole in a minute or two.
        self.speed = next((speed for speed in SPEEDS[1:] if timeline.end - timeline.start <= 90 * speed), SPEEDS[-3])
        self.seek(at)

    def seek(self, at: float) -> None:
        self.at = min(max(at, self.timeline.start), self.timeline.end)

    def toggle(self) -> None:
        if self.at >= self.timeline.end:
            self.at = self.timeline.start
        self.playing = not self.playing

    def change_speed(self, steps: int) -> None:
        self.speed = SPEEDS[min(max(SPEEDS.index(self.speed) + steps, 0), len(SPEEDS) - 1)]

    def advance(self, seconds: float) -> None:
        moments, goal = self.timeline.moments, self.at + seconds * self.speed
        index = bisect_right(moments, self.at)
        if self.skips_idle and index < len(moments):
            goal = max(goal, moments[index] - _IDLE * self.speed)
        self.seek(goal)
        self.playing = self.playing and self.at < self.timeline.end

    def step(self, forward: bool) -> None:
        """To the next event, or the one before."""
        moments, self.playing = self.timeline.moments, False
        index = bisect_right(moments, self.at) if forward else bisect_left(moments, self.at) - 1
        self.at = moments[index] if 0 <= index < len(moments) else self.at

    def jump(self, forward: bool) -> Mark | None:
        """To the next mark, or the one before. None if there is no such mark."""
        marks = self.timeline.marks if forward else reversed(self.timeline.marks)
        beyond = (mark for mark in marks if (self.at < mark.at <= self.timeline.end if forward else mark.at < self.at))
        if mark := next(beyond, None):
            self.playing = False
            self.seek(mark.at)
        return mark
