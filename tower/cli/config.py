"""This module is `tower config`, which prints the settings or writes a starter file."""

import os

import tomlkit

from tower import config
from tower.cli.common import unseen
from tower.config import starter
from tower.core.errors import TowerError
from tower.paths import Paths
from tower.system import files


def show() -> None:
    path = Paths(os.environ).config
    # Loading raises if the file is not valid.
    unseen.warn_of(rule.scope for rule in config.load(path).rules)
    if path.exists():
        print(f"# {path}, with the defaults filled in")
    else:
        print(f"# The defaults. `tower config --init` writes {path}")
    print(tomlkit.dumps(starter.in_force(config.parse_toml(config.read_text(path), path))), end="")


def write_starter() -> None:
    path = Paths(os.environ).config
    if path.exists():
        raise TowerError(f"{path} exists, and is left as it is: `tower config` shows every setting")
    files.replace(path, starter.text().encode())
    print(f"wrote {path}")
