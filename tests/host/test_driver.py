"""The driver notices when the real wall clock jumps."""

import time

import pytest

from tower.core import events as ev
from tower.core.orders import parse
from tower.core.tickets import Granted, Ticket
from tower.host.change_signal import ChangeSignal
from tower.host.changes import Observed, OrdersSet, Tick
from tower.host.driver import ModelDriver


@pytest.mark.parametrize("by", [-3600, 8 * 3600])
def test_a_throttle_holds_and_then_frees_its_slot_across_a_jump(monkeypatch, by):
    effects = []
    driver = ModelDriver(ChangeSignal(), [effects.extend])
    driver.apply(OrdersSet([parse.rule("throttle all 1")]))
    for name in ("a", "b"):
        now = time.time()
        events = [ev.ThreadDescribed(name, now), ev.TurnStarted(name, now)]
        driver.apply(Observed(events, Ticket(name, "model", now, deadline=now + 570)))

    def granted():
        return [effect.ticket.thread for effect in effects if isinstance(effect, Granted)]

    real_time = time.time
    monkeypatch.setattr(time, "time", lambda: real_time() + by)
    driver.apply(Tick())
    assert granted() == ["a"]
    driver.apply(Observed([ev.RequestEnded("a", time.time())]))
    assert granted() == ["a", "b"]
