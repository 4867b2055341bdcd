"""These fixtures apply to every test of the screen."""

import asyncio

import pytest
from textual.pilot import Pilot


@pytest.fixture(autouse=True)
def _press_waits_for_queued_keys(monkeypatch):
    """Textual's pilot knows only its own queues, and would return while tower's still holds a key."""
    press = Pilot.press

    async def press_and_wait(pilot, *keys):
        await press(pilot, *keys)
        if feeder := pilot.app.type_ahead._feeder:
            await asyncio.wait([feeder])

    monkeypatch.setattr(Pilot, "press", press_and_wait)
