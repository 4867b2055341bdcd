"""Held prompts are driven in the test's own process, with the payloads that the runtimes' hooks send."""

import asyncio
import json
import time
from contextlib import ExitStack

import pytest

from tower.core import events as ev
from tower.core.answers import OperatorAnswer
from tower.core.orders.intent import Intent
from tower.core.orders.resolve import resolve
from tower.core.view.snapshot import Surroundings
from tower.daemon import prompts
from tower.host.change_signal import ChangeSignal
from tower.host.changes import Observed, OrdersSet
from tower.host.driver import ModelDriver
from tower.runtimes import registry

ALLOW = {"behavior": "allow"}
LET_GO = "let go"


class Desk:
    """A Desk is a host with one Claude Code session, `root`, which has a child."""

    def __init__(self, tmp_path, hooks):
        self.driver = ModelDriver(ChangeSignal())
        self.tree = self.driver.model.tree
        self.prompts = prompts.HeldPrompts(self.driver)
        self._claude = registry.load({"HOME": str(tmp_path)})["claude"]
        self._hooks = hooks
        for name, parent in (("root", None), ("child", "root"), ("stranger", None)):
            self.observe(ev.ThreadDescribed(name, time.time(), "claude", parent=parent), ev.TurnStarted(name, 1))

    def observe(self, *events):
        self.driver.apply(Observed(events))

    def call(self, event, thread, command, **fields):
        who = {"session_id": "root", "agent_id": thread} if thread == "child" else {"session_id": thread}
        tool = {"tool_name": "Bash", "tool_input": {"command": command, "description": event}}
        payload = json.dumps({"hook_event_name": event, "transcript_path": "/t.jsonl", **who, **tool, **fields})
        return self._claude.translate(payload.encode(), self.tree, 0, time.time())

    def ask(self, thread, command, **fields):
        call = self.call("PermissionRequest", thread, command, **fields)
        return self._hooks.enter_context(self.prompts.hold("claude", call.prompt))

    def question(self, thread):
        return self.tree.threads[thread].question

    def answer(self, thread, choice, reason=""):
        return self.prompts.answer(self.question(thread), OperatorAnswer((choice,), reason))

    def open_screen(self):
        closed = asyncio.get_running_loop().create_future()
        self.prompts.count_screen(closed)
        return closed


@pytest.fixture
async def desk(tmp_path, monkeypatch):
    monkeypatch.setattr(prompts, "_SCREEN_GRACE_S", 0)
    with ExitStack() as hooks:
        yield Desk(tmp_path, hooks)


def decision(output):
    """Returns what a hook has printed, or None while it is held."""
    if not output.done():
        return None
    return json.loads(output.result())["hookSpecificOutput"]["decision"] if output.result() else LET_GO


async def test_prompts_of_one_thread_are_answered_in_turn_and_each_only_once(desk):
    first, second = desk.ask("root", "make one"), desk.ask("root", "make two")
    shown = desk.question("root")

    assert desk.answer("root", "once")
    assert not desk.prompts.answer(shown, OperatorAnswer(("once",)))
    assert (decision(first), decision(second), desk.question("root").text) == (ALLOW, None, "approve `make two`?")

    desk.answer("root", "reject", "Not now.")
    assert decision(second) == {"behavior": "deny", "message": "rejected by the operator in tower, who says: Not now."}
    assert desk.question("root") is None


async def test_a_hook_that_hides_the_dialog_is_held_only_while_a_screen_is_open(desk):
    assert decision(desk.ask("child", "make one")) == LET_GO
    assert (desk.question("child").text, desk.question("child").ref) == ("approve `make one`?", None)

    screens = desk.open_screen(), desk.open_screen()
    hidden, beside = desk.ask("child", "make two"), desk.ask("root", "make three")
    screens[0].set_result(None)
    await asyncio.wait([hidden], timeout=0.01)
    assert decision(hidden) is None

    screens[1].set_result(None)
    await asyncio.wait([hidden], timeout=60)
    assert (decision(hidden), decision(beside), desk.question("child").ref) == (LET_GO, None, None)


async def test_going_to_a_pane_reveals_the_dialogs_of_that_session_alone(desk):
    desk.open_screen()
    hidden = desk.ask("child", "make")
    desk.prompts.reveal_dialogs(desk.tree.threads["stranger"])
    assert decision(hidden) is None
    desk.prompts.reveal_dialogs(desk.tree.threads["root"])
    assert decision(hidden) == LET_GO


async def test_the_mod_lets_the_dialog_open_and_then_waits_beside_it_with_no_screen(desk):
    assert decision(desk.ask("child", "make", tower_mod="before_dialog")) == LET_GO
    beside = desk.ask("child", "make", tower_mod="beside_dialog")
    desk.observe(ev.QuestionAnswered("child", time.time()))
    await desk.prompts.review()
    assert desk.answer("child", "once")
    assert decision(beside) == ALLOW


async def test_an_answer_in_the_main_threads_dialog_lets_its_hook_go(desk):
    held = desk.ask("root", "make")
    desk.observe(ev.QuestionAnswered("root", time.time() - 5))
    await desk.prompts.review()
    assert decision(held) is None

    desk.observe(ev.QuestionAnswered("root", time.time()))
    await desk.prompts.review()
    assert decision(held) == LET_GO


async def test_a_kill_denies_the_held_prompts_and_later_ones_in_its_subtree(desk):
    held, other = desk.ask("child", "make", tower_mod="beside_dialog"), desk.ask("stranger", "make")
    desk.observe(ev.ProcessFound("child", 1, ev.Process(1, 1), direct=True))
    kill = resolve(Intent("kill", "child"), desk.driver.model.snapshot(Surroundings(), time.time()))
    desk.driver.apply(OrdersSet(kill.change.placed))
    await desk.prompts.review()

    denial = {"behavior": "deny", "message": "stopped by the operator in tower", "interrupt": True}
    assert [decision(output) for output in (held, desk.ask("child", "ls"), other)] == [denial, denial, None]


async def test_always_covers_the_same_call_in_the_session_and_changes_no_settings_file(desk):
    rule = {"type": "addRules", "behavior": "allow", "rules": [{"toolName": "Bash", "ruleContent": "make:*"}]}
    suggestions = [rule | {"destination": "localSettings"}, {"type": "setMode", "mode": "bypassPermissions"}]
    first = desk.ask("root", "make", permission_suggestions=suggestions)
    assert desk.prompts.permission(desk.question("root"))().always.startswith("Bash(make:*), for the rest")
    desk.answer("root", "always")

    assert decision(first) == ALLOW | {"updatedPermissions": [rule | {"destination": "session"}]}
    later = desk.ask("child", "make"), desk.ask("root", "make clean"), desk.ask("stranger", "make")
    assert list(map(decision, later)) == [ALLOW, None, None]


async def test_an_approval_at_the_gate_settles_the_prompt_of_that_call_and_of_no_later_one(desk):
    with desk.prompts.at_gate(desk.call("PreToolUse", "root", "make deploy", tool_use_id="1")):
        at_gate = ev.QuestionAsked("root", 1, "approve?", "1", "call 1")
        assert desk.prompts.permission(at_gate)().text == "make deploy"
        desk.prompts.note_gate_approval(at_gate)
    assert decision(desk.ask("root", "make deploy\n# tower: agent root")) == ALLOW
    assert decision(desk.ask("root", "make deploy; rm -r /")) is None

    with desk.prompts.at_gate(desk.call("PreToolUse", "root", "make deploy", tool_use_id="2")):
        pass
    assert decision(desk.ask("root", "make deploy")) is None


async def test_a_stopping_daemon_lets_every_prompt_go_and_approves_none(desk):
    held = desk.ask("root", "make")
    desk.prompts.release()
    assert (decision(held), decision(desk.ask("root", "make"))) == (LET_GO, LET_GO)
