"""Long work gives way to hooks, and still gets done. Each step takes a millisecond on a clock of the test's own."""

import asyncio
import socket
from itertools import groupby
from types import SimpleNamespace

import pytest

from tower import slices


class Work:
    """A Work is a log of what ran on the loop, in order, with the clock that its steps advance."""

    def __init__(self):
        self.now = 0.0
        self.log = []

    def steps(self, name, count, at_step=lambda number: None):
        for number in range(count):
            self.now += 0.00101
            self.log.append(name)
            at_step(number)
            yield

    async def note_rounds(self):
        while True:
            await asyncio.sleep(0)
            self.log.append("round")

    def runs(self, name):
        """Returns the length of each unbroken run of this name in the log."""
        return [len(list(run)) for found, run in groupby(self.log) if found == name]


@pytest.fixture
def work(monkeypatch):
    work = Work()
    monkeypatch.setattr(slices, "time", SimpleNamespace(monotonic=lambda: work.now))
    return work


def on_gate_loop(work, *jobs, watched=None):
    async def run():
        if watched:
            asyncio.get_running_loop().add_reader(*watched)
        rounds = asyncio.create_task(work.note_rounds())
        await asyncio.gather(*map(slices.in_slices, jobs))
        rounds.cancel()

    with asyncio.Runner(loop_factory=slices.GateLoop) as runner:
        runner.run(run())


def test_a_slice_ends_after_the_step_in_which_a_hook_calls(work):
    daemon, hook = socket.socketpair()
    with daemon, hook:
        steps = work.steps("read", 14, lambda number: number == 5 and hook.send(b"?"))

        on_gate_loop(work, steps, watched=(daemon, daemon.recv, 1))

    assert work.runs("read") == [5, 1, 5, 3]


def test_a_hook_that_calls_late_in_a_pause_gets_as_many_rounds_as_any(work):
    daemon, hook = socket.socketpair()

    def call_in(rounds):
        if rounds:
            asyncio.get_running_loop().call_soon(call_in, rounds - 1)
        else:
            hook.send(b"?")

    with daemon, hook:
        steps = work.steps("read", 6, lambda number: number == 4 and call_in(4))

        on_gate_loop(work, steps, watched=(daemon, lambda: work.log.append(daemon.recv(1))))

    after_call = work.log[work.log.index(b"?") :]
    assert after_call.index("read") >= 6


def test_work_goes_on_although_a_socket_is_always_ready(work):
    daemon, hook = socket.socketpair()
    with daemon, hook:
        hook.send(b"?")

        on_gate_loop(work, work.steps("read", 5), watched=(daemon, lambda: None))

    assert work.runs("read") == [1] * 5


def test_no_job_begins_a_slice_in_the_pause_of_another(work):
    on_gate_loop(work, work.steps("read", 20), work.steps("list", 21))

    assert (work.runs("read"), work.runs("list")) == ([5] * 4, [1] + [5] * 4)
    assert min(work.runs("round")[1:-1]) >= 6


def test_a_job_takes_one_step_at_a_time_after_an_answer_to_a_program(work):
    steps = work.steps("read", 9, lambda number: number == 4 and slices.note_answer_to_program())

    on_gate_loop(work, steps)

    assert work.runs("read") == [5, 1, 1, 2]


async def test_two_jobs_outside_the_daemon_do_not_take_each_other_for_a_busy_loop(work):
    rounds = asyncio.create_task(work.note_rounds())

    await asyncio.gather(slices.in_slices(work.steps("load", 200), bulk=True), slices.in_slices(work.steps("seek", 10)))

    rounds.cancel()
    assert work.runs("seek") == [2] * 5
