"""Keys of the user's own, the palette, the mouse, and a screen with no controls."""

import pytest
from textual import events

from tests.support.hooks import orders
from tests.support.scene import busy
from tests.support.screen import lines, select, shows
from tower import config, keymap
from tower.core.errors import TowerError
from tower.ui.tree.widget import ThreadTree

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
        assert list(map(str, scene.gate.orders))[2:] == ["pause on audit", "serialize on lockfile"]
        await pilot.press("?")
        await shows(pilot, "s P pause or resume")
        await pilot.press("escape", "ctrl+p", *"serialize")
        await shows(pilot, "serialize: one thread", "(f5)")
        await pilot.press("escape", "ctrl+p", *"kill")
        await shows(pilot, "kill: kill; asks first")
        await pilot.press("enter")
        await shows(pilot, "Kill?")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('paws = "f5"', "paws: unknown action"),
        ('kill = "k"', "'k' is both kill and up"),
        ('kill = "Ctrl-X"', "'Ctrl-X' cannot be assigned"),
        ('kill = "esc"', "'esc' cannot be assigned"),
        ("kill = 3", "keys.kill: must be a key in quotes"),
    ],
)
def test_a_wrong_key_is_named_with_its_file(tmp_path, text, cause):
    (path := tmp_path / "config.toml").write_text(f"[keys]\n{text}\n")
    with pytest.raises(TowerError) as raised:
        config.load(path)
    assert (str(path) in str(raised.value), cause in str(raised.value)) == (True, True)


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


async def test_the_wheel_moves_the_cursor_and_a_double_click_opens():
    async with busy().app().run_test() as pilot:
        await shows(pilot, ">", "shop")
        tree = pilot.app.screen.query_one(ThreadTree)
        tree.post_message(events.MouseScrollDown(tree, 5, 1, 0, 1, 0, False, False, False))
        await shows(pilot, ">", tree.lines[4].key)
        await pilot.double_click(tree, offset=(5, 2))
        await shows(pilot, f"shop/{tree.lines[2].key}")
        await shows(pilot, "│", "Tokens")
