"""This module runs long work on an event loop that also has hooks or keys to answer."""

import asyncio
import selectors
import time
from collections.abc import Iterator
from contextlib import suppress
from math import inf
from weakref import WeakValueDictionary

_SHORTEST_SLICE_S = 0.0012
_LONGEST_SLICE_S = 0.02
_ORDINARY_PAUSE_S = 0.005
"""A pause as short as this was spent on one key. It earns no longer slice, which would delay the next key."""
_ROUNDS_PER_PAUSE = 6
"""The loop takes this many rounds to accept a hook's connection, read it and answer."""

_LONGEST_SLICE_BESIDE_GATE_S = 0.005
"""A timer, or a slot that the work itself frees, does not end a slice, and so may have to wait this long."""
_LOOK_INTERVAL_S = 0.0002
"""A slice looks for a ready socket this often, since many steps take less time than the look would."""
_MAX_ROUNDS_PER_PAUSE = 16
_LEAST_SHARE_OF_PAUSE = 0.25
"""However many hooks are waiting, a slice lasts this share of the pause before it."""
_NEXT_ASK_EXPECTED_S = 0.002
"""A program that has had an answer may ask again within this time."""

_slicers: "WeakValueDictionary[asyncio.AbstractEventLoop, Slicer]" = WeakValueDictionary()
"""The jobs of one loop share a slicer, or each would take the slices of the others for a busy loop."""


async def in_slices(steps: Iterator[object], bulk: bool = False) -> None:
    """Runs the steps to their end, and lets the rest of the loop run between slices of them.

    With `bulk`, the slices are longer: the work ends sooner, and the loop answers more slowly.
    """
    loop = asyncio.get_running_loop()
    slicer = loop.slicer if isinstance(loop, GateLoop) else _slicers.setdefault(loop, Slicer())
    await slicer.run(steps, bulk)


def note_answer_to_program() -> None:
    loop = asyncio.get_running_loop()
    if isinstance(loop, GateLoop):
        loop.slicer.note_answer_to_program()


class Slicer:
    """A Slicer runs long jobs in slices, which are longer while the loop is busy so that the jobs do not starve."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()

    async def run(self, steps: Iterator[object], bulk: bool) -> None:
        paused_s = 0.0
        with suppress(StopIteration):
            while True:
                self._slice(steps, paused_s, bulk)
                # Jobs take turns, or one would begin a slice in the middle of another's pause.
                async with self._turn:
                    began = time.monotonic()
                    await self._pause()
                    paused_s = time.monotonic() - began

    def _slice(self, steps: Iterator[object], paused_s: float, bulk: bool) -> None:
        earned_s = max(_SHORTEST_SLICE_S, paused_s - _ORDINARY_PAUSE_S)
        _work(steps, _LONGEST_SLICE_S if bulk else min(earned_s, _LONGEST_SLICE_S))

    async def _pause(self) -> None:
        for _ in range(_ROUNDS_PER_PAUSE):
            await asyncio.sleep(0)


class GateSlicer(Slicer):
    """A GateSlicer is the daemon's slicer. It ends a slice as soon as a socket is ready, such as that of a hook."""

    def __init__(self, selector: selectors.BaseSelector) -> None:
        super().__init__()
        self._selector = selector
        self._program_answered = asyncio.Event()
        self._program_answered_at = -inf

    def note_answer_to_program(self) -> None:
        """Lets a paused job take one step now, while the program is busy with the answer that it has just been sent.

        A program's ask starts no process, so to wait for a step that began later would be much of what it costs.
        """
        self._program_answered_at = time.monotonic()
        self._program_answered.set()

    def _expects_ask(self) -> bool:
        return time.monotonic() - self._program_answered_at < _NEXT_ASK_EXPECTED_S

    def _slice(self, steps: Iterator[object], paused_s: float, bulk: bool) -> None:
        # A new job may begin in another's pause, when a hook has been accepted and no socket shows that it waits.
        is_out_of_turn = self._turn.locked()
        if is_out_of_turn or (self._expects_ask() and paused_s < _ORDINARY_PAUSE_S):
            next(steps)
            return
        longest_s = _LONGEST_SLICE_S if bulk else _LONGEST_SLICE_BESIDE_GATE_S
        end = time.monotonic() + longest_s
        _work(steps, min(paused_s * _LEAST_SHARE_OF_PAUSE, longest_s))
        while time.monotonic() < end and not self._selector.select(0):
            _work(steps, _LOOK_INTERVAL_S)

    async def _pause(self) -> None:
        if self._expects_ask():
            await self._pause_until_answer()
            return
        # A hook that connects during the pause needs as many rounds as one that was waiting before it.
        quiet_rounds = 0
        for _ in range(_MAX_ROUNDS_PER_PAUSE):
            await asyncio.sleep(0)
            quiet_rounds = 0 if self._selector.select(0) else quiet_rounds + 1
            if quiet_rounds == _ROUNDS_PER_PAUSE:
                return

    async def _pause_until_answer(self) -> None:
        self._program_answered.clear()
        timeout = asyncio.get_running_loop().call_later(_NEXT_ASK_EXPECTED_S, self._program_answered.set)
        await self._program_answered.wait()
        timeout.cancel()


class GateLoop(asyncio.SelectorEventLoop):
    """A GateLoop is the daemon's event loop. It shares its selector with the slicer of all its long jobs."""

    def __init__(self) -> None:
        selector = selectors.DefaultSelector()
        super().__init__(selector)
        self.slicer = GateSlicer(selector)


def _work(steps: Iterator[object], seconds: float) -> None:
    """Takes steps for this long, and at least one. It raises StopIteration at their end."""
    end = time.monotonic() + seconds
    next(steps)
    while time.monotonic() < end:
        next(steps)
