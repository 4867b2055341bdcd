"""These tests search the list of past swarms by keys."""

import asyncio

import pytest

from tests.support.scene import HITS, NOON, night
from tests.support.screen import SIZES, lines, shows
from tower.core.errors import TowerError
from tower.link import messages as msg
from tower.ui.app import TowerApp
from tower.ui.preferences import Preferences
from tower.ui.screens.swarms import SwarmListScreen

pytestmark = pytest.mark.usefixtures("in_utc")


def listing(past):
    return TowerApp(lambda: SwarmListScreen(past, lambda: NOON), Preferences())


async def search(pilot, text):
    await shows(pilot, "4 swarms")
    await pilot.press("/", *text, "enter")


@SIZES
@pytest.mark.parametrize("name", ["search"])
def test_picture(snap_compare, size, name):
    async def arrive(pilot):
        await search(pilot, "old client")
        await shows(pilot, "2 swarms")
        await pilot.press("j")
        await shows(pilot, ">Hit")

    assert snap_compare(listing(night().past()), terminal_size=size, run_before=arrive)


async def test_a_chosen_hit_opens_the_replay_at_its_moment_and_on_its_thread():
    async with listing(night().past()).run_test(size=(120, 32)) as pilot:
        await search(pilot, "OLD cli")
        await shows(pilot, ">1/2", "rg -n")
        await pilot.press("n")
        await shows(pilot, ">2/2", "The refund route")
        await pilot.press("enter")
        await shows(pilot, "REPLAY paused", "12:02:20")
        await shows(pilot, "> ", "route-6", "running")
        await pilot.press("escape", "escape")
        await shows(pilot, "4 swarms")


async def test_a_slow_search_shows_its_progress_and_is_followed_by_one_for_what_was_typed_since():
    past = night().past()
    asked = []
    indexed = asyncio.Event()

    async def slow_search(text, limit):
        asked.append(text)
        yield msg.Found([], progress=0.5)
        await indexed.wait()
        yield msg.Found(HITS if text == "zz" else HITS[:1], more=7)
        raise TowerError("box2: the link was lost")

    past.search = slow_search
    async with listing(past).run_test() as pilot:
        await shows(pilot, "4 swarms")
        await pilot.press("/", "z")
        await shows(pilot, "searching", "50%")
        assert not any("Nothing matches" in line for line in lines(pilot))
        await pilot.press("z")
        indexed.set()
        await shows(pilot, "2 swarms", "newest 3 hits only")
        await shows(pilot, "box2: the link was lost")
        assert asked == ["z", "zz"]


async def test_what_is_typed_stays_text():
    async with listing(night().past()).run_test() as pilot:
        await search(pilot, '[b]"*')
        await shows(pilot, 'filter: [b]"*')
        await shows(pilot, "Nothing matches")
