"""What attach does to the user's files, and what detach gives back."""

import asyncio
import json
import tomllib

import pytest
import yaml

from tower.actions.attach import Attachments
from tower.core.errors import TowerError
from tower.paths import Paths
from tower.runtimes import registry

THEIRS = {"hooks": [{"type": "command", "command": "their hook"}]}
FILES = [".claude/settings.json", ".codex/hooks.json"]


def change(home, attach, names=("codex", "claude")):
    attachments = Attachments(Paths(home.env), registry.load(home.env))
    for change in attachments.prepare(names, attach):
        asyncio.run(attachments.carry_out(change))
    return [status.attached for status in attachments.hook_statuses(None) if status.runtime in names]


def users_files(home):
    paths = [
        path
        for folder in (".claude", ".codex", ".dsh", ".config")
        for path in (home.path / folder, *(home.path / folder).rglob("*"))
    ]
    return {path: (path.is_file() and path.read_bytes(), path.lstat().st_mode) for path in paths if path.exists()}


@pytest.mark.parametrize(
    "text",
    [
        None,
        "",
        "{}",
        "{ }\n",
        '{"hooks":{},"env":{}}',
        '{"hooks": {"PreToolUse": []}}',
        '\ufeff{\r\n\t"name": "caf\\u00e9 é",\r\n\t"n": 1.50\r\n}\r\n',
        json.dumps({"hooks": {"PreToolUse": [THEIRS], "Other": [THEIRS]}, "env": {"A": "1"}}, indent=4),
        json.dumps({"env": {"CLAUDE_ASYNC_AGENT_STALL_TIMEOUT_MS": "86400000"}}),
    ],
)
@pytest.mark.parametrize("toml", [None, "", 'model = "m" # mine', "a = 1\r\n\r\n[t]\r\nb = 2\r\n\r\n"])
def test_attach_twice_changes_nothing_more_and_detach_restores_every_byte(home, text, toml):
    for name, content in (*((name, text) for name in FILES), (".codex/config.toml", toml)):
        if content is not None:
            home.write(name, content).chmod(0o640)
    before = users_files(home)

    assert change(home, attach=True) == [True, True]
    attached = users_files(home)
    change(home, attach=True)
    assert users_files(home) == attached != before

    assert change(home, attach=False) == [False, False]
    assert users_files(home) == before


def test_towers_entries_go_last_and_links_stay_links(home):
    target = home.write("dotfiles/hooks.json", json.dumps({"hooks": {"PreToolUse": [THEIRS]}}))
    (home.path / ".codex").mkdir()
    (home.path / ".codex/hooks.json").symlink_to(target)
    change(home, attach=True)
    assert (home.path / ".codex/hooks.json").is_symlink()
    first, second = json.loads(target.read_text())["hooks"]["PreToolUse"]
    assert first == THEIRS != second


def test_detach_keeps_what_the_user_added_since_and_their_trust_in_it(home):
    change(home, attach=True)
    for name in FILES:
        settings = json.loads((home.path / name).read_text())
        settings["hooks"]["PreToolUse"].append(THEIRS)
        home.write(name, json.dumps(settings | {"theme": "dark"}))
    config, key = home.path / ".codex/config.toml", f"{home.path}/.codex/hooks.json:pre_tool_use"
    config.write_text(config.read_text() + f'[hooks.state."{key}:1:0"]\ntrusted_hash = "theirs"\n')

    change(home, attach=False)

    for name in FILES:
        assert json.loads((home.path / name).read_text()) == {"hooks": {"PreToolUse": [THEIRS]}, "theme": "dark"}
    assert tomllib.loads(config.read_text()) == {"hooks": {"state": {f"{key}:0:0": {"trusted_hash": "theirs"}}}}


def test_a_stale_trust_record_in_towers_place_comes_back(home):
    stale = f'[hooks.state."{home.path}/.codex/hooks.json:pre_tool_use:0:0"]\nenabled = false\ntrusted_hash = "old"\n'
    config = home.write(".codex/config.toml", stale)
    assert change(home, attach=True) == [True, True]
    change(home, attach=False)
    assert config.read_text() == stale


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        (".claude/settings.json", '{"a": 1,}', "not valid JSON .* line 1"),
        (".claude/settings.json", "[]", "top level is not an object"),
        (".claude/settings.json", '{"hooks": []}', "hooks is not an object"),
        (".claude/settings.json", '{"hooks": {"Stop": {}}}', "hooks.Stop is not a list"),
        (".claude/settings.json", '{"env": null}', "env is not an object"),
        (".claude/settings.json", b"\xff\xfe{\0}\0", "not UTF-8"),
        (".codex/config.toml", "model = ", "not valid TOML"),
        (".codex/config.toml", "hooks = {}", "cannot add to"),
    ],
)
def test_a_file_that_cannot_be_edited_stops_the_whole_attach(home, name, content, words):
    home.write(name, content)
    before = users_files(home)
    with pytest.raises(TowerError, match=f"{name}.*{words}"):
        change(home, attach=True)
    assert users_files(home) == before


ROWS = [
    None,
    "",
    "# nothing yet",
    "[]\n",
    '[{"id": "a"}] # flow\n',
    "# mine\r\n- id: a\r\n  config: !!js 1 + 1\r\n",
    "---\n  - id: a\n    config: {b: 1}",
    "- id: a\n...\n",
]


def rows(path):
    return [row.get("id") or row["insert"][0]["id"] for row in yaml.load(path.read_text(), yaml.BaseLoader) or ()]


@pytest.mark.parametrize("text", ROWS)
def test_the_patch_file_of_dsh_keeps_its_form(home, text):
    path = home.path / ".dsh/cordis.patch.yml" if text is None else home.write(".dsh/cordis.patch.yml", text)
    before = users_files(home)
    assert change(home, True, ["dsh"]) == [True]
    assert rows(path) == [*(["a"] if "id" in (text or "") else []), "tower"]
    change(home, False, ["dsh"])
    assert users_files(home) == before


@pytest.mark.parametrize("style", [False, True, None])
@pytest.mark.parametrize("place", [0, 1, 2])
def test_towers_row_is_found_in_a_patch_file_that_was_rewritten(home, style, place):
    change(home, True, ["dsh"])
    path, theirs = home.path / ".dsh/cordis.patch.yml", [{"id": "a", "config": {"b": 1}}, {"id": "c"}]
    path.write_text(
        yaml.dump(theirs[:place] + yaml.safe_load(path.read_text()) + theirs[place:], default_flow_style=style)
    )
    change(home, False, ["dsh"])
    assert yaml.safe_load(path.read_text()) == theirs


@pytest.mark.parametrize(
    ("runtime", "name", "content", "words"),
    [
        ("dsh", ".dsh/cordis.patch.yml", "a: 1", "not a list"),
        ("dsh", ".dsh/cordis.patch.yml", "- [", "not valid YAML"),
        ("opencode", ".config/opencode/plugins/tower.js", "// mine", "not tower's"),
    ],
)
def test_a_plugin_is_not_installed_over_what_is_in_its_way(home, runtime, name, content, words):
    home.write(name, content)
    before = users_files(home)
    with pytest.raises(TowerError, match=words):
        change(home, True, [runtime])
    assert users_files(home) == before


def test_no_copy_of_a_users_file_is_kept(home):
    home.write(".claude/settings.json", '{"env": {"ANTHROPIC_API_KEY": "secret"}}')
    change(home, attach=True)
    assert not any(b"secret" in path.read_bytes() for path in home.state.rglob("*") if path.is_file())


def test_the_command_asks_first_and_shows_the_change(home):
    refused = home.tower("attach", "claude", check=False)
    assert (refused.returncode, "settings.json" in refused.stdout, "--yes" in refused.stderr) == (1, True, True)
    assert users_files(home) == {}
    home.tower("attach", "claude", input="y\n")
    assert "already attached" in home.tower("attach", "claude").stdout
    assert not (home.path / ".codex").exists()
    home.tower("detach")
    assert users_files(home) == {}


@pytest.mark.parametrize("theirs", [".claude/skills", ".claude/skills/tower-prompts/SKILL.md"])
def test_mods_that_have_no_place_are_left_out_and_the_hooks_are_still_installed(home, theirs):
    home.write(theirs, "mine")
    before = users_files(home)

    assert change(home, True, ["claude"]) == [True]

    assert users_files(home).keys() - before.keys() == {home.path / ".claude/settings.json"}
    change(home, False, ["claude"])
    assert users_files(home) == before
