import json
import os

import pytest

from tower.runtimes.registry import RUNTIMES


@pytest.fixture
def doctor(home):
    def run():
        # Only the programs that a test makes, and none of the contributor's own agents.
        environ = home.env | {"PATH": str(home.path / "bin")}
        return " ".join(home.tower("doctor", env=environ).stdout.split())

    return run


def program(home, name, script):
    os.chmod(home.write(f"bin/{name}", f"#!/bin/sh\n{script}\n"), 0o700)


def test_with_nothing_installed_it_says_where_it_looked(home, doctor):
    said = doctor()
    assert (said.count("not found on PATH"), "opencode.db (not there)" in said, "limit" in said) == (
        len(RUNTIMES),
        True,
        False,
    )
    assert home.processes() == []


def test_versions_and_what_to_do_about_hooks(home, doctor):
    program(home, "codex", "echo codex-cli 0.150.0")
    program(home, "claude", "exit 1")
    assert "0.150.0" in doctor()
    assert all(words in doctor() for words in ("tested with 0.177.3", "did not say", "run `tower attach codex`"))
    home.write(".claude/settings.json", '{"disableAllHooks": true}')
    home.tower("attach", "codex", "claude", "--yes")
    assert all(words in doctor() for words in ("none has fired", "disableAllHooks in"))
    home.tower("daemon", "stop")
    assert "with no daemon they do nothing" in doctor()


def test_each_runtimes_limits_with_their_values_and_sources(home, doctor):
    codex = home.write(".codex/config.toml", "[agents]\nmax_threads = 12\n")
    claude = home.write(
        ".claude/settings.json", json.dumps({"env": {"CLAUDE_CODE_MAX_CONCURRENT_SUBAGENTS": "5", "KEY": "secret"}})
    )
    opencode = home.write("shop/opencode.jsonc", '{"subagent_depth": 4, // deep\n}')
    old = home.write(
        ".config/opencode/oh-my-opencode.jsonc", '/* old */ {"background_task": {"maxDescendants": 50, "maxDepth": 9}}'
    )
    new = home.write(
        ".omo/omo.jsonc",
        '\ufeff{"[opencode]": {"background_task": {"maxDepth": 2, "providerConcurrency": {"zai": 3},},}}',
    )
    dsh = home.write(".dsh/cordis.patch.yml", "- id: agent-loop\n  config:\n    maxParallelToolCalls: 1\n")
    home.env["CLAUDE_CODE_MAX_SUBAGENT_SPAWN_DEPTH"] = "7"

    said = doctor()

    for words in (
        f"agents.max_threads = 12 ({codex})",
        f"CLAUDE_CODE_MAX_CONCURRENT_SUBAGENTS = 5 ({claude})",
        "CLAUDE_CODE_MAX_SUBAGENT_SPAWN_DEPTH = 7 (this shell)",
        f"subagent_depth = 4 ({opencode})",
        f"background_task.maxDescendants = 50 ({old}) oh-my-openagent: no longer has any effect",
        f"background_task.maxDepth = 2 ({new})",
        'background_task.providerConcurrency = {"zai": 3}',
        "background_task.defaultConcurrency = 5 (default)",
        f"agent-loop.maxParallelToolCalls = 1 ({dsh})",
        "does not limit children",
    ):
        assert words in said
    assert "secret" not in said


def test_a_file_that_cannot_be_read_is_named(home, doctor):
    paths = [
        home.write(name, "{[")
        for name in (".codex/config.toml", ".config/opencode/opencode.json", ".dsh/cordis.patch.yml")
    ]
    said = doctor()
    assert all(f"unreadable = ? ({path})" in said for path in paths)


def test_it_names_claudes_managed_hooks_only_setting(home, doctor):
    home.env["CLAUDE_CODE_MANAGED_SETTINGS_PATH"] = str(home.path / "policy")
    home.write(".claude/settings.json", '{"allowManagedHooksOnly": true}')
    assert "allowManagedHooksOnly" not in doctor(), "only an administrator can set it"
    home.write("policy/managed-settings.json", '{"allowManagedHooksOnly": false}')
    drop_in = home.write("policy/managed-settings.d/10-hooks.json", '{"allowManagedHooksOnly": true}')
    assert f"allowManagedHooksOnly in {drop_in}" in doctor()


def test_it_names_each_codex_profile_file_that_switches_hooks_off(home, doctor):
    home.tower("attach", "codex", "--yes")
    state = f'[hooks.state."{home.path}/.codex/hooks.json:pre_tool_use:%d:0"]\nenabled = false\n'
    fast = home.write(".codex/fast.config.toml", "[features]\nhooks = false\n")
    quiet = home.write(".codex/quiet.config.toml", state % 0)
    home.write(".codex/harmless.config.toml", state % 1)

    said = doctor()

    assert f"features.hooks = false in {fast} switches all hooks off under `--profile fast`" in said
    assert (f"{quiet} switches tower's hooks off" in said, "harmless" in said) == (True, False)


def test_attach_and_doctor_lead_with_one_line_for_each_runtime(home):
    home.write(".claude/settings.json", '{"disableAllHooks": true}')
    home.write(".dsh/cordis.patch.yml", "")
    attached = home.tower("attach", "codex", "claude", "--yes").stdout.partition("\n\n")[0].splitlines()
    assert [line.partition(", ")[0] for line in attached] == [
        "Codex: add tower's hooks",
        "Claude Code: add tower's hooks",
    ]
    examined = home.tower("doctor", env=home.env | {"PATH": ""}).stdout.partition("\n\n")[0].splitlines()
    assert dict(map(str.strip, line.split(":", 1)) for line in examined) == {
        "Codex": "attached; no hook has fired yet",
        "Claude Code": "attached, but a setting is in the way: see below",
        "OpenCode": "not installed",
        "DeepSeek Harness": "watch only: run `tower attach dsh`",
        "Copilot CLI": "not installed",
    }
