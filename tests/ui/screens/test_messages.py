"""These tests send messages, and kill with a reason, from the live screen."""

from textual import events

from tests.support.scene import busy
from tests.support.screen import select, shows
from tower.link import messages as msg


async def test_a_message_goes_to_the_selected_thread_alone_unless_tab_widens_it():
    scene = busy()
    async with scene.app().run_test() as pilot:
        await select(pilot, "search")
        await pilot.press("m", "enter")
        await shows(pilot, "the message is empty")
        await pilot.press(*"xq", "enter")
        await pilot.press("m")
        await shows(pilot, "To search alone, without the 2 live threads below")
        pilot.app.post_message(events.Paste("one\ntwo"))
        await shows(pilot, "│ two")
        await pilot.press("tab", "enter", "m", "a", "escape")
        await shows(pilot, "all swarms")
    assert scene.performed == [msg.Tell("search", "xq", alone=True), msg.Tell("search", "one\ntwo", alone=False)]


async def test_a_kill_takes_a_reason_and_can_still_be_cancelled_there():
    scene = busy()
    async with scene.app().run_test() as pilot:
        await select(pilot, "search")
        for keys, words in ((["escape"], "nothing was changed"), ([*"v2", "enter"], " done.")):
            await pilot.press("x")
            await shows(pilot, "r kill with a reason")
            await pilot.press("r")
            await shows(pilot, "The parent is told this")
            await pilot.press(*keys)
            await shows(pilot, words)
    assert scene.performed == [msg.Perform("kill", "search", reason="v2")]
