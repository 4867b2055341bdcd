"""The config checks the user's keys against the table of actions."""

import subprocess
import sys

import pytest

from tower import config, keymap
from tower.core.errors import TowerError


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('paws = "f5"', "paws: unknown action"),
        ('kill = "k"', "'k' is both kill and up"),
        ('kill = "Ctrl-X"', "'Ctrl-X' cannot be assigned"),
        ('kill = "esc"', "'esc' cannot be assigned"),
        ("kill = 3", "keys.kill: must be a key in quotes"),
    ],
)
def test_a_wrong_key_is_named_with_its_file(tmp_path, text, cause):
    (path := tmp_path / "config.toml").write_text(f"[keys]\n{text}\n")
    with pytest.raises(TowerError) as raised:
        config.load(path)
    assert (str(path) in str(raised.value), cause in str(raised.value)) == (True, True)


def test_the_config_checks_keys_without_loading_textual(tmp_path):
    path = tmp_path / "config.toml"
    path.write_text('[keys]\npause = "f5"\n')
    script = (
        "import pathlib, sys; from tower import config;"
        "print(config.load(pathlib.Path(sys.argv[1])).keys, 'textual' in sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True, check=True).stdout
    assert printed == "{'pause': ('f5',)} False\n"


def test_an_action_is_a_control_unless_it_says_otherwise():
    assert keymap.Action("new", ("N",), "something new").is_control
    assert keymap.is_control("missing_from_the_table")
    assert not keymap.is_control("help")


def test_a_key_that_the_user_has_bound_wins_over_the_default_of_a_later_action(monkeypatch):
    later = keymap.Action("later", ("f7", "f8"), "an action that is newer than the user's config")
    elsewhere = keymap.Action("elsewhere", ("f7",), "a later action on another screen")
    monkeypatch.setattr(keymap, "_ACTIONS_BY_SCREEN", ((keymap.PAUSE, later), (keymap.PLAY, elsewhere)))
    assert keymap.checked({"pause": ["f7"]}) == {"pause": ("f7",), "later": ("f8",)}
    assert keymap.checked({"pause": ["f7", "f8"]}) == {"pause": ("f7", "f8"), "later": ()}


def test_every_key_that_was_free_in_the_first_release_can_still_be_bound():
    original = [action for action in keymap.LIVE_ACTIONS if action.name in keymap._ORIGINAL_ACTIONS]
    free = set(keymap.ASSIGNABLE_KEYS).difference(*(action.keys for action in original))
    assert {"m", "$", "i"} <= free
    for key in free:
        remapped = keymap.checked({"pause": [key]})
        assert [action.name for action in keymap.LIVE_ACTIONS if key in keymap.keys_of(action, remapped)] == ["pause"]
