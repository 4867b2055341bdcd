"""This module runs a host's model on the real clock, and hands each effect to the part that carries it out."""

import time
from collections.abc import Callable, Sequence

from tower.core.effects import Effect
from tower.host.change_signal import ChangeSignal
from tower.host.changes import Change, ClockStepped, Tick
from tower.host.model import HostModel, ReadOnlyModel

EffectHandler = Callable[[Sequence[Effect]], None]
"""A handler picks out the effects that are its own. It must neither block nor apply a change."""

_SMALLEST_STEP_S = 0.25
"""A smaller difference between the two clocks is drift, or the time that passed between reading them."""


class ModelDriver:
    """A ModelDriver owns the model of a live host. Every change passes through it, so no effect can be missed."""

    def __init__(self, changed: ChangeSignal, handlers: Sequence[EffectHandler] = ()) -> None:
        self._model = HostModel()
        self.changed = changed
        self._handlers = handlers
        self._clock_offset = time.time() - time.monotonic()

    @property
    def model(self) -> ReadOnlyModel:
        return self._model

    def apply(self, change: Change) -> None:
        now = time.time()
        # The monotonic clock also stands still during a suspend, so that counts as a step forward.
        offset = now - time.monotonic()
        step = offset - self._clock_offset
        self._clock_offset = offset
        if abs(step) >= _SMALLEST_STEP_S:
            self._run(ClockStepped(step), now)
        self._run(change, now)

    def _run(self, change: Change, now: float) -> None:
        effects = self._model.apply(change, now)
        if effects:
            for handler in self._handlers:
                handler(effects)
        # An idle daemon ticks too, and that must not wake every screen.
        if effects or not isinstance(change, Tick) or self._model.has_waiting_tickets():
            self.changed.notify()
