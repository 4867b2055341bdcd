"""A step of the wall clock moves every start time that psutil reports, and must not make a live agent look dead."""

import time

import psutil
import pytest

from tower.system import processes


@pytest.mark.parametrize("step", [3600, -3600])
def test_a_process_is_still_itself_after_a_step_of_the_clock(home, monkeypatch, step):
    agent = home.start("sleep", "300")
    started_by = time.time()
    machine = processes.LocalMachine()
    known = machine.process(agent.pid, started_by, None)
    create_time = psutil.Process.create_time

    monkeypatch.setattr(psutil.Process, "create_time", lambda process: create_time(process) + step)

    assert machine.condition(known) == "running"
    assert machine.process(agent.pid, started_by, None) == known
