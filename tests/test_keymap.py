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
