"""Keys that are typed in a burst, or ahead of a slow host's reply, act as if they had been typed slowly."""

import asyncio

import pytest

from tests.support.scene import busy, night
from tests.support.screen import select, shows, type_ahead, until
from tower.core.errors import TowerError
from tower.link import messages as msg
from tower.ui import type_ahead as queue

pytestmark = pytest.mark.usefixtures("in_utc")


@pytest.fixture(autouse=True)
def _no_wait_runs_out(monkeypatch):
    monkeypatch.setattr(queue, "_MAX_LOADING_WAIT_S", 60)
    monkeypatch.setattr(queue, "_MAX_QUEUE_WAIT_S", 60)


def with_slow_replies(scene, before_reply=lambda request: asyncio.sleep(0.05)):
    answer = scene.answer

    async def slowly(request, expected):
        await before_reply(request)
        return await answer(request, expected)

    scene.answer = slowly
    return scene


def orders(scene):
    return [str(order) for order in scene.model.orders]


async def test_the_letters_of_a_kills_reason_are_no_controls_and_the_key_after_it_is_one():
    scene = with_slow_replies(busy())
    before = orders(scene)
    async with scene.app().run_test() as pilot:
        await shows(pilot, "all swarms")
        type_ahead(pilot, "slash", *"search", "enter", "x", "r", *"stop", "enter", "O")
        await shows(pilot, "Standing orders")
        await until(pilot, lambda: scene.performed)
        assert scene.performed == [msg.Perform("kill", "search", reason="stop")]
        assert orders(scene) == before


async def test_keys_for_a_review_that_cannot_be_opened_do_not_reach_the_tree():
    async def refuse_review(request):
        if isinstance(request, msg.Examine):
            await asyncio.sleep(0.05)
            raise TowerError("the host went away")

    scene = with_slow_replies(busy(), refuse_review)
    before = orders(scene)
    async with scene.app().run_test() as pilot:
        await select(pilot, "search")
        type_ahead(pilot, "d", "e")
        await shows(pilot, "the host went away")
        await pilot.press("O")
        await shows(pilot, "Standing orders")
        assert orders(scene) == before


async def test_escape_gives_up_waiting_for_a_host_that_does_not_answer(monkeypatch):
    asked = asyncio.Event()

    async def never_preview(request):
        if isinstance(request, msg.Preview):
            asked.set()
            await asyncio.Future()

    monkeypatch.setattr(queue, "_CANCELLABLE_AFTER_S", 0)
    scene = with_slow_replies(busy(answerable=True), never_preview)
    async with scene.app().run_test() as pilot:
        await select(pilot, "search")
        type_ahead(pilot, "x", "y")
        await asked.wait()
        await pilot.press("escape", "O")
        await shows(pilot, "Standing orders")
        assert (len(pilot.app.screen_stack), scene.performed) == (2, [])


async def test_a_login_that_a_fetch_waits_for_gets_its_keys():
    passwords = []

    async def log_in(request):
        if isinstance(request, msg.Examine):
            passwords.append(await app.ask("Password:", secret=True))

    app = with_slow_replies(busy(), log_in).app()
    async with app.run_test() as pilot:
        await select(pilot, "cart")
        await pilot.press("d")
        await shows(pilot, "Password:")
        type_ahead(pilot, *"pw", "enter")
        await shows(pilot, "Verdict")
        assert passwords == ["pw"]


async def test_a_prompt_is_not_answered_unseen_and_a_reason_that_was_typed_ahead_is_kept():
    scene = with_slow_replies(busy(answerable=True))
    async with scene.app().run_test() as pilot:
        await shows(pilot, "ASK")
        type_ahead(pilot, "y", "y", "r", *"nay", "enter")
        await shows(pilot, "│", "nay")
        await shows(pilot, "nothing is answered yet")
        await shows(pilot, "│  enter reject")
        assert scene.performed == []
        await pilot.press("enter")
        await shows(pilot, "answered")
        assert scene.performed == [("1", ["reject"], "nay")]


async def test_a_search_of_past_swarms_opens_its_hit():
    scene = night()
    past = scene.past()

    async def search(text, limit, found=past.search):
        await asyncio.sleep(0.05)
        async for reply in found(text, limit):
            yield reply

    past.search = search
    scene.past = lambda: past
    async with scene.app().run_test() as pilot:
        await shows(pilot, "all swarms")
        type_ahead(pilot, "r", "slash", *"refund", "enter", "enter")
        await shows(pilot, ">", "route-6")
        await shows(pilot, "REPLAY")


async def test_an_entry_of_a_transcript_that_is_still_loading_is_found_and_copied():
    async with with_slow_replies(busy()).app().run_test() as pilot:
        await select(pilot, "cart")
        type_ahead(pilot, "enter", "slash", *"alias", "enter", "c")
        await shows(pilot, "copied")
        assert pilot.app.clipboard.startswith("Two steps")
