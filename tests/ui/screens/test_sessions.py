"""The live screen tells sessions apart, says which one needs its user, and offers what fits the selection."""

import pytest

from tests.support.scene import busy, sessions
from tests.support.screen import lines, select, settles, shows
from tower.core import events as ev

pytestmark = pytest.mark.usefixtures("in_utc")


@pytest.mark.parametrize("size", [(80, 24), (120, 32), (200, 50)], ids=["80x24", "120x32", "200x50"])
def test_picture(snap_compare, size):
    async def arrive(pilot):
        await shows(pilot, "TURN")
        await pilot.press("n")
        await shows(pilot, "said", "Add the header too?")
        await settles(pilot)

    assert snap_compare(sessions().app(), terminal_size=size, run_before=arrive)


async def test_each_row_says_what_its_session_is_about_and_how_it_stands():
    async with sessions().app().run_test(size=(130, 32)) as pilot:
        await shows(pilot, "1 your turn", "3 running", "5 done")
        await shows(pilot, "shop: port to v2", "main", "waiting", "tests failed: payments")
        await shows(pilot, "billing: Limit the log", "rate-limits", "your turn")
        await shows(pilot, "site: Translate", "korean", "watch", " ? ")
        await shows(pilot, "▸ shop: audit", "done", "untested: lockfile")
        assert not any(" licences " in line or " open " in line for line in lines(pilot))


async def test_trends_share_one_scale():
    async with sessions().app().run_test(size=(120, 32)) as pilot:
        await shows(pilot, " auth ", "▃▄▆▆▆")
        await shows(pilot, " orders ", "▂▃▃▃▃")


async def test_an_order_leaves_the_header_when_its_swarm_ends():
    scene = busy()
    scene.order("throttle audit 3")
    async with scene.app().run_test() as pilot:
        await shows(pilot, "3 orders")
        for name in ("lockfile", "audit"):
            scene.tell(ev.TurnEnded, name, "done", answer="Done.")
        await shows(pilot, "2 orders")


async def test_the_footer_lists_what_can_be_done_to_the_selection():
    scene = sessions()
    scene.order("pause auth")
    async with scene.app().run_test(size=(160, 32)) as pilot:
        for name, offered, left_out in [
            ("billing", "m reply  i dismiss  enter read", "kill"),
            ("orders", "m tell  enter read  p pause  - + throttle  x kill", "diff"),
            ("auth", "p resume", "p pause"),
            ("payments", "enter read  d diff", "tell"),
            ("Translate", "enter read  A attach", "pause"),
        ]:
            await select(pilot, name)
            assert left_out not in await shows(pilot, offered, "? help")
        await pilot.press("g")
        await shows(pilot, "p pause all", "x kill all")
        await pilot.press("j", "space", "space")
        await shows(pilot, "p pause 2 marked")


async def test_a_dismissed_session_is_idle_and_a_message_goes_at_the_next_key():
    scene = sessions()
    async with scene.app().run_test() as pilot:
        await shows(pilot, "TURN")
        await pilot.press("n", "i")
        await shows(pilot, "dismissed")
        assert scene.performed == [("dismiss", "billing")]
        scene.tell(ev.TurnDismissed, "billing", scene.tree.threads["billing"].ending.at)
        await shows(pilot, "billing", "idle")
        await pilot.press("k")
        assert not any("dismissed" in line or "NEEDS YOU" in line for line in lines(pilot))


async def test_the_details_give_the_latest_prompt_beside_the_first():
    async with sessions().app().run_test(size=(120, 32)) as pilot:
        await select(pilot, "billing")
        await pilot.press("enter", "enter")
        await shows(pilot, "Task", "Limit the rate.")
        await shows(pilot, "Prompt", "Limit the login too.")


async def test_a_form_gives_the_order_of_its_fields_and_stays_open_on_a_fault():
    scene = busy()
    async with scene.app().run_test() as pilot:
        await select(pilot, "audit")
        await pilot.press("w", "3", "tab", "9", "enter")
        await shows(pilot, "'9' is not a duration")
        await pilot.press("s", "down", "y", "enter")
        await shows(pilot, "waves 3", "reaches")
        assert (scene.model.orders[-1].gap, scene.model.orders[-1].confirm) == (9, True)
        await pilot.press("b", "tab", *"20", "tab", "5", "enter")
        await shows(pilot, "$20.00", "5 spawns", "reaches")
        await pilot.press("c", *"shared", "tab", "1", "enter")
        await shows(pilot, "tools shared 1 on audit")
        given = len(scene.changes)
        await pilot.press("b", "1", "escape")
        await shows(pilot, "? help")
        assert len(scene.changes) == given
