"""No hook of Copilot's marks a request or names a call, so tower has to work out both."""

import json

import pytest

from tower.core import events as ev
from tower.core.tickets import Refused
from tower.core.tree_writer import TreeWriter
from tower.runtimes.base import HookAnswer
from tower.runtimes.copilot import Copilot, permissions, tools
from tower.runtimes.copilot.launch import Launch
from tower.runtimes.copilot.log_facts import LogFacts


class Session:
    """A Session makes the hook calls of one root, and of its children."""

    def __init__(self, home):
        self.runtime = Copilot({"HOME": str(home)})
        self.tree = TreeWriter()
        self.tree.apply(ev.ThreadDescribed("s", 0, "copilot"))

    def call(self, **fields):
        return self.runtime.translate(json.dumps({"sessionId": "s", **fields}).encode(), self.tree, None, 100)

    def before(self, command):
        return self.call(toolName="bash", toolArgs={"command": command})

    def asks_for_the_model_after(self, command):
        result = {"textResultForLlm": "<shellId: 0 completed with exit code 0>"}
        return self.call(toolName="bash", toolArgs={"command": command}, toolResult=result).ticket is not None

    def log_call(self, command, at):
        self.tree.apply(tools.describe("bash", {"command": command}).started("s", at, command))


@pytest.fixture
def session(tmp_path):
    return Session(tmp_path)


def test_only_the_last_call_of_a_reply_to_return_asks_for_the_model(session):
    first, second, third = (session.before(command).ticket for command in ("make", "make", "ls"))
    assert [session.asks_for_the_model_after(command) for command in ("ls", "make", "make")] == [False, False, True]
    assert (first.follows_call, second.follows_call, third.follows_call) == ("", first.call, second.call)


def test_a_call_that_tower_or_the_user_has_refused_is_not_waited_for(session):
    refused = session.before("git push")
    session.before("rm notes")
    session.before("make")
    answer = json.loads(refused.answer(HookAnswer(Refused(refused.ticket, "not now", final=False))))
    session.log_call("rm notes", 99)
    session.tree.apply(ev.ToolEnded("s", 101, "rm notes", "refused"))

    assert answer == {"permissionDecision": "deny", "permissionDecisionReason": "not now"}
    assert session.asks_for_the_model_after("make")


def test_after_a_restart_the_log_says_which_calls_are_still_open(session):
    for command in ("make", "pytest"):
        session.log_call(command, 50)
    assert [session.asks_for_the_model_after(command) for command in ("pytest", "make")] == [False, True]


def test_a_spawn_is_never_held_and_its_child_is_known_by_its_prompt(session):
    spawns = {name: session.call(toolName="task", toolArgs={"name": name, "prompt": f"Do {name}"}) for name in "ab"}
    child = session.call(sessionId="c", agentId="c", parentAgentId="s", prompt="Do b")
    for event in child.events:
        session.tree.apply(event)

    thread = session.tree.threads["c"]
    assert all(call.ticket.deadline == call.ticket.at for call in spawns.values())
    assert (thread.parent, thread.label, thread.spawn_call) == ("s", "b", spawns["b"].ticket.thread)
    assert (child.ticket.step, child.log.parent.name) == ("model", "s")


def test_the_model_of_a_child_is_changed_without_approving_the_call(session):
    spawn = session.call(toolName="task", toolArgs={"prompt": "Do it", "reasoning_effort": "max"})
    answer = json.loads(spawn.answer(HookAnswer(child_model="small")))
    assert answer == {"modifiedArgs": {"prompt": "Do it", "model": "small"}}


@pytest.mark.parametrize(
    ("command", "rules", "logged", "is_asked"),
    [
        ("ls | head", (), {}, False),
        ("git push", (), {}, True),
        ("git push", ("shell(git:*)",), {}, False),
        ("git push", ("shell(git commit)",), {}, True),
        ("git push && make", ("shell(git push)",), {}, True),
        ("make", ("shell",), {}, False),
        ("echo x > f", (), {}, True),
        (None, (), {}, True),
        (None, ("write",), {}, False),
        ("make", (), {"session.permissions_changed": {"allowAllPermissions": True}}, False),
        (None, (), {"permission.completed": {"result": {"approval": {"kind": "write"}}}}, False),
    ],
)
def test_a_permission_hook_is_a_prompt_only_where_no_rule_covers_the_call(tmp_path, command, rules, logged, is_asked):
    log = tmp_path / "events.jsonl"
    log.write_text("".join(json.dumps({"type": kind, "data": data}) + "\n" for kind, data in logged.items()))
    launch = Launch(tmp_path, asks_nobody=False, rules=rules)
    assert permissions.will_ask(command, "/shop", launch, LogFacts(log)) == is_asked
