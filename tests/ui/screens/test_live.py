"""These tests drive the live screen by its keys. `pytest --snapshot-update` redraws the pictures in snapshots/."""

import pytest

from tests.support.scene import NOON, Scene, busy, in_waves
from tests.support.screen import SIZES, select, settles, shows
from tower.core import events as ev
from tower.core.errors import TowerError
from tower.core.view import hosts
from tower.core.view.types import HostLink, View

pytestmark = pytest.mark.usefixtures("in_utc")


PICTURES = {
    "main": ([], "by your pause"),
    "read": (["enter"], "1 failed"),
    "detail": (["enter", "enter"], "(exit 1)"),
    "files": (["f"], "go to the writer"),
    "orders": (["O"], "Standing orders"),
    "kill": (["j", "x"], "Kill?"),
    "question": (["n", "y"], "always"),
    "review": (["d"], "Verdict"),
    "help": (["?"], "this help"),
}


@SIZES
@pytest.mark.parametrize("name", PICTURES)
def test_picture(snap_compare, size, name):
    keys, words = PICTURES[name]

    async def arrive(pilot):
        await select(pilot, "cart")
        await pilot.press(*keys)
        await shows(pilot, words)
        await settles(pilot)

    assert snap_compare(busy(answerable=name == "question").app(), terminal_size=size, run_before=arrive)


@SIZES
@pytest.mark.parametrize(
    ("name", "thread", "key", "words"),
    [
        ("tree", "migrate", "escape", "wave 2 of 6"),
        ("form", "migrate", "w", "Waves on migrate"),
        ("load", "route-06", "enter enter", "peak"),
    ],
    ids=["tree", "form", "load"],
)
def test_picture_of_waves(snap_compare, size, name, thread, key, words):
    async def arrive(pilot):
        await select(pilot, thread)
        await pilot.press(*key.split())
        await shows(pilot, words)
        await settles(pilot)
        if name == "form":
            await shows(pilot, "Starting the 16")
            pilot.app.focused.cursor_blink = False

    assert snap_compare(in_waves().app(), terminal_size=size, run_before=arrive)


async def test_waves_budgets_tools_and_auto_by_key():
    scene = busy()
    async with scene.app().run_test() as pilot:
        await select(pilot, "audit")
        for keys, words in [
            (["w", *"3 --gap 1m", "enter"], "waves 3 (1m apart) on audit"),
            (["w", "5", "enter"], "waves 5 (1m apart) on audit"),
            (["b", *"100k", "enter"], "budget of 100k tokens on audit"),
            (["c", *"external ask", "enter"], "tools external ask on audit"),
            (["t"], "throttle auto on audit"),
        ]:
            await pilot.press(*keys)
            await shows(pilot, words, "reaches")
            assert str(scene.model.orders[-1]) == words
        await shows(pilot, "SPEND", "raise the budget to go on")
        await select(pilot, "lockfile")
        await pilot.press("b", *"2M", "enter")
        await shows(pilot, "budget of 2.00M tokens on audit")


@SIZES
def test_picture_of_hosts(snap_compare, size):
    def seen(host, scene):
        view = scene.view()
        rows = (hosts.row_from(host, row, 0) for row in view.rows.values())
        return View(view.at, {row.id: row for row in rows}, hosts.overview_from(host, view.overview, 0))

    here, lost = busy(), HostLink("gpu1", "it has stopped answering", False, NOON + 251)
    parts = [
        (HostLink("local"), seen("local", Scene())),
        (HostLink("box2"), seen("box2", here)),
        (lost, hosts.stale(seen("gpu1", in_waves()), lost)),
    ]
    scene = Scene()
    scene.now, scene.view = here.now, lambda *_: hosts.merged(parts, here.now)

    async def describe(request, expected):
        raise TowerError("not asked here")

    scene.answer = describe
    assert snap_compare(scene.app(), terminal_size=size, run_before=lambda pilot: shows(pilot, "gpu1 stale 40s"))


@SIZES
def test_picture_of_nothing(snap_compare, size):
    scene = Scene()
    scene.older = 3
    assert snap_compare(scene.app(), terminal_size=size, run_before=lambda pilot: shows(pilot, "simulated swarm"))


async def test_each_key_gives_its_order_to_the_selected_subtree():
    scene = busy()
    async with scene.app().run_test() as pilot:
        await select(pilot, "audit")
        for key, words, added in [
            ("p", "pause on audit", ["pause on audit"]),
            ("p", "resumed audit", []),
            ("-", "throttle 1 on audit", ["throttle 1 on audit"]),
            ("+", "throttle 2 on audit", ["throttle 2 on audit"]),
            ("0", "lifted throttle", []),
            ("s", "serialize on audit", ["serialize on audit"]),
            ("u", "undone", []),
            ("P", "pause on all", ["pause on all"]),
            ("P", "lifted pause on all", []),
        ]:
            await pilot.press(key)
            await shows(pilot, words)
            assert list(map(str, scene.model.orders))[2:] == added


async def test_kill_waits_for_a_yes_and_acts_on_every_mark():
    scene = busy()
    async with scene.app().run_test() as pilot:
        await select(pilot, "orders")
        await pilot.press("space", "space")
        for answer, words in (("n", "nothing was changed"), ("y", "done.")):
            assert scene.performed == []
            await pilot.press("x")
            await shows(pilot, "Kill?")
            await pilot.press("enter", "k", answer)
            await shows(pilot, words)
        assert scene.performed == [("kill", "orders"), ("kill", "cart")]


async def test_typed_orders_and_their_errors():
    scene = busy()
    async with scene.app().run_test() as pilot:
        await shows(pilot, "all swarms")
        await pilot.press(":", *"pause nobody", "enter")
        await shows(pilot, "no thread matches 'nobody'")
        await pilot.press(":", *"throttle model:m 8", "enter")
        await shows(pilot, "throttle 8 on model:m")
        await pilot.press("O", "j", "j", "enter")
        await shows(pilot, "lifted throttle 8")
        assert len(scene.model.orders) == 2


async def test_a_conflicts_alert_offers_its_remedies_for_the_threads_in_it_wherever_the_cursor_is():
    scene = busy()
    async with scene.app().run_test() as pilot:
        await select(pilot, "audit")
        await shows(pilot, "FILE", "1 protect 2 serial 3 merge")
        for key, words in (("1", "guard protect on shop"), ("2", "serialize on shop"), ("e", "guard protect on audit")):
            await pilot.press(key)
            await shows(pilot, words)
        await pilot.press("3")
        await shows(pilot, "Recover?")
        await pilot.press("y")
        await shows(pilot, "done.")
        assert scene.performed == [("recover", "/home/dev/shop/src/models.py")]


async def test_a_minus_typed_into_the_prompt_is_no_order():
    scene = busy()
    async with scene.app().run_test() as pilot:
        await shows(pilot, "all swarms")
        await pilot.press("/", *"gpt-5", "enter")
        await shows(pilot, "filter: gpt-5")
        assert len(scene.changes) == 2


async def test_older_swarms_are_a_key_away():
    scene = Scene()
    scene.agent("ancient", None, [1])
    scene.tell(ev.TurnEnded, "ancient", "done")
    scene.wait(7200)
    async with scene.app().run_test() as pilot:
        await shows(pilot, "show 1 older swarm")
        await pilot.press("a")
        assert "done" in await shows(pilot, "ancient", "codex")


@pytest.mark.parametrize("key", ["?", "$"])
async def test_the_tree_follows_a_terminal_that_was_resized_while_it_was_covered(key):
    async def picture(first_size):
        async with busy().app().run_test(size=first_size) as pilot:
            await select(pilot, "cart")
            await pilot.press(key)
            await pilot.resize_terminal(170, 30)
            await pilot.press("escape")
            await shows(pilot, "reindex", "asking", "│")
            return pilot.app.screen._tree.size, pilot.app.screen._tree._width

    assert await picture((80, 24)) == await picture((170, 30))


async def test_a_filter_that_matches_nothing_says_so():
    async with busy().app().run_test() as pilot:
        await shows(pilot, "all swarms")
        await pilot.press("/", *"zz")
        await shows(pilot, "Nothing matches.")
