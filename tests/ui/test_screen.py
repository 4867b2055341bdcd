"""The screen, driven by keys. `pytest --snapshot-update` redraws the pictures in snapshots/."""

import pytest
from rich.cells import cell_len

from tests.support.scene import NOON, Scene, busy, in_waves
from tests.support.screen import SIZES, lines, select, shows
from tower.core import events as ev
from tower.core.errors import TowerError
from tower.core.view import hosts
from tower.core.view.types import HostLink, View
from tower.ui.tree.widget import ThreadTree

pytestmark = pytest.mark.usefixtures("in_utc")


def labels(pilot):
    return [line.key for line in pilot.app.screen.query_one(ThreadTree).lines]


PICTURES = {
    "main": ([], "by your pause"),
    "detail": (["enter"], "exit 1"),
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

    assert snap_compare(busy(answerable=name == "question").app(), terminal_size=size, run_before=arrive)


@SIZES
@pytest.mark.parametrize(
    ("name", "thread", "key", "words"),
    [
        ("tree", "migrate", "escape", "wave 2 of 6"),
        ("draft", "migrate", "w", "Type N"),
        ("load", "route-06", "enter", "peak"),
    ],
    ids=["tree", "draft", "load"],
)
def test_picture_of_waves(snap_compare, size, name, thread, key, words):
    async def arrive(pilot):
        await select(pilot, thread)
        await pilot.press(key)
        await shows(pilot, words)
        if name == "draft":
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
            assert str(scene.gate.orders[-1]) == words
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
            assert list(map(str, scene.gate.orders))[2:] == added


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


async def test_each_part_of_a_question_is_answered_by_choice_or_by_typing():
    scene = busy()
    prompts = ev.Prompt("Which [database]?", ("Postgres", "SQLite"), True), ev.Prompt("Why?", ("Speed",), True)
    scene.tell(ev.QuestionAsked, "reindex", "Which [database]?", ref="q", prompts=prompts)
    async with scene.app().run_test() as pilot:
        await shows(pilot, "ASK", "y answers")
        await pilot.press("y")
        await shows(pilot, "no question that tower can answer")
        await pilot.press("n", "y")
        await shows(pilot, "│", "Which [database]?")
        await pilot.press("j", "enter")
        await shows(pilot, "Why?")
        await pilot.press("tab", *"quick", "enter")
        await shows(pilot, "answered")
        assert scene.performed == [("q", ["SQLite", "quick"])]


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
        assert len(scene.gate.orders) == 2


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


async def test_a_review_accepts_at_once_and_reverts_only_after_showing_the_diff():
    scene = busy()
    async with scene.app().run_test() as pilot:
        await select(pilot, "cart")
        for key, words in (("d", "Verdict"), ("a", " done "), ("d", "Verdict"), ("r", "Revert?")):
            await pilot.press(key)
            await shows(pilot, words)
        await shows(pilot, "-    return sum(items)")
        assert scene.performed == [("accept", "cart")]
        await pilot.press("y")
        await shows(pilot, "done.")
        assert scene.performed[1:] == [("revert", "cart")]


async def test_a_minus_typed_into_the_prompt_is_no_order():
    scene = busy()
    async with scene.app().run_test() as pilot:
        await shows(pilot, "all swarms")
        await pilot.press("/", *"gpt-5", "enter")
        await shows(pilot, "filter: gpt-5")
        assert len(scene.changes) == 2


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


async def test_older_swarms_are_a_key_away():
    scene = Scene()
    scene.agent("ancient", None, [1])
    scene.tell(ev.TurnEnded, "ancient", "done")
    scene.wait(7200)
    async with scene.app().run_test() as pilot:
        await shows(pilot, "show 1 older swarm")
        await pilot.press("a")
        assert "done" in await shows(pilot, "ancient", "codex")


@pytest.mark.parametrize("size", [(40, 12), (80, 24), (200, 50)])
async def test_an_agents_text_stays_text_and_keeps_the_columns(size):
    scene, nasty = Scene(), "[bold]한글🙂[/x]\x1b[31m\n" * 9
    scene.agent("root", None, [1], label=nasty, task=nasty)
    scene.agent("plain", "root", [1])
    scene.tell(ev.FileWritten, "root", f"/{nasty}")
    scene.tell(ev.ToolStarted, "root", "1", nasty)
    async with scene.app().run_test(size=size) as pilot:
        rows = await shows(pilot, "[bo", "running"), await shows(pilot, "plain", "running")
        assert len({cell_len(row.partition("running")[0]) for row in rows}) == 1
        for key in ("enter", "f"):
            await pilot.press(key)
            await shows(pilot, "│", "[bold]한글")
            assert "\x1b" not in "".join(lines(pilot))
            await pilot.press("escape")
