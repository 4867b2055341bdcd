"""These tests cover the bindings, the user's own keys, the palette, and the screens that have no controls."""

from types import SimpleNamespace
from typing import ClassVar

import pytest
from textual.binding import Binding

from tests.support.hooks import orders
from tests.support.scene import busy, night
from tests.support.screen import lines, select, settles, shows
from tower import keymap
from tower.link import messages as msg
from tower.ui.app import TowerApp
from tower.ui.keys import bind
from tower.ui.preferences import Preferences
from tower.ui.screens.live import LiveScreen
from tower.ui.screens.replay import ReplayScreen
from tower.ui.screens.swarms import SwarmListScreen

pytestmark = pytest.mark.usefixtures("in_utc")


@pytest.mark.parametrize(
    ("name", "size", "preferences", "pressed", "words"),
    [
        ("narrow", (44, 20), {}, [], "cart"),
        ("ascii", (80, 24), {"ascii_only": True}, [], "cart"),
        ("read-only", (80, 24), {"read_only": True}, ["?"], "this help"),
        ("palette", (80, 24), {"theme": "light"}, ["ctrl+p", *"pause"], "pause all"),
    ],
    ids=["narrow", "ascii", "read-only", "palette"],
)
def test_picture(snap_compare, name, size, preferences, pressed, words):
    async def arrive(pilot):
        await select(pilot, "cart")
        await pilot.press(*pressed)
        await shows(pilot, words)
        await settles(pilot)
        if name == "palette":
            pilot.app.focused.cursor_blink = False
            while any(worker.node is pilot.app.screen for worker in pilot.app.workers):
                await pilot.pause()

    assert snap_compare(busy().app(**preferences), terminal_size=size, run_before=arrive)


async def test_remapped_keys_act_and_the_footer_the_help_the_hints_and_the_palette_follow():
    scene = busy()
    own = keymap.checked({"pause": ["s"], "serialize": ["f5", ";"], "next_alert": ["N"], "down": ["J"], "kill": []})
    async with scene.app(keys=own).run_test(size=(120, 40)) as pilot:
        await select(pilot, "audit")
        assert "kill" not in await shows(pilot, "s pause", "f5 serial")
        await shows(pilot, "NEEDS YOU", "N next")
        await pilot.press("p", "x", "j", "s")
        await shows(pilot, "pause on audit")
        await pilot.press("J", ";")
        await shows(pilot, "serialize on lockfile")
        assert list(map(str, scene.model.orders))[2:] == ["pause on audit", "serialize on lockfile"]
        await pilot.press("?")
        await shows(pilot, "s P pause or resume")
        await pilot.press("escape", "ctrl+p", *"serialize")
        await shows(pilot, "serialize: one thread", "(f5)")
        await pilot.press("escape", "ctrl+p", *"kill")
        await shows(pilot, "kill: kill; asks first")
        await pilot.press("enter")
        await shows(pilot, "Kill?")


@pytest.mark.parametrize("read_only", [True, False], ids=["read-only", "control"])
async def test_read_only_leaves_no_key_that_changes_anything(read_only):
    scene = busy(answerable=True)
    async with scene.app(read_only=read_only).run_test(size=(120, 40)) as pilot:
        await select(pilot, "cart")
        await pilot.press("d")
        await shows(pilot, "Verdict")
        await pilot.press("a", "escape", "O")
        await shows(pilot, "Standing orders")
        await pilot.press("enter", "escape")
        controls = [action for action in keymap.LIVE_ACTIONS if action.is_control]
        for key in (action.keys[0] for action in controls):
            await pilot.press(key, "escape")
        assert ((len(scene.changes), scene.performed) == (2, [])) == read_only
        await pilot.press("?")
        await shows(pilot, "this help")
        drawn = "\n".join(lines(pilot))
        assert any(words in drawn for words in ("kill", "1 protect", "y answers", "type an order")) != read_only


def test_read_only_refuses_commands_that_change_things(attached):
    for words in (["pause", "all"], ["detach", "--yes"], ["daemon", "stop"], ["config", "--init"]):
        refused = attached.tower("--read-only", *words, check=False)
        assert (refused.returncode, "--read-only" in refused.stderr) == (2, True)
    assert orders(attached) == []
    assert "running" in attached.tower("--read-only", "ls").stdout


def bound_actions(pilot):
    return {active.binding.id for active in pilot.app.screen.active_bindings.values() if active.binding.id}


def palette_actions(pilot):
    """Opens the palette, and returns the names of the actions that it was given."""
    listed = []
    pilot.app.search_commands = lambda commands, placeholder: listed.extend(title for title, _ in commands)
    pilot.app.screen.action_palette()
    return {title.partition(":")[0].replace(" ", "_") for title in listed}


@pytest.mark.parametrize("read_only", [True, False], ids=["read-only", "control"])
async def test_each_screen_binds_its_actions_and_only_the_live_one_offers_controls(read_only):
    controls = {action.name for action in keymap.LIVE_ACTIONS if action.is_control}
    async with night().app(read_only=read_only).run_test() as pilot:
        for key, words, screen in (
            ("escape", "all swarms", LiveScreen),
            ("r", "PAST SWARMS", SwarmListScreen),
            ("enter", "REPLAY", ReplayScreen),
        ):
            await pilot.press(key)
            await shows(pilot, words)
            assert type(pilot.app.screen) is screen
            offered_controls = controls if screen is LiveScreen and not read_only else set()
            assert bound_actions(pilot) == {action.name for action in screen.ACTIONS} - controls | offered_controls
            assert palette_actions(pilot) & controls == offered_controls


@pytest.mark.parametrize(
    ("screen", "read_only", "runs"),
    [(LiveScreen, False, True), (LiveScreen, True, False), (ReplayScreen, False, False)],
    ids=["live", "read-only", "replay"],
)
async def test_an_action_that_is_missing_from_the_table_counts_as_a_control(screen, read_only, runs):
    scene, calls = night(), []

    class Extended(screen):
        BINDINGS: ClassVar = [Binding("f9", "undeclared", priority=True)]

        def action_undeclared(self):
            calls.append("undeclared")

    def first_screen():
        if screen is ReplayScreen:
            return Extended(scene.timeline())
        source = SimpleNamespace(views=scene.views, ask=scene.answer)
        return Extended(source, scene.past(), clock=lambda: scene.now)

    async with TowerApp(first_screen, Preferences(read_only=read_only)).run_test() as pilot:
        await shows(pilot, "all swarms")
        await pilot.press("f9", "?")
        await shows(pilot, "this help")
        assert bool(calls) == runs


def test_a_control_cannot_be_bound_under_the_name_of_a_harmless_action():
    with pytest.raises(ValueError, match="cannot be bound"):
        bind(keymap.HELP, LiveScreen.action_kill)


@pytest.mark.slow
async def test_every_assignable_key_can_be_given_to_an_action_and_none_acts_in_the_prompt():
    scene, undone = busy(), []
    answer = scene.answer

    async def count_undos(request, expected):
        if isinstance(request, msg.Undo):
            undone.append(request)
            return msg.TextReply([f"undone {len(undone)}."])
        return await answer(request, expected)

    scene.answer = count_undos
    remapped = keymap.checked({name: [] for name in keymap.REMAPPABLE} | {"undo": keymap.ASSIGNABLE_KEYS})
    async with scene.app(keys=remapped).run_test() as pilot:
        await shows(pilot, "all swarms")
        await pilot.app.screen.run_action("filter")
        await pilot.press("a", "-", ",", "f5", "down", "escape")
        assert undone == []
        await pilot.press(*keymap.ASSIGNABLE_KEYS)
        await shows(pilot, f"undone {len(keymap.ASSIGNABLE_KEYS)}.")
