"""These tests fold, filter, sort and scroll the tree on the live screen."""

import pytest
from rich.cells import cell_len
from textual import events

from tests.support.scene import Scene, busy
from tests.support.screen import lines, select, shows
from tower.core import events as ev
from tower.ui.tree.widget import ThreadTree

pytestmark = pytest.mark.usefixtures("in_utc")


def labels(pilot):
    return [line.key for line in pilot.app.screen.query_one(ThreadTree).lines]


async def test_next_goes_to_a_question_under_a_fold():
    async with busy().app().run_test() as pilot:
        await shows(pilot, ">", "shop")
        await pilot.press("h")
        assert "reindex" not in labels(pilot)
        await shows(pilot, "▸ shop", "!1")
        await pilot.press("n")
        await shows(pilot, ">", "reindex", "asking")


async def test_filter_keeps_ancestors_and_sort_reorders_siblings():
    async with busy().app().run_test() as pilot:
        await shows(pilot, "all swarms")
        await pilot.press("/", *"asking", "enter")
        assert labels(pilot) == ["shop", "search", "reindex"]
        await pilot.press("/", "z", "enter", "p")
        await shows(pilot, "select a thread first")
        await pilot.press("escape", "S")
        assert labels(pilot)[:3] == ["all", "audit", "lockfile"]


async def test_the_cursor_keeps_its_thread_while_finished_ones_fold_away():
    scene = Scene()
    scene.agent("root", None, [1])
    for number in range(40):
        scene.agent(f"child{number:02}", "root", [1])
    async with scene.app().run_test() as pilot:
        await select(pilot, "child30")
        for number in range(35):
            scene.tell(ev.TurnEnded, f"child{number:02}", "failed" if number == 3 else "done", answer="Done.")
        await shows(pilot, "33 done")
        await shows(pilot, ">", "child30")
        assert "child03" in labels(pilot)


async def test_a_thread_whose_log_is_still_to_be_read_claims_no_state():
    scene = Scene()
    scene.tell(ev.ThreadDescribed, "pending", "codex", label="pending")
    scene.tell(ev.ProcessLost, "pending")
    async with scene.app().run_test() as pilot:
        await shows(pilot, "pending", " ? ", "not read yet")
        assert "done" not in "".join(lines(pilot))


@pytest.mark.parametrize("size", [(40, 12), (80, 24), (200, 50)])
async def test_an_agents_text_stays_text_and_keeps_the_columns(size):
    scene, nasty = Scene(), "[bold]한글🙂[/x]\x1b[31m\n" * 9
    scene.agent("root", None, [1], label=nasty, task=nasty)
    scene.agent("plain", "root", [1])
    scene.tell(ev.FileWritten, "root", f"/{nasty}")
    scene.tell(ev.ToolStarted, "root", "1", nasty)
    async with scene.app().run_test(size=size) as pilot:
        rows = await shows(pilot, "> ", "[bo", "running"), await shows(pilot, "plain", "running")
        assert len({cell_len(row.partition("running")[0]) for row in rows}) == 1
        for keys in (["f"], ["enter", "enter"]):
            await pilot.press(*keys)
            await shows(pilot, "│", "[bold]한글")
            assert "\x1b" not in "".join(lines(pilot))
            await pilot.press("escape")


async def test_the_wheel_moves_the_cursor_and_a_double_click_opens():
    async with busy().app().run_test() as pilot:
        await shows(pilot, ">", "shop")
        tree = pilot.app.screen.query_one(ThreadTree)
        tree.post_message(events.MouseScrollDown(tree, 5, 1, 0, 1, 0, False, False, False))
        await shows(pilot, ">", tree.lines[4].key)
        await pilot.double_click(tree, offset=(5, 2))
        await shows(pilot, f"shop/{tree.lines[2].key}")
        await shows(pilot, "TRANSCRIPT")
