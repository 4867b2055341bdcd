"""An agent waits while its hook is translated, so that must read no file and walk no swarm."""

import builtins
import io
import json
import os

import pytest

from tower.core.tree import Tree
from tower.runtimes import registry
from tower.runtimes.claude import tools as claude
from tower.runtimes.codex import tools as codex


def translate(runtime, event, **fields):
    payload = {"hook_event_name": event, "session_id": "s", "transcript_path": "/logs/s.jsonl", **fields}
    return runtime.translate(json.dumps(payload).encode(), Tree(), None, 0)


@pytest.mark.parametrize("name", ["codex", "claude"])
@pytest.mark.parametrize("tool", ["Bash", "SendMessage", "Agent", "spawn_agent"])
def test_translating_a_tool_call_reads_no_file_and_walks_no_swarm(tmp_path, monkeypatch, name, tool):
    (tmp_path / ".claude/sessions").mkdir(parents=True)
    runtime = registry.load({"HOME": str(tmp_path)})[name]
    used = []
    with monkeypatch.context() as patched:
        for owner, function in ((builtins, "open"), (io, "open"), (os, "scandir"), (Tree, "subtree")):
            patched.setattr(owner, function, lambda *arguments, **options: used.append(arguments))
        call = translate(runtime, "PreToolUse", tool_name=tool, tool_input={"command": "ls"}, tool_use_id="c")
    assert (call.ticket.call, used) == ("c", [])


def test_a_nested_codex_call_names_its_parent_and_ends_it(tmp_path):
    runtime = registry.load({"HOME": str(tmp_path)})["codex"]
    nested = {"tool_name": "apply_patch", "tool_use_id": "inner", "parent_tool_use_id": "outer"}
    assert translate(runtime, "PreToolUse", **nested).ticket.parent_call == "outer"
    ended = {getattr(event, "call", None) for event in translate(runtime, "PostToolUse", **nested).events}
    assert ended >= {"inner", "outer"}


@pytest.mark.parametrize(
    ("describe", "tool", "key"),
    [
        (claude.describe, "Bash", "command"),
        (claude.describe, "Monitor", "command"),
        (claude.describe, "PowerShell", "command"),
        (codex.describe, "Bash", "command"),
        (codex.describe, "exec_command", "cmd"),
        (codex.describe, "write_stdin", "chars"),
    ],
)
def test_every_tool_that_runs_a_shell_has_a_command_whose_writes_are_seen(describe, tool, key):
    call = describe(tool, {key: "echo x > f"})
    assert (call.command, call.touches("/shop")) == ("echo x > f", [("/shop/f", "replace")])


def test_a_tool_that_only_listens_has_no_command():
    assert claude.describe("Monitor", {"ws": {"url": "wss://example.invalid"}}).command is None
    assert codex.describe("write_stdin", {"chars": ""}).known_class == "read"
