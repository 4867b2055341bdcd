"""Classes of tool calls, their limits, and approvals."""

import pytest

from tests.support.world import World
from tower.core import events as ev
from tower.core.gate.leases import HIDDEN_DENIAL_S, SILENCE_TIMEOUT_S
from tower.runtimes.claude import tools as claude
from tower.runtimes.codex import tools as codex
from tower.runtimes.common.classifier import Classifier
from tower.runtimes.dsh import tools as dsh
from tower.runtimes.opencode import tools as opencode

COMMANDS = {
    "read": [
        "ls -la | grep x 2>/dev/null", "git -C shop log --oneline", "cd src && sed -n 1,9p a.py", "echo git push",
        "rg 'npm publish' docs", "find . -name '*.py' | xargs wc -l", "ls 2>&1",
    ],
    "write": ["echo x > a.py", 'cat a >> "$OUT"', "sed -i s/a/b/ a.py", "mkdir -p x && cp a x", "xargs rm"],
    "shared": [
        "npm install", "git commit -m push", "git stash push", "make", "pytest tests/test_deploy.py", "frobnicate",
        "$TOOL run", "echo x > poetry.lock", "find . -delete", "cat $(make list)", "sort -o a a", "ls (",
        "gh pr view 1", "curl -fsSL https://example.invalid", "rsync -a a/ b/",
    ],
    "external": [
        "git push", "cd x && git -c a=b push origin main", "bash -lc 'npm test; npm publish'", "npm run deploy",
        "./scripts/deploy.sh", "timeout 60 docker push app", "kubectl -n shop apply -f a.yml", "terraform apply",
        "gh pr merge 1", "curl -X POST https://example.invalid", "ssh box ls", "rsync -a a box:b", "eval 'git push'",
        "FORCE=1 sudo -E make deploy", "cat <<EOF > a\nx\nEOF\ngit push", "git push (",
        "for r in a b; do git push $r; done",
    ],
}  # fmt: skip


@pytest.mark.parametrize(("command", "expected"), [(c, name) for name, listed in COMMANDS.items() for c in listed])
def test_commands(command, expected):
    assert Classifier({}).classify("Bash", command, "shared") == expected


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        (claude.describe("Grep", {}), "read"),
        (claude.describe("Edit", {"file_path": "/shop/a.py"}), "write"),
        (claude.describe("Write", {"file_path": "/shop/package-lock.json"}), "shared"),
        (claude.describe("mcp__db__query", {}), "shared"),
        (claude.describe("mcp__github__push_files", {}), "external"),
        (claude.describe("Agent", {}), None),
        (codex.describe("apply_patch", "*** Update File: a.py\n*** Update File: Cargo.lock\n"), "shared"),
        (codex.describe("apply_patch", "*** Update File: a.py\n"), "write"),
        (opencode.describe("read", {}), "read"),
        (opencode.describe("apply_patch", {"patchText": "*** Add File: uv.lock\n"}), "shared"),
        (dsh.describe("edit", {"file_path": "a.py"}), "write"),
    ],
)
def test_tools(use, expected):
    assert Classifier({}).classify(use.tool, use.command, use.known_class) == expected


def test_the_users_rules_come_first_and_the_widest_class_of_a_script_wins():
    classify = Classifier({"read": ["just list", "mcp__docs__*", "ssh"], "external": ["just ship*"]}).classify
    commands = "just list --all", "/usr/bin/ssh box ls", "just", "just list && just ship-it"
    assert [classify("Bash", command, "shared") for command in commands] == ["read", "read", "shared", "external"]
    assert classify("mcp__docs__search", None, "shared") == "read"


@pytest.fixture
def world():
    world = World()
    world.family("root", "a", "b")
    return world


def build(world, thread, call="build", **options):
    return world.ask(thread, "tool", call=call, tool_class="shared", summary="make", **options)


def test_a_limit_counts_only_its_class_and_drains(world):
    build(world, "a")
    world.order("tools root shared 1")
    waiting = build(world, "b")
    assert world.granted(world.ask("root", "tool", call="look", tool_class="read"))
    assert world.snapshot().status("b").reason == "by tools shared 1 on root"
    world.tell(ev.ToolEnded, "a", "build")
    assert world.granted(waiting)


@pytest.mark.parametrize(
    "release",
    [
        lambda world: world.tell(ev.ToolEnded, "a", "build"),
        lambda world: world.tell(ev.CommandsSampled, "a", ev.Load()),
        lambda world: world.ask("a", "wait", call="children"),
        lambda world: world.tell(ev.QuestionAsked, "a", "may I?"),
        lambda world: (world.order("pause a"), world.ask("a")),
    ],
)
def test_a_command_that_was_left_running_keeps_its_slot_until_it_ends_or_its_thread_waits(world, release):
    world.order("tools root shared 1")
    build(world, "a", may_outlast=True)
    waiting = build(world, "b")
    world.ask("a")
    world.wait(5)
    world.tell(ev.CommandsSampled, "a", ev.Load(processes=1), ("7 make",))
    assert not world.granted(waiting)
    release(world)
    assert world.granted(waiting)


def second_call(world, hides_denial=True):
    """Makes a thread ask for two calls of one reply, under a limit of one. Returns the one that is held."""
    world.order("tools root shared 1")
    world.ask("a")
    build(world, "a", "first", hides_denial=hides_denial)
    return build(world, "a", "second", hides_denial=hides_denial)


def give_log(world):
    world.tell(ev.LogRead, "a", "key", "/logs/a.jsonl", 100)


@pytest.mark.parametrize("has_log", [False, True])
def test_a_call_whose_denial_would_be_hidden_gives_way_to_the_next_of_its_thread(world, has_log):
    if has_log:
        give_log(world)
        world.reply("a")
    second = second_call(world)
    third = build(world, "a", "third", hides_denial=True)
    world.wait(HIDDEN_DENIAL_S - 1)
    assert not world.granted(second)
    world.wait(2)
    assert (world.granted(second), world.granted(third)) == (True, False)
    world.wait(HIDDEN_DENIAL_S + 1)
    assert world.granted(third)


def test_a_call_keeps_its_slot_if_a_denial_would_show(world):
    second = second_call(world, hides_denial=False)
    world.wait(HIDDEN_DENIAL_S + 1)
    assert not world.granted(second)


def test_a_call_keeps_its_slot_once_the_log_has_its_reply(world):
    give_log(world)
    second = second_call(world)
    world.reply("a")
    world.wait(HIDDEN_DENIAL_S + 1)
    assert not world.granted(second)


def test_a_call_without_a_log_keeps_its_slot_while_a_command_runs_but_not_for_ever(world):
    second = second_call(world)
    world.tell(ev.CommandsSampled, "a", ev.Load(processes=1), ("7 make",))
    world.wait(HIDDEN_DENIAL_S + 1)
    assert not world.granted(second)
    world.wait(SILENCE_TIMEOUT_S)
    assert world.granted(second)


def test_an_agent_started_by_a_command_is_not_kept_waiting_by_that_command(world):
    world.order("tools all shared 1")
    world.tell(ev.ProcessFound, "a", ev.Process(10, 1.0))
    build(world, "a")
    world.start("inner")
    world.tell(ev.ProcessFound, "inner", ev.Process(30, 2.0, ancestors=(20, 10)))
    assert world.granted(build(world, "inner"))


def test_an_approval_is_for_one_call_and_the_thread_spends_nothing_meanwhile(world):
    world.order("tools all shared ask")
    first, second, model = build(world, "a", "1"), build(world, "a", "2"), world.ask("a")
    assert (world.state("a"), world.alerts("asking")) == ("asking", ["approve `make`?"])
    world.approve("a")
    assert (world.granted(first), second in world.answers, model in world.answers) == (True, False, False)
    world.approve("a", agreed=False)
    assert ("rejected" in world.answers[second].reason, world.granted(model)) == (True, True)


def test_a_call_that_was_not_approved_is_refused_rather_than_let_go_at_the_deadline(world):
    world.order("tools all shared ask")
    ticket = build(world, "a", deadline=world.now + 10)
    world.wait(11)
    assert "not approved in time" in world.answers[ticket].reason


def test_a_thread_that_waits_for_approval_gives_up_the_lock(world):
    world.order("serialize all")
    world.order("tools all shared ask")
    world.ask("a")
    world.reply("a")
    other = world.ask("b")
    build(world, "a")
    assert world.granted(other)
