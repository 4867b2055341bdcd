"""These tests drive the list of past swarms, the timeline and the lanes by keys and the mouse."""

import string

import pytest

from tests.support.scene import Scene, night
from tests.support.screen import SIZES, lines, select, shows
from tower.core import events as ev
from tower.core.replay.playhead import Playhead
from tower.ui.app import TowerApp
from tower.ui.panes.timeline_bar import TimelineBar, gutter_width
from tower.ui.preferences import Preferences
from tower.ui.screens.replay import ReplayScreen

pytestmark = pytest.mark.usefixtures("in_utc")


async def replaying(pilot):
    await shows(pilot, "all swarms")
    await pilot.press("r")
    await shows(pilot, "> ", "migrate")
    await pilot.press("enter")
    await shows(pilot, "REPLAY paused")


@SIZES
@pytest.mark.parametrize(
    ("name", "keys", "words"),
    [("list", ["escape"], "PAST SWARMS"), ("timeline", [*"0nnn]"], "by your pause"), ("lanes", ["v"], "retrying")],
    ids=["list", "timeline", "lanes"],
)
def test_picture(snap_compare, size, name, keys, words):
    async def arrive(pilot):
        await replaying(pilot)
        await pilot.press(*keys)
        await shows(pilot, words)

    assert snap_compare(night().app(), terminal_size=size, run_before=arrive)


async def test_the_list_is_filtered_and_sorted():
    async with night().app().run_test() as pilot:
        await shows(pilot, "all swarms")
        await pilot.press("r", "S")
        await shows(pilot, "> ", "Audit", "31.40")
        await pilot.press("/", *"opencode", "enter")
        await shows(pilot, "1 swarm", "412k")
        await shows(pilot, "/home/dev/site", "the logs are gone")
        await pilot.press("escape")
        await shows(pilot, "4 swarms")
        await pilot.press("escape")
        await shows(pilot, "LIVE")


@pytest.mark.parametrize("limit", ["2", "auto"])
async def test_a_throttle_shows_its_limit_though_the_slots_in_use_are_not_recorded(limit):
    scene = Scene()
    scene.agent("solo", None, [1])
    scene.order(f"throttle all {limit}")
    scene.wait(5)
    scene.tell(ev.TurnEnded, "solo", "done")
    async with TowerApp(lambda: ReplayScreen(scene.timeline()), Preferences()).run_test(size=(80, 24)) as pilot:
        await shows(pilot, "all swarms", f"?/{limit}")


async def test_marks_lead_through_the_story():
    async with night().app().run_test(size=(120, 32)) as pilot:
        await replaying(pilot)
        await pilot.press("0")
        for words in ("waves 3", "routes.py", "pause on route-5", "is lifted", "429", "route-8 failed"):
            await pilot.press("n")
            await shows(pilot, words)
        await shows(pilot, ">", "route-8", "failed")
        await pilot.press("n")
        await shows(pilot, "no mark after this")
        await pilot.press("N")
        await shows(pilot, ">", "route-9", "retrying")


async def test_play_runs_to_the_end_and_a_click_seeks():
    async with night().app().run_test() as pilot:
        await replaying(pilot)
        await pilot.press("0", *">" * 9)
        await shows(pilot, "paused 1000x", "12:00:00")
        await pilot.press("space")
        await shows(pilot, "paused 1000x", "12:04:53")
        await pilot.click(TimelineBar, offset=(gutter_width(80) + 27, 1))
        await shows(pilot, "12:02:26")
        await pilot.press(*"<" * 9)
        await shows(pilot, "paused 0.5x")


async def test_a_rewind_has_no_key_that_reaches_an_agent():
    scene = night()
    asked, answer = [], scene.answer

    async def counted(request, expected):
        asked.append(type(request).__name__)
        return await answer(request, expected)

    scene.answer = counted
    async with scene.app().run_test() as pilot:
        await select(pilot, "route-5")
        await pilot.press("[")
        await shows(pilot, "REPLAY")
        await shows(pilot, ">", "route-5")
        keys = sorted(set(string.ascii_letters + string.digits + "-+=:") - set("qfOd"))
        await pilot.press("d")
        await shows(pilot, "REVIEW")
        await pilot.press("a", "r", "e", "m", "u", "3", "escape")
        await pilot.press(*keys, "?")
        await shows(pilot, "No key here can reach an agent")
        assert not any("kill" in line or "serial" in line for line in lines(pilot))
        assert set(asked) <= {"Describe", "Read", "ExaminePast"}
        await pilot.press("escape", "escape")
        await shows(pilot, "LIVE")
        await pilot.press("P")
        await shows(pilot, "pause on all")


def test_idle_time_is_skipped_and_a_step_is_one_event():
    timeline = night().timeline()
    ticks = {}
    for skips in (True, False):
        head = Playhead(timeline, timeline.start)
        head.speed, head.skips_idle, head.playing, ticks[skips] = 1, skips, True, 0
        while head.playing:
            head.advance(1)
            ticks[skips] += 1
    assert ticks[False] >= timeline.end - timeline.start > 2 * ticks[True]
    head.step(forward=False)
    assert head.at == timeline.moments[-2]
    head.step(forward=True)
    assert head.at == timeline.end
