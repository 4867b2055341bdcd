"""A real daemon names the model of a later child in its answer to the spawn's hook."""

import json
import time

import pytest

from tests.support.hooks import hook
from tests.support.logs import Rollout, Transcript

CATALOG = json.dumps({"models": [{"slug": "gpt-big"}, {"slug": "gpt-small"}]})
GIVEN = {"task_name": "a", "message": "Port it.", "reasoning_effort": "max"}


@pytest.fixture
def listed(home):
    """Returns a home with a Codex that lists two models, and its threads `t` and, below that, `lead`."""
    program = home.write("bin/codex", f"#!/bin/sh\necho '{CATALOG}'\n")
    program.chmod(0o755)
    home.env["PATH"] = f"{program.parent}:{home.env['PATH']}"
    Rollout(home.path, "t", time.time() - 5).start()
    source = {"subagent": {"thread_spawn": {"parent_thread_id": "t"}}}
    Rollout(home.path, "lead", time.time() - 5, source=source).start()
    home.tower("attach", "codex", "--yes")
    return home


def spawn(home, thread, tool="collaborationspawn_agent"):
    log = next(home.path.glob(f".codex/**/*-{thread}.jsonl"))
    about = {"hook_event_name": "PreToolUse", "session_id": thread, "transcript_path": str(log)}
    call = {"tool_name": tool, "tool_input": GIVEN, "tool_use_id": f"call-{time.monotonic_ns()}"}
    printed = hook(home, thread, json.dumps(about | call)).communicate(timeout=60)[0]
    return json.loads(printed)["hookSpecificOutput"]["updatedInput"] if printed else None


def test_the_narrowest_order_with_a_model_of_the_runtime_decides_and_outlasts_the_daemon(listed):
    assert spawn(listed, "t") is None
    listed.tower("model", "all", "gpt-big")
    listed.tower("model", "lead", "GPT-small")
    listed.tower("daemon", "stop")
    listed.daemon()
    assert spawn(listed, "lead") == {"task_name": "a", "message": "Port it.", "model": "gpt-small"}
    assert spawn(listed, "t")["model"] == "gpt-big"
    listed.tower("model", "lead", "off")
    assert "Codex has no model haiku" in listed.tower("model", "all", "haiku").stdout
    assert spawn(listed, "lead") is None
    (order,) = json.loads(listed.tower("orders", "--json").stdout)["orders"]
    assert (order["kind"], order["target"], order["model"]) == ("model", "all", "haiku")


def test_a_tool_that_only_looks_like_a_spawn_is_never_allowed(listed):
    listed.tower("model", "all", "gpt-small")
    assert spawn(listed, "t", "mcp__cloud__spawn_agent") is None


def test_a_model_that_the_thread_cannot_use_is_refused_with_those_that_it_can(listed):
    refused = listed.tower("model", "t", "gpt-smal", check=False)
    assert (refused.returncode, "it offers gpt-small, gpt-big" in refused.stderr) == (1, True)
    assert listed.tower("model", "t", "two words", check=False).returncode == 2
    assert json.loads(listed.tower("orders", "--json").stdout)["orders"] == []


def test_claude_code_gets_the_family_of_the_model_and_no_decision(home):
    log = Transcript(home.path, "s", at=time.time() - 5).user("Port it.")
    home.tower("attach", "claude", "--yes")
    assert "so it gets haiku" in home.tower("model", "s", "claude-haiku-5-5").stdout
    about = {"hook_event_name": "PreToolUse", "session_id": "s", "transcript_path": str(log.path)}
    call = {"tool_name": "Agent", "tool_input": {"prompt": "Go.", "model": "opus"}, "tool_use_id": "call"}
    printed = home.run("sh", home.state / "hooks/claude.sh", input=json.dumps(about | call)).stdout
    changed = {"hookEventName": "PreToolUse", "updatedInput": {"prompt": "Go.", "model": "haiku"}}
    assert json.loads(printed) == {"hookSpecificOutput": changed}
