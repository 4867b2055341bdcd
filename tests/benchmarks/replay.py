"""This benchmark measures how large a recording of the runaway is, and how long a seek in it takes."""

import asyncio
import random
import time
from statistics import quantiles

from tests.benchmarks.opening import record
from tests.support.home import Home
from tower.archive import Archive
from tower.config import Config
from tower.ui.app import TowerApp
from tower.ui.preferences import Preferences
from tower.ui.screens.replay import ReplayScreen

SEEKS = 200


async def _seeks(timeline):
    """Times each seek from the key's action until every line of the screen has been drawn."""
    rng, taken = random.Random(1), []
    async with TowerApp(lambda: ReplayScreen(timeline), Preferences()).run_test(size=(120, 32)) as pilot:
        screen = pilot.app.screen
        for _ in range(SEEKS):
            screen.seek_by(-1)
            await pilot.pause(0)
            began = time.perf_counter()
            screen.seek_by(rng.random())
            screen._redraw()
            screen._compositor.render_strips()
            taken.append(time.perf_counter() - began)
    return taken


def measure(home):
    truth, export = record(home)
    stored, exported = (place.stat().st_size for place in (home.state / "recordings.db", export))
    timeline = asyncio.run(Archive(home.env, Config()).timeline(truth.root))
    began = time.perf_counter()
    for _ in timeline.prepare_seeks():
        pass
    preparing = time.perf_counter() - began
    assert (len(timeline.lanes), timeline.spent.values[-1]) == (truth.threads, truth.tokens)
    cuts = quantiles(asyncio.run(_seeks(timeline)), n=20)
    print(f"replay: {truth.threads} threads, {truth.log_bytes / 1e6:.0f} MB of logs")
    print(f"  recording {stored / truth.log_bytes:.2%} of the logs, export {exported / truth.log_bytes:.2%}")
    print(f"  preparing {preparing:.1f} s; seek to paint p50 {1000 * cuts[9]:.0f} ms, p95 {1000 * cuts[18]:.0f} ms")


def report():
    home = Home()
    try:
        measure(home)
    finally:
        home.close()
