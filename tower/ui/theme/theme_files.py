"""Theme files. Those that come with tower and a user's own have one format and one loader."""

import re
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from tower.core.errors import TowerError
from tower.core.text import line

VERSION = 1
DEFAULT = "dark"

# In the wheel the themes lie inside the package; in a checkout, beside it.
_PLACES = [parent / "themes" for parent in Path(__file__).parents[2:4]]


class Theme(NamedTuple):
    name: str
    colors: dict[str, str]
    """By what they mean."""


def _built_in() -> Path:
    return next(place for place in _PLACES if place.is_dir())


def default() -> Theme:
    return Theme(DEFAULT, _table(_built_in() / f"{DEFAULT}.toml")["colors"])


def find(own: Path | None) -> tuple[dict[str, Theme], list[str]]:
    """By name, and what is wrong with each file that was skipped. A user's theme hides one of the same name."""
    base = default()
    found, faults = {DEFAULT: base}, []
    for path in (path for folder in (_built_in(), own) if folder for path in sorted(folder.glob("[!.]*.toml"))):
        try:
            found[line(path.stem)] = Theme(line(path.stem), base.colors | _colors(_table(path), base))
        except TowerError as error:
            faults.append(f"the theme {path} is skipped: {error}")
    return found, faults


def _table(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise TowerError(str(error.strerror)) from None
    except UnicodeDecodeError:
        raise TowerError("not UTF-8 text") from None
    except tomllib.TOMLDecodeError as error:
        raise TowerError(f"not valid TOML: {error}") from None


def _colors(table: dict[str, Any], base: Theme) -> dict[str, str]:
    if (version := table.get("version", VERSION)) != VERSION:
        raise TowerError(f"version {version!r} is not one that this tower reads")
    if unknown := sorted(table.keys() - {"version", "colors"}):
        raise TowerError(f"{unknown[0]}: unknown key")
    if not isinstance(colors := table.get("colors"), dict):
        raise TowerError("it has no [colors] table")
    for meaning, color in colors.items():
        if meaning not in base.colors:
            raise TowerError(f"colors.{meaning}: unknown key")
        if not (isinstance(color, str) and re.fullmatch("#[0-9a-fA-F]{6}", color)):
            raise TowerError(f'colors.{meaning}: must be written like "#6cb6ff"')
    return colors
