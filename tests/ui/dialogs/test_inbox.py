from tests.support.scene import busy
from tests.support.screen import lines, shows, until
from tower.core import events as ev
from tower.core.answers import Permission
from tower.ui.dialogs.inbox import Inbox

OPTIONS = ("once", "always", "reject")


def ask(scene, thread, command, ref, is_diff=False):
    scene.permissions[thread] = Permission("Run", command, is_diff)
    scene.tell(ev.QuestionAsked, thread, f"approve {ref}?", ref=ref, prompts=(ev.Prompt("approve?", OPTIONS),))


async def test_one_prompt_comes_up_after_the_other_and_a_reason_is_only_text():
    scene = busy(answerable=True)
    ask(scene, "synonyms", "rm -r build", "2")
    async with scene.app().run_test() as pilot:
        await shows(pilot, "ASK")
        await pilot.press("y")
        await shows(pilot, "1 of 2")
        await shows(pilot, "│", "make db-reset")
        await pilot.press("a")
        await shows(pilot, "│", "rm -r build")
        await pilot.press("r", *"nay", "enter")
        await shows(pilot, "answered")
        assert scene.performed == [("1", ["always"]), ("2", ["reject"], "nay")]


async def test_a_prompt_that_was_answered_elsewhere_is_not_replaced_under_the_operators_finger():
    scene = busy(answerable=True)
    async with scene.app().run_test() as pilot:
        await shows(pilot, "ASK")
        await pilot.press("y")
        await shows(pilot, "y once")
        ask(scene, "reindex", "rm -r /srv", "2")
        await shows(pilot, "answered elsewhere")
        await pilot.press("a", "enter", "y")
        await shows(pilot, "│", "rm -r /srv")
        assert scene.performed == []


async def test_all_of_a_long_command_can_be_read_and_none_of_it_is_hidden_or_markup():
    scene = busy(answerable=True)
    steps = [f"step {number};" for number in range(30)]
    ask(scene, "reindex", "echo [b]hi\x1b]0;\nrm secret\x07\n" + "\n".join(steps), "2")
    async with scene.app().run_test(size=(80, 24)) as pilot:
        await shows(pilot, "ASK")
        await pilot.press("y")
        await shows(pilot, r"echo [b]hi\x1b]0;")
        await shows(pilot, r"rm secret\x07")
        await shows(pilot, "pgdn more", "y once")
        assert any("│ reject" in line for line in lines(pilot))
        seen = ""
        for _ in range(3):
            seen += "".join(lines(pilot))
            await pilot.press("pagedown")
            await pilot.pause()
        await shows(pilot, steps[-1])
        seen += "".join(lines(pilot))
        assert [step for step in steps if step not in seen] == []


async def test_each_part_of_a_question_is_answered_by_choice_by_ticks_or_by_typing():
    scene = busy()
    prompts = (
        ev.Prompt("Which [database]?", ("Postgres", "SQLite"), True, ("A server", "One file")),
        ev.Prompt("Where?", ("Here", "There", "Everywhere"), True, multiple=True),
        ev.Prompt("Why?", ("Speed",), True),
    )
    scene.tell(ev.QuestionAsked, "reindex", "Which [database]?", ref="q", prompts=prompts)
    del scene.permissions["reindex"]
    async with scene.app().run_test() as pilot:
        await shows(pilot, "ASK")
        await pilot.press("y")
        await shows(pilot, "│", "Which [database]?")
        await shows(pilot, "SQLite", "One file")
        await pilot.press("j", "enter")
        await shows(pilot, "Where?")
        await pilot.press("space", "j", "j", "space", "enter")
        await shows(pilot, "Why?")
        await pilot.press("tab", *"any", "enter")
        await shows(pilot, "answered")
        assert scene.performed == [("q", ["SQLite", "Here, Everywhere", "any"])]


async def test_a_prompt_that_tower_cannot_answer_says_so_and_takes_no_answer():
    scene = busy()
    async with scene.app().run_test() as pilot:
        await shows(pilot, "ASK")
        await pilot.press("y")
        await shows(pilot, "Tower cannot answer this: answer in its own pane")
        await pilot.press("y", "a", "enter")
        assert scene.performed == []


async def test_after_an_answer_no_prompt_comes_up_that_tower_cannot_answer(monkeypatch):
    scene = busy(answerable=True)
    tell = scene.tell

    def ask_again_once_answered(kind, thread, *fields, **named):
        tell(kind, thread, *fields, **named)
        if kind is ev.QuestionAnswered:
            tell(ev.QuestionAsked, thread, "approve the next one?")

    monkeypatch.setattr(scene, "tell", ask_again_once_answered)
    async with scene.app().run_test() as pilot:
        await shows(pilot, "ASK")
        await pilot.press("y")
        await shows(pilot, "y once")
        await pilot.press("y")
        await shows(pilot, "answered")
        await until(pilot, lambda: not isinstance(pilot.app.screen, Inbox))
        await shows(pilot, "ASK", "approve the next one?")
        assert scene.performed == [("1", ["once"])]


async def test_the_inbox_warns_when_it_knows_only_the_summary_of_a_call():
    scene = busy(answerable=True)
    del scene.permissions["reindex"]
    async with scene.app().run_test() as pilot:
        await shows(pilot, "ASK")
        await pilot.press("y")
        await shows(pilot, "Tower did not see the whole of this call")


async def test_a_redraw_that_comes_while_the_app_closes_leaves_the_dialog_alone(monkeypatch):
    redrawn = []

    def redraw_below(inbox):
        inbox.app.screen_stack[0]._redraw()
        redrawn.append(inbox)

    monkeypatch.setattr(Inbox, "on_unmount", redraw_below, raising=False)
    async with busy(answerable=True).app().run_test() as pilot:
        await shows(pilot, "ASK")
        await pilot.press("y")
        await shows(pilot, "y once")
    assert len(redrawn) == 1
