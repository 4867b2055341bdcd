"""This module loads theme files. The built-in themes and the user's own have one format and one loader."""

import re
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

import tower
from tower.core.errors import TowerError
from tower.core.text import line

VERSION = 1
DEFAULT = "dark"


class Theme(NamedTuple):
    """A Theme is a named set of colours, one for each role."""

    name: str
    colors: dict[str, str]


def default() -> Theme:
    return Theme(DEFAULT, _read_toml(_built_in_folder() / f"{DEFAULT}.toml")["colors"])


def find(user_folder: Path | None) -> tuple[dict[str, Theme], list[str]]:
    """Returns the themes by name, and what is wrong with each file that was skipped.

    A user's theme hides a built-in one of the same name. A colour that a file leaves out is the default theme's.
    """
    paths = _theme_paths(_built_in_folder())
    if user_folder:
        paths += _theme_paths(user_folder)
    base = default()
    themes = {DEFAULT: base}
    problems = []
    for path in paths:
        name = line(path.stem)
        try:
            themes[name] = Theme(name, base.colors | _checked_colors(_read_toml(path), base))
        except TowerError as error:
            problems.append(f"the theme {path} is skipped: {error}")
    return themes, problems


def _built_in_folder() -> Path:
    """The themes lie inside the package in a wheel, and beside it in a checkout."""
    package = Path(tower.__file__).parent
    inside = package / "themes"
    return inside if inside.is_dir() else package.with_name("themes")


def _theme_paths(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*.toml"))


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise TowerError(str(error.strerror)) from None
    except UnicodeDecodeError:
        raise TowerError("not UTF-8 text") from None
    except tomllib.TOMLDecodeError as error:
        raise TowerError(f"not valid TOML: {error}") from None


def _checked_colors(table: dict[str, Any], base: Theme) -> dict[str, str]:
    version = table.get("version", VERSION)
    if version != VERSION:
        raise TowerError(f"version {version!r} is not one that this tower reads")
    if unknown := sorted(table.keys() - {"version", "colors"}):
        raise TowerError(f"{unknown[0]}: unknown key")
    colors = table.get("colors")
    if not isinstance(colors, dict):
        raise TowerError("it has no [colors] table")
    for role, color in colors.items():
        if role not in base.colors:
            raise TowerError(f"colors.{role}: unknown key")
        if not (isinstance(color, str) and re.fullmatch("#[0-9a-fA-F]{6}", color)):
            raise TowerError(f'colors.{role}: must be written like "#6cb6ff"')
    return colors
