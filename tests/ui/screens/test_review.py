"""The review screen, in a terminal, against a real daemon and the files on disk."""

import pytest

from tests.support.home import until
from tests.support.players import Player
from tests.support.scene import busy
from tests.support.screen import select, shows, type_ahead
from tests.support.tmux import Pane


async def test_a_thread_is_accepted_at_once_and_a_conflict_is_merged_only_after_a_question():
    scene = busy()
    async with scene.app().run_test(size=(80, 24)) as pilot:
        await select(pilot, "cart")
        await pilot.press("d")
        await shows(pilot, "FAILED tests/cart")
        await pilot.press("j", "j")
        for words in ("Edit by orders", "+ORDERS = 2", "Edit by cart", "+CART = 3", "Proposed merge"):
            await shows(pilot, words)
        await pilot.press("3")
        await shows(pilot, "Recover?")
        assert scene.performed == []
        await pilot.press("y")
        await shows(pilot, "done.")
        await pilot.press("g", "a")
        await shows(pilot, " done ")
        assert scene.performed == [("recover", "/home/dev/shop/src/models.py"), ("accept", "cart")]


async def test_keys_that_are_typed_ahead_move_in_the_diff_of_the_newly_selected_item():
    async with busy().app().run_test(size=(80, 24)) as pilot:
        await select(pilot, "cart")
        await pilot.press("d")
        await shows(pilot, "FAILED tests/cart")
        type_ahead(pilot, "j", "l", "G")
        await shows(pilot, ">   with tax")


@pytest.mark.slow
def test_one_file_is_edited_commented_on_and_reverted_and_a_replay_shows_the_past(home):
    home.tower("attach", "codex", "--yes")
    home.write("shop/a $(x).py", "one\n")
    ann = Player(home, "ann")
    ann.run("echo two >> 'a $(x).py'; echo new > b.py")
    home.write("bin/editor", '#!/bin/sh\nprintf %s "$1" > ~/edited\n').chmod(0o700)
    home.env["EDITOR"] = str(home.path / "bin/editor")
    pane = Pane(home, "tower", ["tower"], (80, 24))
    pane.shows("> ", "shop")
    pane.press("d")
    pane.shows("b.py", "+1 -0")

    pane.press("j")
    pane.shows(">  a $(x).py")
    pane.press("l", "G")
    pane.shows(">", "2 +two")
    pane.press("e")
    assert until(lambda: (home.path / "edited").exists() and (home.path / "edited").read_text()).endswith("a $(x).py")
    until(lambda: not home.processes("editor") and "2 +two" in pane.screen())
    pane.press("m")
    pane.shows("About a $(x).py, line 2 (`two`):")
    pane.press("-l", "Why two?")
    pane.press("Enter")
    call = {"tool_name": "Bash", "tool_input": {"command": "true"}, "tool_use_id": "next"}
    assert "line 2 (`two`):\\nWhy two?" in until(lambda: ann.hook("PostToolUse", **call))

    ann.finish()
    pane.press("h", "j")
    pane.shows(">  b.py")
    pane.press("r")
    pane.shows("-new")
    pane.press("y")
    pane.shows("b.py", "reverted")
    until(lambda: sorted(path.name for path in home.project.iterdir()) == ["a $(x).py"])

    home.tower("daemon", "stop")
    replay = Pane(home, "replay", ["tower", "replay", "ann"], (80, 24))
    replay.shows("> ", "shop")
    replay.press("d")
    replay.shows("+new")
    assert "r revert" not in replay.screen()
