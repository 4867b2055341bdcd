"""Another tool's hook can stop a step that tower has granted. The step's slot must not stay taken."""

import json

import pytest

from tests.live.model import Shell, Write, marker
from tests.live.scripts import on, steps
from tests.support.home import until
from tests.support.tmux import Pane

BLOCK = "echo not today >&2; exit 2"
STOP = """echo '{"continue": false, "stopReason": "not today"}'"""


def add_hook(agent, event, pattern, action):
    """Installs a hook that acts on payloads with this text, and returns a file that exists once it has."""
    acted = agent.home.top / "acted"
    hook = {"type": "command", "command": f"grep -q '{pattern}' || exit 0; touch {acted}; {action}"}
    name = ".codex/hooks.json" if agent.name == "codex" else ".claude/settings.json"
    agent.home.write(name, json.dumps({"hooks": {event: [{"hooks": [hook]}]}}))
    return acted


def launch_with_hooks(agent):
    """Starts an agent that stays open, so that no slot is freed merely because its process ends."""
    flags = ["--no-daemon", "--dangerously-bypass-hook-trust"] if agent.name == "codex" else []
    return Pane(agent.home, "agent", [*agent.interactive(marker("root")), *flags])


@on("Claude")
@pytest.mark.parametrize(
    ("event", "pattern", "action"),
    [
        ("UserPromptSubmit", "<<root>>", BLOCK),
        ("UserPromptSubmit", "<<root>>", STOP),
        ("PostToolBatch", "Run it", STOP),
    ],
    ids=["prompt-blocked", "prompt-stopped", "batch-stopped"],
)
def test_a_request_that_never_goes_out_frees_its_slot(agent, home, event, pattern, action):
    agent.model.scripts = {"root": steps(1)}
    acted = add_hook(agent, event, pattern, action)
    home.tower("attach", "--yes")
    home.tower("throttle", "all", "1")
    pane = launch_with_hooks(agent)
    until(acted.exists)
    pane.shows("not today")

    assert agent.launch("other").wait(60) == 0

    assert agent.model.finished == {"other"}


@on("Claude")
def test_a_prompt_that_is_blocked_while_tower_holds_it_frees_its_slot(agent, home):
    acted = add_hook(agent, "UserPromptSubmit", "<<root>>", BLOCK)
    home.tower("attach", "--yes")
    home.tower("throttle", "all", "1")
    home.tower("pause", "all")
    pane = launch_with_hooks(agent)
    until(acted.exists)
    until(lambda: [row for row in home.ls()["threads"] if row["state"] == "paused"], home.ls)
    home.tower("resume", "all")
    pane.shows("not today")

    assert agent.launch("other").wait(60) == 0


@on("Codex")
def test_codex_sends_a_request_that_a_hook_blocks_and_frees_its_slot(agent, home):
    add_hook(agent, "PreModelRequest", "sampling", BLOCK)
    home.tower("attach", "--yes")
    home.tower("throttle", "all", "1")
    launch_with_hooks(agent)
    until(lambda: "root" in agent.model.finished)

    assert agent.launch("other").wait(60) == 0


@on("Codex", "Claude")
@pytest.mark.parametrize("kind", ["command", "write"])
def test_a_denied_call_frees_its_slot_and_its_file(agent, home, kind):
    def root():
        yield [Shell("echo forbidden > f.txt") if kind == "command" else Write("f.txt", "forbidden")]
        until(lambda: "other" in agent.model.finished)

    agent.model.scripts = {"root": root, "other": lambda: iter([[Write("f.txt", "allowed")]])}
    acted = add_hook(agent, "PreToolUse", "forbidden", BLOCK)
    home.tower("attach", "--yes")
    home.tower("tools", "all", "write", "1")
    home.tower("guard", "all", "protect")
    launch_with_hooks(agent)
    until(lambda: acted.exists() and len(agent.model.requests("root")) == 2)

    assert agent.launch("other").wait(50) == 0

    assert (home.project / "f.txt").read_text() == "allowed\n"


@on("Codex", "Claude")
@pytest.mark.parametrize("streams_for_s", [0, 2])
def test_a_denied_call_does_not_hold_up_the_next_call_of_its_reply(agent, home, streams_for_s):
    # Claude Code does not log the denial if the next call's hook begins before the reply has ended.
    agent.model.linger = streams_for_s
    agent.model.scripts = {"root": lambda: iter([[Shell("touch forbidden"), Shell("touch allowed")]])}
    add_hook(agent, "PreToolUse", "forbidden", BLOCK)
    home.tower("attach", "--yes")
    home.tower("tools", "all", "write", "1")

    launch_with_hooks(agent)

    until((home.project / "allowed").exists, home.ls, limit=25)
    assert not (home.project / "forbidden").exists()


@on("Codex", "Claude")
def test_a_denied_call_does_not_hold_up_a_session_that_keeps_no_log(agent, home):
    agent.model.scripts = {"root": lambda: iter([[Shell("touch forbidden"), Shell("touch allowed")]])}
    add_hook(agent, "PreToolUse", "forbidden", BLOCK)
    home.tower("attach", "--yes")
    home.tower("tools", "all", "write", "1")
    flags = (
        ["--ephemeral", "--dangerously-bypass-hook-trust"] if agent.name == "codex" else ["--no-session-persistence"]
    )

    home.start(*agent.headless(marker("root")), *flags)

    until((home.project / "allowed").exists, home.ls, limit=25)
    assert not (home.project / "forbidden").exists()
